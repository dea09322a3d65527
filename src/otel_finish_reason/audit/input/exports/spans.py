"""Spans that an SDK printed or a back end stored with their attributes, so that only the frame has to be read."""

from __future__ import annotations

from ....contract.facts import count
from ....providers.values import first, items, parse
from ..span import FileSpan
from .values import Row, flat, is_literal, key_values, make_span, mapping, nanoseconds, nested, retyped, rows

_COLUMN = "attributes."
# A prompt is never read, and a reply's text stays text whatever it looks like.
_PROMPT_COLUMNS = ("attributes.input.", "attributes.llm.input_messages", "attributes.llm.tools", "attributes.retrieval")


def python_span(row: Row) -> list[FileSpan]:
    """The Python SDK's console exporter, and those that follow it: Phoenix's API and MLflow 2. None names the scope."""
    context, status = mapping(row["context"]), mapping(row.get("status")) or row
    return [
        make_span(
            (context.get("trace_id"), context.get("span_id"), row.get("parent_id")),
            row.get("name"),
            (row["start_time"], row.get("end_time")),
            _with_kind(mapping(row["attributes"]), row),
            status=(status.get("status_code"), first(status, "description", "status_message")),
            events=rows(row.get("events")),
            resource=mapping(mapping(row.get("resource")).get("attributes")),
        )
    ]


def phoenix_frame(row: Row) -> list[FileSpan]:
    """A row of Phoenix's dataframe. The attributes that it knows have a column each, and the rest are folded."""
    if type(row["context.span_id"]) is dict:
        raise ValueError('the dataframe was saved by columns; use to_json(orient="records")')
    columns = {
        key[len(_COLUMN) :]: nested(value) if _is_folded(key, value) else value
        for key, value in row.items()
        if key.startswith(_COLUMN) and not key.startswith(_PROMPT_COLUMNS)
    }
    context = {"trace_id": row["context.trace_id"], "span_id": row["context.span_id"]}
    return python_span({"start_time": None} | row | {"context": context, "attributes": flat(columns)})


def otlp_batch(row: Row) -> list[FileSpan] | None:
    """OTLP that is not plainly so: wrapped by Tempo's or Jaeger's API, or with what strict JSON forbids."""
    from .. import otlp_json

    return otlp_json.read_parsed(row) if type(row.get("batches", [])) is list else None


def otlp_span(row: Row) -> list[FileSpan]:
    """A span with OTLP's names in snake case: MLflow 3's, and those of Phoenix's `/spans/otlpv1`."""
    attributes, status, events = row.get("attributes"), mapping(row.get("status")), rows(row.get("events"))
    if type(attributes) is list:
        attributes = key_values(attributes)
        events = [event | {"attributes": key_values(event.get("attributes"))} for event in events]
    elif "mlflow.traceRequestId" in (attributes := mapping(attributes)):  # It writes every value as JSON.
        texts = {key: parse(value) for key, value in attributes.items() if type(value) is str and value[:1] == '"'}
        attributes = retyped(attributes | texts)
    is_running = not row.get("end_time_unix_nano") and "mlflow.spanOutputs" not in attributes
    return [
        make_span(
            (row["trace_id"], row["span_id"], row.get("parent_span_id")),
            row.get("name"),
            (row["start_time_unix_nano"], row.get("end_time_unix_nano")),
            {} if is_running else attributes,
            status=(status.get("code"), status.get("message")),
            events=events,
            unit=1,
        )
    ]


def javascript_span(row: Row) -> list[FileSpan]:
    """A span of the JavaScript SDK, as Copilot CLI writes it, or as Gemini CLI does with its private names."""
    context, status = mapping(row.get("_spanContext")) or row, mapping(row.get("status"))
    parent = row.get("parentSpanId") or mapping(row.get("parentSpanContext")).get("spanId")
    return [
        make_span(
            (context.get("traceId"), context.get("spanId"), parent),
            row.get("name"),
            (row["startTime"], row.get("endTime")),
            mapping(row.get("attributes")),
            status=(status.get("code"), status.get("message")),
            events=rows(row.get("events")),
            scope=mapping(row.get("instrumentationScope")).get("name"),
            resource=javascript_resource(row),
        )
    ]


def javascript_resource(row: Row) -> Row:
    resource = mapping(row.get("resource"))
    return mapping(first(resource, "attributes", "_rawAttributes"))


def clickhouse(row: Row) -> list[FileSpan]:
    """A row of the table that the Collector's ClickHouse exporter fills. Its maps hold only text."""
    if type(attributes := nested(row["SpanAttributes"])) not in (dict, list):
        raise ValueError("SpanAttributes is cut short or too long for CSV; export with FORMAT JSONEachRow")
    start = nanoseconds(row.get("Timestamp"))
    events = zip(items(nested(row.get("Events.Name"))), items(nested(row.get("Events.Attributes"))), strict=False)
    return [
        make_span(
            (row["TraceId"], row["SpanId"], row.get("ParentSpanId")),
            row.get("SpanName"),
            (start, start + (count(row.get("Duration")) or 0)),
            retyped(flat(mapping(attributes))),
            status=(row.get("StatusCode"), row.get("StatusMessage")),
            events=[{"name": name, "attributes": flat(mapping(values))} for name, values in events],
            scope=row.get("ScopeName"),
            resource=flat(mapping(row.get("ResourceAttributes"))) | {"service.name": row.get("ServiceName")},
            unit=1,
        )
    ]


def jaeger(trace: Row) -> list[FileSpan]:
    """A trace as Jaeger's "Download JSON" button and its `/api/traces` give it."""
    resources = {
        name: _tags(mapping(process).get("tags")) | {"service.name": mapping(process).get("serviceName")}
        for name, process in mapping(trace["processes"]).items()
    }
    return [_jaeger_span(mapping(span), resources) for span in items(trace["spans"])]


def _jaeger_span(span: Row, resources: dict[str, Row]) -> FileSpan:
    tags, trace_id, start = _tags(span.get("tags")), span.get("traceID"), count(span.get("startTime")) or 0
    parent = None
    for reference in rows(span.get("references")):
        # A link to another span is a reference too, of the type FOLLOWS_FROM.
        if reference.get("refType") == "CHILD_OF" and reference.get("traceID") == trace_id:
            parent = parent or reference.get("spanID")
    code = "ERROR" if tags.get("error") is True else tags.get("otel.status_code")
    logs = [_tags(log.get("fields")) for log in rows(span.get("logs"))]
    return make_span(
        (trace_id, span.get("spanID"), parent),
        span.get("operationName"),
        (start, start + (count(span.get("duration")) or 0)),
        tags,
        status=(code, tags.get("otel.status_description")),
        events=[{"name": fields.pop("event", None), "attributes": fields} for fields in logs],
        scope=tags.get("otel.scope.name") or tags.get("otel.library.name"),
        resource=resources.get(str(span.get("processID"))),
        unit=1000,
    )


def _tags(tags: object) -> Row:
    return retyped({str(tag.get("key")): tag.get("value") for tag in items(tags) if type(tag) is dict})


def _is_folded(key: str, value: object) -> bool:
    return type(value) is str and bool(is_literal(value)) and key != "attributes.output.value"


def _with_kind(attributes: Row, row: Row) -> Row:
    """Phoenix moves OpenInference's kind out of the attributes, and calls it UNKNOWN where there was none."""
    kind = row.get("span_kind")
    if type(attributes.get("llm")) is dict:  # as its database and its GraphQL API have them
        attributes = flat(attributes)
    return attributes if kind in (None, "UNKNOWN") else {"openinference.span.kind": kind} | attributes
