"""A span from a file, and the labels that a live processor would have found on it."""

from __future__ import annotations

from ...contract.labels import DEFAULT_KEYS, label_text
from ...dialects.view import Attributes, SpanView

LABEL_KEYS = frozenset(DEFAULT_KEYS)


class FileSpan(SpanView, gc=False):
    """Of a span that can be neither a generation nor a tool, a reader need keep only the attributes in LABEL_KEYS."""

    resource_labels: dict[str, str] | None = None


def labels_in(attributes: Attributes) -> dict[str, str] | None:
    """Return the default labels among a span's or a resource's attributes."""
    return {key: text for key in DEFAULT_KEYS if key in attributes and (text := label_text(attributes[key]))} or None
