"""Libraries that follow the conventions but for a habit or two."""

from __future__ import annotations

from ..contract.facts import Facts
from .messages import doubt_calls, doubt_counts, doubt_stop
from .view import SpanView

_ESTIMATED_MODELS = ("cohere.", "mistral.")


def official(span: SpanView, facts: Facts) -> None:
    """OpenTelemetry's own instrumentations write `error` for a choice that never got a reason."""
    if "error" in facts.reasons:
        facts.reasons = [None if reason == "error" else reason for reason in facts.reasons]


def anthropic_sdk(span: SpanView, facts: Facts) -> None:
    """The SDK marks content that it has shortened."""
    if span.attributes.get("anthropic.content.truncated"):
        facts.content = None


def anthropic_api(facts: Facts) -> None:
    """Counts that only Anthropic's API explains, whichever library passed them on."""
    direct = facts.provider in ("anthropic", "Anthropic")
    if facts.output_tokens == 1:
        if not any(facts.reasons) and (direct or "claude" in (facts.model or "")):
            facts.output_tokens = None  # the placeholder that opens a stream
    elif direct:
        facts.several_passes = True  # one pass never exceeds its cap, so the server ran tools


def botocore(span: SpanView, facts: Facts) -> None:
    """InvokeModel's counts for some vendors are characters divided by six."""
    invoked = str(span.attributes.get("rpc.method")).startswith("InvokeModel")
    if invoked and any(vendor in (facts.model or "") for vendor in _ESTIMATED_MODELS):
        doubt_counts(facts)


def pydantic_ai(span: SpanView, facts: Facts) -> None:
    """A chat stream that just closes is recorded as `stop`. Only its lack of usage gives it away."""
    if facts.output_tokens is None:
        doubt_stop(facts)


def strands(span: SpanView, facts: Facts) -> None:
    """Strands starts from `end_turn` and keeps it for any ending that it does not know."""
    if (facts.output_tokens or 0) <= 1:
        doubt_stop(facts)
        facts.output_tokens = None
    if facts.content and not facts.content.head and not facts.content.has_tool_call:
        facts.content = None  # a block that never closed is left out
    doubt_calls(facts.content)


def logfire(span: SpanView, facts: Facts) -> None:
    """A stream is a span for the request, and later a log beside it for the reply."""
    if span.attributes.get("logfire.span_type") == "log":
        facts.habit = "follows_request"
    elif not (facts.reasons or facts.response_id or facts.content or facts.output_tokens or span.failed):
        facts.habit = "reports_later"
