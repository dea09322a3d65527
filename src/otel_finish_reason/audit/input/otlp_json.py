"""OTLP JSON: a batch of spans as the Collector's file exporter, an SDK or a back end's API writes it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec

from ...providers.values import fields, items
from .ids import otlp_id
from .span import FileSpan, otlp_spans


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[_Value] | None = None


class _Map(_Message):
    values: list[_Pair] | None = None


class _Value(_Message):
    """It has no field for bytes, since no dialect reads any."""

    string_value: str | None = None
    int_value: int | None = None
    array_value: _Array | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    kvlist_value: _Map | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Named(_Message):
    """An event, a scope or a resource."""

    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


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
    instrumentation_library: _Named | None = None
    spans: list[_Span] | None = None


class _ResourceSpans(_Message):
    resource: _Named | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None  # the name before OTLP 0.15, which Grafana keeps


class _Batch(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    batches: list[_ResourceSpans] | None = None  # Tempo's name for it


# Not strict, because 64-bit integers and non-finite doubles are written as strings.
_decode = msgspec.json.Decoder(_Batch, strict=False).decode
# Protobuf's JSON may keep the schema's own field names, which are those of the structs above.
_CAMEL_CASE = {
    f'"{field.name}":'.encode(): f'"{field.encode_name}":'.encode()
    for message in _Message.__subclasses__()
    for field in msgspec.structs.fields(message)
    if field.name != field.encode_name
}
_HEAD = 1 << 14
_UNREADABLE = "\0unreadable"
"""Stands for a value that is not what its type says."""
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class _PartlyUnreadable(dict[str, Any]):
    """Attributes that damage their span only if one that is unreadable is asked for."""

    def __getitem__(self, key: str) -> Any:
        if (value := super().__getitem__(key)) == _UNREADABLE:
            raise ValueError(f"the value of {key!r} is not what its type says, or is not UTF-8 text")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def read(text: bytes) -> list[FileSpan]:
    """Return the spans of a batch that is JSON text. Raises ValueError where it is not one."""
    text = _in_camel_case(text)
    try:
        return _spans(_decode(text), _mapping)
    except (ValueError, msgspec.DecodeError):
        # This parser takes NaN and half an emoji, and shows each object to us before its types are checked.
        parsed = json.loads(text.decode(errors="surrogateescape"), object_hook=_without_odd_parts)
    return _spans(msgspec.convert(parsed, _Batch, strict=False), lambda pairs: _PartlyUnreadable(_mapping(pairs)))


def read_parsed(batch: object) -> list[FileSpan]:
    """The same for a batch that is already parsed."""
    return read(json.dumps(batch).encode())


def _without_odd_parts(message: dict[str, Any]) -> dict[str, Any]:
    """Take out of a JSON object what would refuse the whole batch, though no dialect may ever look at it."""
    if type(pairs := message.get("attributes")) is list:
        message["attributes"] = [_readable(pair) for pair in pairs if type(fields(pair).get("key")) is str]
    if "events" in message:
        message["events"] = [event for event in items(message["events"]) if _fits(event, _Named)]
    if not _fits(message.get("resource"), _Named | None):
        del message["resource"]
    return message


def _readable(pair: dict[str, Any]) -> dict[str, Any]:
    if _fits(pair, _Pair) and not _NOT_UTF8.search(fields(pair.get("value")).get("stringValue") or ""):
        return pair
    return {"key": pair["key"], "value": {"stringValue": _UNREADABLE}}


def _fits(value: object, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind, strict=False)
    except (ValueError, msgspec.ValidationError):
        return False
    return True


def _in_camel_case(text: bytes) -> bytes:
    # A quote inside a JSON string is escaped, so this and the names can match only a key.
    if text.find(b'_spans":', 0, _HEAD) >= 0:
        for snake, camel in _CAMEL_CASE.items():
            text = text.replace(snake, camel)
    return text


def _spans(batch: _Batch, mapping: Callable[[list[_Pair] | None], dict[str, Any]]) -> list[FileSpan]:
    groups = batch.resource_spans or batch.batches or ()
    for group in groups:
        group.scope_spans = group.scope_spans or group.instrumentation_library_spans
        for scoped in group.scope_spans or ():
            scoped.scope = scoped.scope or scoped.instrumentation_library
    return otlp_spans(groups, otlp_id, mapping, attrgetter("attributes"))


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
