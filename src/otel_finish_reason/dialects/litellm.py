"""LiteLLM's spans, and the caller's span where it writes on that."""

from __future__ import annotations

import ast
from typing import Any

from ..contract.facts import Facts, content_of
from ..providers.request import read_request
from .messages import doubt_calls, doubt_counts, doubt_stop, numbered, read_reply
from .view import SpanView

RAW_SPAN = "raw_gen_ai_request"

_SCALARS = ("id", "model", "object", "type", "status", "stop_reason", "n")
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LITERALS = ("choices", "usage", "output", "incomplete_details", "content")
_LONGEST_LITERAL = 2**20


def repair(span: SpanView, facts: Facts) -> None:
    attributes = span.attributes
    facts.habit = "rewrites"
    streamed = attributes.get("llm.is_streaming") in (True, "True")
    if span.failed or (streamed and facts.output_tokens == 0):
        doubt_counts(facts)  # estimated
    if streamed and len(facts.reasons) > 1:
        doubt_stop(facts)  # every choice of a stream gets the first one's reason
        facts.content = None
    calls = [each for each in numbered(attributes, "gen_ai.completion.") if "function_call.name" in each]
    if calls and not (facts.content and facts.content.has_tool_call):
        arguments = [call.get("function_call.arguments") for call in calls]
        content = content_of(None, [None if span.is_clipped(each) else each for each in arguments])
        content.text_sha256 = facts.content.text_sha256 if facts.content else None
        facts.content = content
    doubt_calls(facts.content)


def read_raw(span: SpanView) -> Facts:
    """The child span that holds the provider's request and, unless it was streamed, its reply as Python literals."""
    values = {key.rpartition(".")[2]: value for key, value in span.attributes.items() if key.startswith("llm.")}
    body = {key: values[key] for key in (*_SCALARS, *_CAPS) if values.get(key)}
    literals = {key: _literal(values[key]) for key in _LITERALS if values.get(key)}
    facts = Facts()
    read_request(body, facts)
    whole = literals and None not in literals.values() and read_reply(body | literals, facts)
    facts.habit = "rewrites" if whole else "writes_on_parent"
    return facts


def _literal(text: object) -> Any:
    if not isinstance(text, str) or len(text) > _LONGEST_LITERAL:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
