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

from ...dialects import EVENT_NAMES, may_matter
from .span import LABEL_KEYS, FileSpan, labels_in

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
    views = []
    for group in batch.resource_spans:
        resource = _mapping(group.resource.attributes)
        service, resource_labels = resource.get("service.name"), labels_in(resource)
        for scoped in group.scope_spans:
            scope = str(scoped.scope.name)
            for span in scoped.spans:
                trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
                if len(trace_id) != 16 or len(span_id) != 8 or len(parent_id) > 8:
                    raise ValueError("an id has the wrong length")
                pairs = span.attributes[:]
                marked = may_matter(span.name, (pair.key for pair in pairs))
                views.append(
                    FileSpan(
                        int.from_bytes(trace_id, "big"),
                        int.from_bytes(span_id, "big"),
                        int.from_bytes(parent_id, "big"),
                        span.name,
                        scope,
                        service if type(service) is str else None,
                        span.start_time_unix_nano,
                        span.end_time_unix_nano,
                        span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
                        _mapping(pairs if marked else [pair for pair in pairs if pair.key in LABEL_KEYS]),
                        [(e.name, _mapping(e.attributes)) for e in span.events[:] if e.name.startswith(EVENT_NAMES)],
                        status_message=span.status.message,
                        resource_labels=resource_labels,
                    )
                )
    return views


def _mapping(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {str(pair.key): (value := pair.value).string_value or value.int_value or _plain(value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return tuple([item.string_value or _plain(item) for item in value.array_value.values[:]])
    if kind == "kvlist_value":
        return _mapping(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
