"""OTLP JSON: a batch of spans as the Collector's file exporter, an SDK or a back end's API writes it."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec

from ..dialects import EVENT_NAMES, MARKERS
from ..dialects.view import SpanView


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[_Value] | None = None


class _Map(_Message):
    values: list[_Pair] | None = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    array_value: _Array | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    kvlist_value: _Map | None = None
    bytes_value: bytes | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Named(_Message):
    """An event, a scope or a resource."""

    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None


class _Span(_Message):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str | None = None
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: list[_Pair] | None = None
    events: list[_Named] | None = None
    status: _Status | None = None


class _ScopeSpans(_Message):
    scope: _Named | None = None
    spans: list[_Span] | None = None


class _ResourceSpans(_Message):
    resource: _Named | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Batch(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    batches: list[_ResourceSpans] | None = None  # Tempo's name for it


# Not strict, because 64-bit integers and non-finite doubles are written as strings.
_decode = msgspec.json.Decoder(_Batch, strict=False).decode
_ERROR = (2, "STATUS_CODE_ERROR")


def read(text: bytes) -> list[SpanView]:
    """Return the spans of a batch that is JSON text. Raises ValueError where it is not one."""
    return list(_views(_decode(text)))


def read_parsed(batch: object) -> list[SpanView]:
    """The same for a batch that is already parsed."""
    return list(_views(msgspec.convert(batch, _Batch, strict=False)))


def _views(batch: _Batch) -> Iterator[SpanView]:
    for group in batch.resource_spans or batch.batches or ():
        service = _mapping(group.resource.attributes).get("service.name") if group.resource else None
        for scoped in group.scope_spans or ():
            scope = (scoped.scope.name if scoped.scope else None) or ""
            for span in scoped.spans or ():
                pairs = span.attributes
                marked = pairs and not MARKERS.isdisjoint([pair.key for pair in pairs])
                yield SpanView(
                    _id(span.trace_id, 16),
                    _id(span.span_id, 8),
                    _id(span.parent_span_id, 8) if span.parent_span_id else 0,
                    span.name or "",
                    scope,
                    service if type(service) is str else None,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status is not None and span.status.code in _ERROR,
                    _mapping(pairs) if marked else {},
                    [(e.name, _mapping(e.attributes)) for e in span.events if e.name and e.name.startswith(EVENT_NAMES)]
                    if span.events
                    else (),
                )


def _id(text: str, size: int) -> int:
    """Read an id in hex, as the specification has it, or in base64, as protobuf's own JSON and Tempo do."""
    try:
        raw = bytes.fromhex(text) if len(text) == 2 * size else b64decode(text, validate=True)
    except ValueError:
        raw = b""
    if len(raw) != size:
        raise ValueError(f"an id is not {2 * size} hex digits")
    return int.from_bytes(raw, "big")


def _mapping(pairs: list[_Pair] | None) -> dict[str, Any]:
    return {p.key: v.string_value or v.int_value or _plain(v) for p in pairs or () if (v := p.value) is not None}


def _plain(value: _Value) -> Any:
    if value.array_value is not None:
        return tuple([item.string_value or _plain(item) for item in value.array_value.values or ()])
    if value.kvlist_value is not None:
        return _mapping(value.kvlist_value.values)
    for scalar in msgspec.structs.astuple(value):
        if scalar is not None:
            return scalar
    return None
