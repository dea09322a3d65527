"""Gather a call's labels from the resource, the spans around it and its scope."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

from ..contract.labels import DEFAULT_KEYS, MOST_LABELS, LabelPairs, bounded
from ..dialects import semconv
from ..interrupts import pass_on_interrupt
from . import sdk


class Service(NamedTuple):
    """What a record takes from a resource."""

    resource: object
    name: str | None
    values: tuple[object, ...]
    """One for each of the labeller's keys."""


class Labeller:
    def __init__(self, further_keys: Iterable[str] | str = ()) -> None:
        keys = [further_keys] if isinstance(further_keys, str) else list(further_keys)
        if isinstance(further_keys, Mapping) or not all(isinstance(key, str) and key for key in keys):
            raise ValueError('labels lists attribute names, as in ["tenant.id"]; give values to scope(labels=...)')
        self.keys = tuple(dict.fromkeys((*DEFAULT_KEYS, *keys)))
        if len(self.keys) > MOST_LABELS:
            raise ValueError(f"a record has at most {MOST_LABELS} labels, {len(DEFAULT_KEYS)} of them by default")
        self.wants_model = semconv.REQUEST_MODEL in self.keys
        """Every source knows the model, though not all under that name."""
        self.latest_service = Service(None, None, (None,) * len(self.keys))
        """A process nearly always has just one."""
        self._remembered = lru_cache(maxsize=512, typed=True)(self._choose)

    def service(self, resource: Any) -> Service:
        if (known := self.latest_service).resource is not resource:
            values = tuple(map((resource.attributes if resource else {}).get, self.keys))
            known = self.latest_service = Service(resource, sdk.service_of(resource), values)
        return known

    def labels(
        self, service: Service, own: Mapping[str, Any], ancestors: Sequence[Any], scoped: LabelPairs
    ) -> dict[str, str]:
        """Return a call's labels. The scope's win, then the nearest span's, then the resource's."""
        keys = self.keys
        values = [*map(own.get, keys)]
        for span in ancestors:
            values += map(span._attributes._dict.get, keys)
        try:
            return self._remembered(scoped, *values, *service.values)
        except TypeError as error:  # an attribute may be a map, which cannot be a cache's key
            pass_on_interrupt(error)
            return self._choose(scoped, *values, *service.values)

    def _choose(self, scoped: LabelPairs, *values: object) -> dict[str, str]:
        """`values` has one for each key from each place in turn, nearest first."""
        found: dict[str, object] = {}
        for key, value in zip(cycle(self.keys), values):
            if found.get(key) is None:
                found[key] = value
        return bounded(found | dict(scoped))
