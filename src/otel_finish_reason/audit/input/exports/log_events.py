"""Log events in the GenAI conventions. Each becomes a span beneath the one that it was sent under, and so joins it."""

from __future__ import annotations

from collections import Counter

from ....calls.call import SLACK
from ....contract.facts import count
from ....dialects import semconv
from ....providers.values import first, items, listed, structured
from ..span import FileSpan
from .spans import javascript_resource
from .values import Row, any_value, id_of, key_values, make_span, mapping, nanoseconds, rows

_GEMINI_CLI, _GEMINI_ERROR = "gemini-cli", "gemini_cli.api_error"
_TIME_KEYS = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")
_OUTCOME_KEYS = (*semconv.KEYS.reasons, *semconv.KEYS.output, semconv.MESSAGES, "error.type")
_TELLING_KEYS = (semconv.RESPONSE_ID, semconv.REASONS, semconv.OUTPUT, semconv.PROMPT, "event.timestamp", "session.id")


def otlp_logs(batch: Row) -> list[FileSpan] | None:
    spans = []
    for group in rows(first(batch, "resourceLogs", "resource_logs")):
        resource = key_values(mapping(group.get("resource")).get("attributes"))
        for scoped in rows(first(group, "scopeLogs", "scope_logs")):
            scope = mapping(scoped.get("scope")).get("name")
            for record in rows(first(scoped, "logRecords", "log_records")):
                attributes = key_values(record.get("attributes"))
                attributes["event.name"] = first(record, "eventName", "event_name") or attributes.get("event.name")
                time = next(filter(None, (nanoseconds(record.get(key), 1) for key in _TIME_KEYS)), 0)
                spans += _event(record, time, attributes, any_value(record.get("body")), scope, resource)
    # Events that are alike within one batch are no copies of each other. Two calls can end alike at one time.
    earlier: Counter[int] = Counter()
    for span in spans:
        earlier[own_id := span.span_id] += 1
        span.span_id ^= earlier[own_id] - 1
    return _with_choices_together(spans) or None


def protobuf_logs(message: bytes) -> list[FileSpan] | None:
    """Return None where this is no batch of logs."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    try:
        batch = LogsData.FromString(message)
    except DecodeError:
        return None
    records = [record for group in batch.resource_logs for scoped in group.scope_logs for record in scoped.log_records]
    is_dated = all(record.time_unix_nano or record.observed_time_unix_nano for record in records)
    return (otlp_logs(MessageToDict(batch)) or []) if is_dated else None


def javascript_log(row: Row) -> list[FileSpan]:
    """A log record as Gemini CLI writes it to a file, with the SDK's private names."""
    scope, time = mapping(row["instrumentationScope"]).get("name"), nanoseconds(first(row, "_hrTime", "hrTime"))
    context = mapping(first(row, "_spanContext", "spanContext"))
    return _event(context, time, mapping(row["attributes"]), None, scope, javascript_resource(row))


def _event(context: Row, time: int, attributes: Row, body: object, scope: object, resource: Row) -> list[FileSpan]:
    name, events = attributes.get("event.name"), []
    if name == semconv.CHOICE_EVENT:
        events = [{"name": name, "attributes": body}]
    elif name == _GEMINI_ERROR:  # Its inference event for a failed call does not say that it failed.
        name = semconv.DETAILS_EVENT
        attributes = {"error.type": "_OTHER", semconv.REQUEST_MODEL: attributes.get("model")} | attributes
    elif name != semconv.DETAILS_EVENT or first(attributes, *_OUTCOME_KEYS) is None:
        return []  # Gemini CLI also sends the inference event for the request alone.
    elif scope == _GEMINI_CLI:
        attributes = _as_one_reply(attributes)
    # It has no id of its own. A copy of it must get the same one, and no other event may.
    parent = first(context, "spanId", "span_id")
    own_id = " ".join(map(str, (time, name, body, parent and id_of(parent, 64), *map(attributes.get, _TELLING_KEYS))))
    return [
        make_span(
            (first(context, "traceId", "trace_id") or own_id, own_id, parent),
            name,
            (max(time - SLACK, 0), time),  # It may be sent just after its span has ended.
            {semconv.OPERATION: "chat"} | attributes,
            events=events,
            scope=f"{scope or ''} (logs)",
            resource=resource,
            unit=1,
        )
    ]


def _with_choices_together(spans: list[FileSpan]) -> list[FileSpan]:
    """Each choice of a reply has an event of its own."""
    kept: list[FileSpan] = []
    for span in spans:
        is_further = any(count(choice.get("index")) for _, choice in span.events)
        if is_further and kept and kept[-1].events and kept[-1].parent_id == span.parent_id:
            kept[-1].events = [*kept[-1].events, *span.events]
        else:
            kept.append(span)
    return kept


def _as_one_reply(attributes: Row) -> Row:
    """Gemini CLI gives each chunk of a stream as a choice, and `stop` as the reason of a chunk that has none."""
    reasons = listed(attributes.get(semconv.REASONS))
    parts = [part for chunk in rows(structured(attributes.get(semconv.MESSAGES))) for part in items(chunk.get("parts"))]
    return attributes | {
        semconv.REASONS: [reason for reason in reasons if reason != "stop"][-1:] or reasons[:1],
        semconv.MESSAGES: [{"role": "assistant", "parts": parts}] if parts else None,
    }
