"""LiteLLM's spans, and the caller's span where it writes on that."""

from __future__ import annotations

import ast
from typing import Any

from ..contract.facts import Facts, content_of
from ..providers.request import CAP_KEYS, read_request
from ..runtime.interrupts import pass_on_interrupt
from .dialect import Dialect, Traits
from .messages import doubt_calls, doubt_counts, doubt_stop, numbered, read_reply
from .view import SpanView

RAW_SPAN = "raw_gen_ai_request"
STREAMING = "llm.is_streaming"

_SCALARS = ("id", "model", "object", "type", "status", "stop_reason", "n")
_LITERALS = ("choices", "usage", "output", "incomplete_details", "content")
_LONGEST_LITERAL = 2**20

# It makes its own ids for some APIs, writes `stop` for an ending that it does not know, and estimates the counts
# of a stream that has none.
_WHOLE = Traits(rewrites_id=True, invents_stop=True)
_STREAM = Traits(rewrites_id=True, invents_stop=True, rewrites_counts=True)
_REQUEST = Traits(part="request", facts_on_parent=True)


def repair(span: SpanView, facts: Facts) -> None:
    attributes = span.attributes
    streamed = _is_streamed(span)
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
    """Read the child span that holds the request and, unless it was streamed, the reply as Python literals.

    Its keys are `llm.PROVIDER.NAME`, for any provider.
    """
    values = {key.rpartition(".")[2]: value for key, value in span.attributes.items() if key.startswith("llm.")}
    body = {key: values[key] for key in (*_SCALARS, *CAP_KEYS) if values.get(key)}
    literals = {key: python_literal(values[key]) for key in _LITERALS if values.get(key)}
    facts = Facts()
    read_request(body, facts)
    if literals and None not in literals.values():
        read_reply(body | literals, facts)
    return facts


def traits(span: SpanView, facts: Facts) -> Traits:
    if span.name == RAW_SPAN:
        return _WHOLE if facts.content is not None else _REQUEST
    return _STREAM if _is_streamed(span) else _WHOLE


def _is_streamed(span: SpanView) -> bool:
    return span.attributes.get(STREAMING) in (True, "True")


def python_literal(text: object) -> Any:
    """Return the value whose `repr` this is, or None where there is none."""
    if not isinstance(text, str) or len(text) > _LONGEST_LITERAL:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        pass_on_interrupt(error)
        return None


DIALECT = Dialect(
    name="litellm",
    scopes=("litellm",),
    marks=("litellm.call_id",),
    span_names=(RAW_SPAN,),
    read=read_raw,
    repair=repair,
    traits=traits,
    # It writes a span only for a call that is over, and leaves out the reason where content is switched off.
    omits_reason=lambda span: not span.failed,
)
