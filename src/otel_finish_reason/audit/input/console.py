"""A span as the Python SDK's `ConsoleSpanExporter` prints it. It does not name the instrumentation scope."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from typing import Annotated, Any

import msgspec

from ...dialects import EVENT_NAMES
from .ids import hex_id
from .span import FileSpan, labels_in

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


class _Context(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str


class _Named(msgspec.Struct, gc=False):
    """An event or a resource."""

    name: str | None = None
    attributes: dict[str, Any] | None = None


class _Status(msgspec.Struct, gc=False):
    status_code: str
    description: str | None = None


class _Span(_Named, kw_only=True):
    context: _Context
    parent_id: str | None = None
    start_time: _Time
    end_time: _Time
    status: _Status | None = None
    events: list[_Named] = []
    resource: _Named | None = None


def read_parsed(printed: object) -> list[FileSpan]:
    """Return the one span that was printed. Raises ValueError where it is not one."""
    span = msgspec.convert(printed, _Span)
    attributes = span.attributes or {}
    resource = (span.resource and span.resource.attributes) or {}
    service = resource.get("service.name")
    view = FileSpan(
        hex_id(span.context.trace_id, 128),
        hex_id(span.context.span_id, 64),
        hex_id(span.parent_id or "0", 64),
        span.name or "",
        "",
        service if type(service) is str else None,
        (span.start_time - _EPOCH) // _MICROSECOND * 1000,
        (span.end_time - _EPOCH) // _MICROSECOND * 1000,
        span.status is not None and span.status.status_code == "ERROR",
        attributes,
        [
            (event.name, event.attributes or {})
            for event in span.events
            if event.name and event.name.startswith(EVENT_NAMES)
        ],
        status_message=span.status.description if span.status else None,
        resource_labels=labels_in(resource),
    )
    return [view]
