"""Gather a call's labels from the resource and from the spans around it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

import msgspec

from ..contract.labels import DEFAULT_KEYS, MOST_LABELS, bounded
from ..dialects.semconv import REQUEST_MODEL
from ..otel import sdk
from ..runtime.interrupts import pass_on_interrupt


class Service(msgspec.Struct, frozen=True):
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
        self._keys = tuple(dict.fromkeys((*DEFAULT_KEYS, *keys)))
        if len(self._keys) > MOST_LABELS:
            raise ValueError(f"a record has at most {MOST_LABELS} labels, {len(DEFAULT_KEYS)} of them by default")
        self.wants_model = REQUEST_MODEL in self._keys
        self.service = Service(None, None, ())
        """That of the latest resource. A process nearly always has just one."""
        self._remembered = lru_cache(maxsize=512, typed=True)(self._choose)

    def read_resource(self, resource: Any) -> Service:
        values = tuple(map((resource.attributes if resource else {}).get, self._keys))
        service = self.service = Service(resource, sdk.service_of(resource), values)
        return service

    def labels(self, service: Service, attributes: Mapping[str, Any], ancestors: Sequence[Any]) -> dict[str, str]:
        """Return a call's labels, which other calls may share. The nearest span's win, and the resource's come last."""
        values = [*map(attributes.get, self._keys)]
        for span in ancestors:
            values += map(span._attributes._dict.get, self._keys)
        try:
            return self._remembered(*values, *service.values)
        except TypeError as error:  # an attribute may be a map, which cannot be a cache's key
            pass_on_interrupt(error)
            return self._choose(*values, *service.values)

    def _choose(self, *values: object) -> dict[str, str]:
        """`values` has one for each key from each place in turn, nearest first."""
        found: dict[str, object] = {}
        for key, value in zip(cycle(self._keys), values):
            if found.get(key) is None:
                found[key] = value
        return bounded(found)
