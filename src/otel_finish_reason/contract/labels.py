"""A record's labels: which are taken by default, and their bounds."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

from .facts import as_name

DEFAULT_KEYS = ("service.version", "deployment.environment.name", "http.route", "gen_ai.agent.name")
MOST_LABELS = 32
LONGEST_LABEL = 128
"""Characters kept of a key or a value."""


def bounded(labels: Mapping[str, object]) -> dict[str, str]:
    """Return the first labels that have a plain value, as text within the bounds."""
    texts = ((as_name(key), label_text(value)) for key, value in labels.items())
    return dict(islice(((key[:LONGEST_LABEL], text) for key, text in texts if key and text), MOST_LABELS))


def label_text(value: object) -> str | None:
    """Return a label's value as text. A list or a map has none: it could not be grouped by, and may hold content."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return repr(value)
    return as_name(value[:LONGEST_LABEL] if isinstance(value, str) else value)
