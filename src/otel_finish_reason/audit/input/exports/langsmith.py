"""LangSmith's runs, as spans that hold a whole request and reply."""

from __future__ import annotations

import re

from ....dialects import own_attributes, semconv
from ....dialects.mlflow import TOOL, attributes_for
from ....providers.registry import adapter_for
from ....providers.values import first
from ..span import FileSpan
from .values import Row, make_span, mapping, rows

_EXCEPTION = re.compile(r"[A-Z]\w+(?=[(:])")


def run(row: Row) -> list[FileSpan]:
    """A run that was fetched with its children has them inside it."""
    run_id, error = first(row, "id", "run_id"), row.get("error")  # Its command line has the second name.
    trace_id = row.get("trace_id") or run_id
    attributes = TOOL if row["run_type"] == "tool" else {}
    has_ended = error or row.get("end_time") or row.get("outputs") or row.get("status") == "success"
    if row["run_type"] == "llm" and has_ended:
        attributes = _call(row) | {own_attributes.RUN_ID: trace_id}
        if raised := _EXCEPTION.match(str(error or "")):
            attributes["error.type"] = raised[0]
    span = make_span(
        (trace_id, run_id, row.get("parent_run_id")),
        row.get("name"),
        (row.get("start_time"), row.get("end_time")),
        attributes,
        status=("ERROR" if error else None, None),
        scope="langsmith",
    )
    children = (child for child in rows(row.get("child_runs")) if child.keys() >= {"id", "run_type"})
    return [span, *(each for child in children for each in run({"trace_id": trace_id} | child))]


def _call(row: Row) -> Row:
    extra, outputs = mapping(row.get("extra")), mapping(row.get("outputs"))
    metadata = mapping(extra.get("metadata") or row.get("custom_metadata"))
    # LangChain keeps the settings apart, and the wrappers of SDKs have the whole request as the inputs.
    settings = mapping(row.get("inputs")) | mapping(extra.get("invocation_params"))
    request = {"model": metadata.get("ls_model_name"), "max_tokens": metadata.get("ls_max_tokens")}
    request |= {key: value for key, value in settings.items() if value is not None}
    if generations := rows(outputs.get("generations")):  # Older runs lack the list for each prompt.
        outputs = outputs | {"generations": [generations]}
    # What a traced function returns is put under a key, unless it is a dict.
    replies = (outputs, *(mapping(outputs.get(key)) for key in ("output", "outputs", "message")))
    reply = next(filter(adapter_for, replies), None)
    counts = {key: row.get(key) or None for key in ("prompt_tokens", "completion_tokens")}
    usage = outputs.get("usage_metadata") or metadata.get("usage_metadata") or counts
    if reply is None and (reason := first(outputs, "finish_reason", "stop_reason")):
        return attributes_for(request, None, usage) | {semconv.REASONS: reason}
    return attributes_for(request, reply, usage, None if reply or row.get("error") else "not_kept_by_langsmith")
