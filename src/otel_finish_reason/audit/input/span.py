"""A span from a file, and the labels that a live processor would have found on it."""

from __future__ import annotations

from functools import lru_cache

from ...contract.labels import DEFAULT_KEYS, bounded
from ...dialects.view import Attributes, SpanView

LABEL_KEYS = frozenset(DEFAULT_KEYS)


class FileSpan(SpanView, gc=False):
    """Of a span that can be neither a generation nor a tool, a reader need keep only the attributes in LABEL_KEYS."""

    resource_labels: dict[str, str] | None = None


def labels_in(attributes: Attributes) -> dict[str, str] | None:
    """Return the default labels among a span's or a resource's attributes. Spans share the dict, so never change it."""
    if attributes.keys().isdisjoint(DEFAULT_KEYS):
        return None
    try:
        return _labels(*map(attributes.get, DEFAULT_KEYS))
    except TypeError:  # A list or a map cannot be a key of the cache.
        return _labels.__wrapped__(*map(attributes.get, DEFAULT_KEYS))


@lru_cache(maxsize=256, typed=True)
def _labels(*values: object) -> dict[str, str] | None:
    return bounded(dict(zip(DEFAULT_KEYS, values, strict=True))) or None
