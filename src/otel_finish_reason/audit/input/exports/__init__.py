"""What back ends, logs and agents export. Each kind of row is told by its keys, and mapped onto spans or a call."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from ....providers.values import listed
from ..batch import Rest
from ..replies import LoggedCall, call_in, job_id_in, request_in
from ..span import FileSpan
from . import call_logs, claude_code, langfuse, langsmith, log_events, spans
from .values import Row, nested

Reader = Callable[[Row], list[FileSpan] | LoggedCall | None]
"""Gives None for a row that is not its own after all, or no model's call. Raises ValueError for a damaged one."""

_READERS: tuple[tuple[set[str], Reader], ...] = (
    ({"context", "start_time", "attributes"}, spans.python_span),
    ({"context.trace_id", "context.span_id"}, spans.phoenix_frame),
    ({"trace_id", "span_id", "start_time_unix_nano", "attributes"}, spans.otlp_span),
    ({"traceId", "spanId", "startTime", "attributes"}, spans.javascript_span),
    ({"_spanContext", "startTime"}, spans.javascript_span),
    ({"TraceId", "SpanId", "SpanAttributes"}, spans.clickhouse),
    ({"resourceSpans"}, spans.otlp_batch),
    ({"resource_spans"}, spans.otlp_batch),
    ({"batches"}, spans.otlp_batch),
    ({"spans", "processes"}, spans.jaeger),
    ({"id", "type", "traceId", "startTime"}, langfuse.observation),
    ({"id", "type", "trace_id", "start_time"}, langfuse.observation),
    ({"id", "type", "modelParameters"}, langfuse.observation),
    ({"id", "run_type"}, langsmith.run),
    ({"run_id", "run_type"}, langsmith.run),
    ({"requestId", "schemaType"}, call_logs.bedrock),
    ({"requestId", "modelId", "operation"}, call_logs.bedrock),
    ({"id", "call_type"}, call_logs.litellm),
    ({"request_id", "call_type"}, call_logs.litellm),
    ({"resourceLogs"}, log_events.otlp_logs),
    ({"resource_logs"}, log_events.otlp_logs),
    ({"_body", "instrumentationScope", "attributes"}, log_events.javascript_log),
)
# Where a page of an API, a download or a line of CloudWatch has its rows. The first that has any holds.
_CONTAINERS = (
    *("observations", "trace", "result", "data", "spans", "traces", "runs"),
    *("events", "logEvents", "message", "@message"),
)
# The columns of a table that has them in its cells: MLflow's dataframe, old and new, and CloudWatch's two downloads.
_HOLDING_COLUMNS = ({"request_id", "spans"}, {"trace_id", "trace"}, {"@message"}, {"timestamp", "message"})
_KEYS = frozenset().union(*(keys for keys, _ in _READERS)) - {"id", "type"}


def take(row: Row, place: int, rest: Rest) -> list[tuple[str, Row]]:
    """Put an object's spans or calls in `rest`. Return the rows that gave neither, each after its kind."""
    if (reader := _reader_for(row)) is None and "custom_id" not in row:  # A batch's results are spared the search.
        if claude_code.is_line(row):
            rest.transcript.append((place, row))
            return []
        if held := _rows_inside(row):
            return [unread for each in held for unread in take(each, place, rest)]
    try:
        found = reader(row) if reader else None
    except (ValueError, msgspec.DecodeError) as error:
        rest.damage.append((place, f"not a valid span ({error})"))
        return []
    if isinstance(found, list):
        rest.spans.append((place, found))
    elif call := found or call_in(row):
        rest.calls.append((place, call))
    else:
        is_request = job_id_in(row) and request_in(row) and row.keys().isdisjoint(("response", "modelOutput"))
        return [("requests" if is_request else "other_json", row)]
    return []


def _reader_for(row: Row) -> Reader | None:
    if not _KEYS.isdisjoint(keys := row.keys()):
        for wanted, reader in _READERS:
            if keys >= wanted:
                return reader
    return None


def _rows_inside(value: Row) -> list[Row]:
    """Return the rows of an export that an object holds, at any depth."""
    for key in filter(value.__contains__, _CONTAINERS):
        held = [item for item in listed(nested(value[key])) if type(item) is dict]
        found = [row for item in held for row in (None if _reader_for(item) else _rows_inside(item)) or [item]]
        if any(map(_reader_for, found)):
            return found
    return []


def is_header(columns: list[str]) -> bool:
    """Tell whether a table with these columns can be an export."""
    return any(map(set(columns).issuperset, _HOLDING_COLUMNS)) or _reader_for(dict.fromkeys(columns)) is not None
