"""A finished span as plain values, whether it is live or was read from a file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

Attributes = Mapping[str, Any]

_LOWEST_LIMIT = 32


class SpanView(msgspec.Struct, gc=False):
    """Ids are integers, with 0 for no parent. Times are nanoseconds since the epoch."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    scope: str
    """The name of the instrumentation scope, or "" where the source does not say."""
    service: str | None = None
    start: int = 0
    end: int = 0
    failed: bool = False
    """The status is ERROR."""
    attributes: Attributes = {}
    events: Iterable[tuple[str, Attributes]] = ()
    """Each event's name and attributes. It can be read more than once."""
    value_limit: int | None = None
    """The length at which the SDK clipped text: 0 for no limit, None where the source does not say."""
    status_message: str | None = None

    def is_clipped(self, value: object) -> bool:
        """Tell whether a text attribute may have lost its end to the length limit."""
        if not isinstance(value, str) or self.value_limit == 0:
            return False
        if self.value_limit is not None:
            return len(value) >= self.value_limit
        # A limit shows as different values of one length, with none longer.
        texts = [other for other in self.attributes.values() if isinstance(other, str) and len(other) >= len(value)]
        return len(value) >= _LOWEST_LIMIT and len(set(texts)) > 1 and all(len(text) == len(value) for text in texts)
