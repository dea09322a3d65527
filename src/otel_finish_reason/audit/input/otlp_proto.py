"""OTLP protobuf: a batch of spans as the Collector's file exporter writes it with `format: proto`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from ...contract.labels import DEFAULT_KEYS
from ...dialects import may_matter
from .span import FileSpan, otlp_spans

_SCHEMA = [FileDescriptorProto.FromString(m.DESCRIPTOR.serialized_pb) for m in (common_pb2, resource_pb2, trace_pb2)]
# Go lets an attribute hold text that is not UTF-8. Under proto3 that refuses the batch; under proto2 it is bytes.
_SCHEMA[0].syntax = "proto2"
_TracesData: Any = GetMessages(_SCHEMA)[trace_pb2.TracesData.DESCRIPTOR.full_name]


def read(message: bytes) -> list[FileSpan]:
    """Return the spans of a batch. Raises ValueError where it is not one."""
    try:
        batch = _TracesData.FromString(message)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    return otlp_spans(batch.resource_spans, _id, _mapping, _pairs_that_matter)


def _id(raw: bytes, bits: int) -> int:
    if len(raw) * 8 != bits:
        raise ValueError("an id has the wrong length")
    return int.from_bytes(raw, "big")


def _pairs_that_matter(span: trace_pb2.Span) -> list[KeyValue]:
    """Values are slow to reach, and a span that is neither a generation nor a tool gives only labels."""
    pairs = span.attributes[:]
    is_marked = may_matter(span.name, (pair.key for pair in pairs))
    return pairs if is_marked else [pair for pair in pairs if pair.key in DEFAULT_KEYS]


def _mapping(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {str(pair.key): (value := pair.value).string_value or value.int_value or _plain(value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return tuple([item.string_value or _plain(item) for item in value.array_value.values[:]])
    if kind == "kvlist_value":
        return _mapping(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
