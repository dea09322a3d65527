"""The Vercel AI SDK: its older `ai.*` spans, and the habits of its newer ones."""

from __future__ import annotations

from ..contract.facts import Facts, content_of, count, label
from ..providers.values import fields, first, items, structured
from . import semconv
from .messages import doubt_calls
from .view import SpanView


def read(span: SpanView) -> Facts:
    attributes = span.attributes
    facts = semconv.read(span)
    if (reason := attributes.get("ai.response.finishReason")) is not None:
        facts.reasons = (reason,)
    facts.model = facts.model or label(attributes.get("ai.model.id"))
    facts.max_tokens = facts.max_tokens or count(
        first(attributes, "ai.settings.maxOutputTokens", "ai.settings.maxTokens")
    )
    if facts.output_tokens is None:
        facts.output_tokens = count(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens"))
        facts.prompt_tokens = count(first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens"))
    facts.reasoning_tokens = count(attributes.get("ai.usage.reasoningTokens"))
    facts.total_tokens = count(attributes.get("ai.usage.totalTokens"))
    text, calls = attributes.get("ai.response.text"), items(structured(attributes.get("ai.response.toolCalls")))
    if isinstance(text, str) or calls:
        whole = (text or "") if isinstance(text, (str, type(None))) and not span.is_clipped(text) else None
        facts.content = content_of(whole, [first(fields(call), "input", "args") for call in calls])
    repair(span, facts)
    return facts


def repair(span: SpanView, facts: Facts) -> None:
    """A stream's tool call is recorded only once it has closed."""
    doubt_calls(facts.content)
