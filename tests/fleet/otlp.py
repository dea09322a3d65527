"""Spans in the captured corpus's shape to OTLP, and the Collector's files back to plain values."""

import json
import secrets
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status


def span(attributes=None, **fields):
    """A span that ends now, in a trace of its own unless `fields` say otherwise."""
    now = time.time_ns()
    return {
        "name": "span",
        "scope": "app",
        "trace_id": secrets.token_hex(16),
        "span_id": secrets.token_hex(8),
        "parent_id": None,
        "start_time": now - 1_000_000,
        "end_time": now,
        "status": "UNSET",
        "attributes": attributes or {},
        "events": [],
        **fields,
    }


def chat(reason="stop", output=12, more=None, **fields):
    """A generation span in the OpenTelemetry conventions, with a cap of 64."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.request.max_tokens": 64,
        "gen_ai.response.finish_reasons": [reason] if isinstance(reason, str) else reason,
        "gen_ai.usage.input_tokens": 21,
        "gen_ai.usage.output_tokens": output,
    }
    return span(attributes | (more or {}), **fields)


def request(spans, service="agent", resource=None):
    message = ExportTraceServiceRequest()
    batch = message.resource_spans.add(resource={"attributes": pairs({"service.name": service, **(resource or {})})})
    scopes = {}
    for one in spans:
        if one["scope"] not in scopes:
            scopes[one["scope"]] = batch.scope_spans.add(scope={"name": one["scope"]})
        scopes[one["scope"]].spans.add(
            name=one["name"],
            trace_id=bytes.fromhex(one["trace_id"]),
            span_id=bytes.fromhex(one["span_id"]),
            parent_span_id=bytes.fromhex(one["parent_id"] or ""),
            start_time_unix_nano=int(one["start_time"]),
            end_time_unix_nano=int(one["end_time"]),
            status=Status(code=f"STATUS_CODE_{one['status']}", message=one.get("status_description")),
            attributes=pairs(one["attributes"]),
            events=[Span.Event(name=event["name"], attributes=pairs(event["attributes"])) for event in one["events"]],
        )
    return message


def pairs(attributes):
    return [KeyValue(key=key, value=_encode(value)) for key, value in attributes.items() if value is not None]


def _encode(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": pairs(value)})
    if isinstance(value, list | tuple):
        return AnyValue(array_value={"values": map(_encode, value)})
    field = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}.get(type(value))
    return AnyValue(**{f"{field}_value": value}) if field else AnyValue()


def spans_in(folder):
    """Every span in a folder of OTLP JSON lines, with its attributes as a dict."""
    lines = (line for path in sorted(folder.iterdir()) for line in path.read_bytes().splitlines() if line)
    return [
        {**one, "attributes": {pair["key"]: _decode(pair["value"]) for pair in one.get("attributes", [])}}
        for line in lines
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for one in scope["spans"]
    ]


def _decode(value):
    if "arrayValue" in value:
        return [_decode(item) for item in value["arrayValue"].get("values", [])]
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)
