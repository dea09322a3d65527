"""What OpenLLMetry's instrumentations get wrong."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..contract.facts import Facts, count
from ..providers.values import fields, first, items, parse, structured
from . import semconv
from .dialect import Dialect, KindKey, Traits
from .messages import doubt_calls, doubt_text, read_messages
from .view import SpanView

_PREFIX = "opentelemetry.instrumentation."
ANTHROPIC, GEMINI, BEDROCK, LANGCHAIN = (
    _PREFIX + name for name in ("anthropic", "google_generativeai", "bedrock", "langchain")
)
STREAMING_KEYS = ("gen_ai.is_streaming", "llm.is_streaming")
OLD_KIND_KEY = "llm.request.type"
_LANGCHAIN_KEY = "traceloop.association.properties.ls_model_type"

_ADDS_PLACEHOLDER = Traits(rewrites_counts=True)
"""The span of Anthropic's `stream()` helper is not marked as a stream, and has a stream's wrong count."""


def omits_reason(span: SpanView) -> bool:
    """Older releases keep the reason with the content, which may be switched off.

    Under LangChain it loses Anthropic's reason, and LangChain takes a count only from the end of a reply.
    """
    return not span.failed and (OLD_KIND_KEY in span.attributes or span.scope.startswith(LANGCHAIN))


def _repair_anthropic(span: SpanView, facts: Facts) -> None:
    """A stream's count has the opening placeholder added to it, whose size is not recorded."""
    if first(span.attributes, *STREAMING_KEYS):
        facts.output_tokens = None


def _repair_gemini(span: SpanView, facts: Facts) -> None:
    """Thoughts are left out of the output count, and a stream keeps only its last chunk's text."""
    total, prompt = count(first(span.attributes, *semconv.KEYS.total)), facts.prompt_tokens
    if total is not None and prompt is not None and total != prompt + (facts.output_tokens or 0):
        facts.output_tokens = None
    doubt_text(facts.content)  # nothing on the span says whether it was a stream


def _repair_blocks_as_text(span: SpanView, facts: Facts) -> None:
    """Under Bedrock and LangChain, reasoning and tool blocks are recorded as text that holds their JSON."""
    if facts.content and facts.content.head and "{" in facts.content.head:
        messages = items(structured(span.attributes.get(semconv.MESSAGES)))
        read_messages(({"parts": [*filter(_is_real, items(fields(each).get("parts")))]} for each in messages), facts)


def _repair_langchain(span: SpanView, facts: Facts) -> None:
    """Arguments that do not parse are left out, and each choice adds the whole call's counts."""
    _repair_blocks_as_text(span, facts)
    doubt_calls(facts.content)
    if len(facts.reasons) > 1:
        facts.output_tokens = facts.prompt_tokens = None


def _is_real(part: Any) -> bool:
    text = fields(part).get("content")
    block = fields(parse(text)) if isinstance(text, str) and text.startswith("{") else fields(None)
    kinds = ("reasoning", "thinking", "redacted_thinking", "tool_use", "function_call")
    return block.get("type") not in kinds and block.get("reasoningContent") is None


_dialect = partial(Dialect, name="openllmetry", omits_reason=omits_reason)
DIALECTS = (
    _dialect(
        scopes=(_PREFIX + "openai", _PREFIX + "ollama"),
        kind_keys=(KindKey(OLD_KIND_KEY, semconv.GENERATIONS, weak=True), KindKey("traceloop.span.kind", tool="tool")),
    ),
    _dialect(scopes=(ANTHROPIC,), repair=_repair_anthropic, traits=lambda span, facts: _ADDS_PLACEHOLDER),
    _dialect(scopes=(LANGCHAIN,), signs=((_LANGCHAIN_KEY, None),), repair=_repair_langchain),
    _dialect(scopes=(GEMINI,), signs=(("gen_ai.provider.name", "gcp.gen_ai"),), repair=_repair_gemini),
    _dialect(scopes=(BEDROCK,), signs=(("gen_ai.provider.name", "aws.bedrock"),), repair=_repair_blocks_as_text),
)
