"""The Vercel AI SDK: its older `ai.*` spans, and the habits of its newer ones."""

from __future__ import annotations

from ..contract.facts import Facts, as_name, content_of, count
from ..providers.values import fields, first, items, structured
from . import semconv
from .dialect import Dialect, Keys, KindKey
from .messages import doubt_calls
from .view import SpanView

TOOL_CALLS = "ai.response.toolCalls"
KEYS = Keys(
    cap=("ai.settings.maxOutputTokens", "ai.settings.maxTokens"),
    output=("ai.usage.outputTokens", "ai.usage.completionTokens"),
    prompt=("ai.usage.inputTokens", "ai.usage.promptTokens"),
    total=("ai.usage.totalTokens",),
    reasoning=("ai.usage.reasoningTokens",),
    model=("ai.model.id",),
    reasons=("ai.response.finishReason",),
)


def read(span: SpanView) -> Facts:
    attributes = span.attributes
    facts = semconv.read(span)
    if (reason := first(attributes, *KEYS.reasons)) is not None:
        facts.reasons = (reason,)
    facts.model = facts.model or as_name(first(attributes, *KEYS.model))
    facts.max_tokens = facts.max_tokens or count(first(attributes, *KEYS.cap))
    if facts.output_tokens is None:
        facts.output_tokens = count(first(attributes, *KEYS.output))
        facts.prompt_tokens = count(first(attributes, *KEYS.prompt))
    facts.reasoning_tokens = count(first(attributes, *KEYS.reasoning))
    facts.total_tokens = count(first(attributes, *KEYS.total))
    text, calls = attributes.get("ai.response.text"), items(structured(attributes.get(TOOL_CALLS)))
    if isinstance(text, str) or calls:
        whole = (text or "") if isinstance(text, (str, type(None))) and not span.is_clipped(text) else None
        facts.content = content_of(whole, [first(fields(call), "input", "args") for call in calls])
    repair(span, facts)
    return facts


def repair(span: SpanView, facts: Facts) -> None:
    """A stream's tool call is recorded only once it has closed."""
    doubt_calls(facts.content)


DIALECT = Dialect(
    name="vercel",
    scopes=("gen_ai",),
    signs=(("gen_ai.client.operation.duration", None),),
    # The span around a call's steps repeats the last step's attributes.
    kind_keys=(KindKey("ai.operationId", r".*\.do(?:Generate|Stream)", "ai.toolCall", other_values="overrule"),),
    keys=KEYS,
    read=read,
    repair=repair,
)
