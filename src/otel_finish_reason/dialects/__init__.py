"""One module for each library: a span's attributes and events in, facts out."""

from .dialect import ORDINARY, Traits
from .registry import EVENT_NAMES, MARKED_NAMES, MARKERS, is_generation, is_tool, may_matter, read_span
from .view import SpanView

__all__ = [
    "EVENT_NAMES",
    "MARKED_NAMES",
    "MARKERS",
    "ORDINARY",
    "SpanView",
    "Traits",
    "is_generation",
    "is_tool",
    "may_matter",
    "read_span",
]
