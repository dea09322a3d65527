"""Langfuse, which keeps a reason only for streams."""

from __future__ import annotations

from typing import Any

from ..contract.facts import Facts, as_name, content_of
from ..providers.openai_responses import native_reason
from ..providers.reply import read_usage
from ..providers.request import read_request
from ..providers.values import fields, parse, structured
from .dialect import Dialect, KindKey
from .messages import doubt_calls, read_messages, read_reply
from .mlflow import NOT_KEPT
from .view import SpanView

PREFIX = "langfuse.observation."


def read(span: SpanView) -> Facts:
    def value(key: str) -> Any:
        raw = span.attributes.get(PREFIX + key)
        return raw if (parsed := structured(raw)) is None else parsed

    facts = Facts(model=as_name(span.attributes.get(PREFIX + "model.name")), response_id=as_name(value("metadata.id")))
    read_request(value("model.parameters"), facts)
    read_usage(fields(value("usage_details")), facts)
    response = {key: value(f"metadata.{key}") for key in ("incomplete_details", "status")}
    reason = value("metadata.finish_reason") or value("metadata.stop_reason")
    if reason := reason or (value("metadata.object") == "response" and native_reason(response)):
        facts.reasons = (reason,)
    if isinstance(output := span.attributes.get(PREFIX + "output"), str) and not span.is_clipped(output):
        _read_output(output, facts)
    if value("level") == "ERROR":
        facts.error_type = "_OTHER"
    if not any(facts.reasons):
        facts.native = as_name(span.attributes.get(NOT_KEPT))
    return facts


def _read_output(output: str, facts: Facts) -> None:
    parsed = parse(output)
    listed = parsed if isinstance(parsed, list) else [parsed]
    if listed and all(
        isinstance(fields(item).get("id"), str) and "status" in item and "type" in item for item in listed
    ):
        read_messages([{"content": listed}], facts)  # output items of the Responses API
        facts.reasons = facts.reasons or (listed[-1]["status"],)
    elif listed and all(fields(item).get("role") == "assistant" for item in listed):
        if not read_reply(parsed, facts) and any(reasons := read_messages(listed, facts)):
            facts.reasons = facts.reasons or reasons
    elif parsed is None or not read_reply(parsed, facts):
        facts.content = content_of(output)
        doubt_calls(facts.content)  # a chat stream that has text is recorded without its tool calls


def _is_whole_reply(span: SpanView) -> bool:
    return not span.failed and PREFIX + "completion_start_time" not in span.attributes


DIALECT = Dialect(
    name="langfuse",
    scopes=("langfuse",),
    kind_keys=(KindKey(PREFIX + "type", "generation", "tool"),),
    read=read,
    omits_reason=_is_whole_reply,
)
