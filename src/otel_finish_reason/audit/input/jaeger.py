"""A trace as Jaeger's "Download JSON" button and its `/api/traces` give it."""

from __future__ import annotations

from typing import Any

import msgspec

from ...dialects import EVENT_NAMES
from ...providers.values import parse
from .ids import hex_id
from .span import FileSpan, labels_in

# Jaeger has no arrays, and holds one as its JSON text. Other text that looks like an array must stay text.
_ARRAY_KEYS = ("finish_reasons", "stop_sequences", "stopSequences", "generation.violations", "generation.joined")


class _Message(msgspec.Struct, rename=lambda name: _NAMES.get(name, name), gc=False):
    pass


_NAMES = {
    "trace_id": "traceID",
    "span_id": "spanID",
    "process_id": "processID",
    "ref_type": "refType",
    "operation_name": "operationName",
    "start_time": "startTime",
    "service_name": "serviceName",
}


class _Tag(_Message):
    key: str
    value: Any = None


class _Reference(_Message):
    ref_type: str
    trace_id: str
    span_id: str


class _Log(_Message):
    fields: list[_Tag] | None = None


class _Process(_Message):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Span(_Message):
    trace_id: str
    span_id: str
    start_time: int
    """Microseconds, as is the duration."""
    duration: int
    operation_name: str = ""
    process_id: str = ""
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(_Message):
    spans: list[_Span]
    processes: dict[str, _Process]


def read_parsed(traces: object) -> list[FileSpan]:
    """Return the spans of a list of traces. Raises ValueError where it is not one."""
    return [
        _view(span, trace.processes.get(span.process_id, _Process()))
        for trace in msgspec.convert(traces, list[_Trace], strict=False)
        for span in trace.spans
    ]


def _view(span: _Span, process: _Process) -> FileSpan:
    tags = _mapping(span.tags)
    # A link to another span is a reference too, of the type FOLLOWS_FROM.
    parents = [
        ref.span_id for ref in span.references or () if ref.ref_type == "CHILD_OF" and ref.trace_id == span.trace_id
    ]
    events = [(str(fields.pop("event", "")), fields) for fields in (_mapping(log.fields) for log in span.logs or ())]
    message = tags.get("otel.status_description")
    return FileSpan(
        hex_id(span.trace_id, 128),
        hex_id(span.span_id, 64),
        hex_id(parents[0], 64) if parents else 0,
        span.operation_name,
        str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
        process.service_name,
        span.start_time * 1000,
        (span.start_time + span.duration) * 1000,
        tags.get("otel.status_code") == "ERROR" or tags.get("error") is True,
        tags,
        [event for event in events if event[0].startswith(EVENT_NAMES)],
        status_message=message if type(message) is str else None,
        resource_labels=labels_in(_mapping(process.tags)),
    )


def _mapping(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: _array(tag.value) if tag.key.endswith(_ARRAY_KEYS) else tag.value for tag in tags or ()}


def _array(value: Any) -> Any:
    items = parse(value) if type(value) is str and value.startswith("[") else None
    return tuple(items) if type(items) is list else value
