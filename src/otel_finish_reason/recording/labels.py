"""Gather a call's labels from the resource and from the spans around it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..contract.labels import DEFAULT_KEYS, LONGEST_LABEL, MOST_LABELS, bounded, label_text
from ..dialects.semconv import REQUEST_MODEL
from ..otel import sdk


class Service(NamedTuple):
    """What a record takes from a resource."""

    resource: object
    name: str | None
    labels: dict[str, str]


class Labeller:
    def __init__(self, further_keys: Iterable[str] | str = ()) -> None:
        keys = [further_keys] if isinstance(further_keys, str) else list(further_keys)
        if isinstance(further_keys, Mapping) or not all(isinstance(key, str) and key for key in keys):
            raise ValueError('labels lists attribute names, as in ["tenant.id"]; give values to scope(labels=...)')
        self._keys = tuple(dict.fromkeys((*DEFAULT_KEYS, *keys)))
        if len(self._keys) > MOST_LABELS:
            raise ValueError(f"a record has at most {MOST_LABELS} labels, {len(DEFAULT_KEYS)} of them by default")
        self._wants_model = REQUEST_MODEL in self._keys
        self.service = Service(None, None, {})
        """That of the latest resource. A process nearly always has just one."""

    def read_resource(self, resource: Any) -> Service:
        attributes = resource.attributes if resource else {}
        labels = bounded({key: attributes.get(key) for key in self._keys})
        service = self.service = Service(resource, sdk.service_of(resource), labels)
        return service

    def labels(
        self, service: Service, attributes: Mapping[str, Any], ancestors: Sequence[Any], model: str | None
    ) -> dict[str, str]:
        """Return a call's labels. Its span's attributes win, then the nearest span's above it, then the resource's."""
        places = [attributes]
        if self._wants_model:  # every source knows the model, though not all under that name
            places.append({REQUEST_MODEL: model})
        for span in ancestors:
            places.append(span._attributes._dict)
        labels = service.labels
        for place in reversed(places):
            for key in self._keys:
                if key in place and (text := label_text(place[key])):
                    labels = {**labels, key[:LONGEST_LABEL]: text}
        return labels
