"""What OpenLLMetry's instrumentations get wrong."""

from __future__ import annotations

from typing import Any

from ..contract.facts import Facts, count
from ..providers.values import fields, items, parse, structured
from .messages import doubt_calls, doubt_text, read_messages
from .view import SpanView


def repair_anthropic(span: SpanView, facts: Facts) -> None:
    """A stream's count has the opening placeholder added to it, and that is not always 1."""
    if span.attributes.get("gen_ai.is_streaming") or span.attributes.get("llm.is_streaming"):
        facts.output_tokens = None


def repair_gemini(span: SpanView, facts: Facts) -> None:
    """Thoughts are left out of the output count, and a stream keeps only its last chunk's text."""
    total = count(span.attributes.get("gen_ai.usage.total_tokens"))
    if (
        total is not None
        and facts.prompt_tokens is not None
        and total != facts.prompt_tokens + (facts.output_tokens or 0)
    ):
        facts.output_tokens = None
    doubt_text(facts.content)  # nothing on the span says whether it was a stream


def repair_blocks_as_text(span: SpanView, facts: Facts) -> None:
    """Under Bedrock and LangChain, reasoning and tool blocks are recorded as text that holds their JSON."""
    if facts.content and facts.content.head and "{" in facts.content.head:
        messages = items(structured(span.attributes.get("gen_ai.output.messages")))
        read_messages(({"parts": [*filter(_is_real, items(fields(each).get("parts")))]} for each in messages), facts)


def repair_langchain(span: SpanView, facts: Facts) -> None:
    """Arguments that do not parse are left out, and each choice adds the whole call's counts."""
    repair_blocks_as_text(span, facts)
    doubt_calls(facts.content)
    if len(facts.reasons) > 1:
        facts.output_tokens = facts.prompt_tokens = None


def _is_real(part: Any) -> bool:
    text = fields(part).get("content")
    block = fields(parse(text)) if isinstance(text, str) and text.startswith("{") else fields(None)
    kinds = ("reasoning", "thinking", "redacted_thinking", "tool_use", "function_call")
    return block.get("type") not in kinds and block.get("reasoningContent") is None
