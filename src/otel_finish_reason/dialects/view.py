"""A finished span as plain values, whether it is live or was read from a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

Attributes = Mapping[str, Any]


class SpanView(msgspec.Struct, gc=False):
    """Ids are integers, with 0 for no parent. Times are nanoseconds since the epoch."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    scope: str
    """The name of the instrumentation scope, or "" where the source does not say."""
    service: str | None
    start: int
    end: int
    failed: bool
    """The status is ERROR."""
    attributes: Attributes
    events: Iterable[tuple[str, Attributes]] = ()
    """Each event's name and attributes. It can be read more than once."""
