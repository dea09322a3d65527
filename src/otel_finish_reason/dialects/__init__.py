"""One module for each family of instrumentation: a span's attributes and events in, facts out."""

from .registry import EVENT_NAMES, MARKERS, is_generation, is_tool, read_span
from .view import SpanView

__all__ = ["EVENT_NAMES", "MARKERS", "SpanView", "is_generation", "is_tool", "read_span"]
