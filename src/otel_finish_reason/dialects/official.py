"""OpenTelemetry's own instrumentations: those for GenAI, with Gemini's Interactions, and botocore's."""

from __future__ import annotations

import re

from ..contract.facts import Facts
from ..providers.reply import add_counts
from ..providers.values import listed
from . import semconv
from .dialect import Dialect
from .messages import doubt_counts, doubt_stop
from .view import SpanView

NO_REASON = "error"
"""What they write for a choice that never got a reason."""

METHOD, INVOKE = "rpc.method", "InvokeModel"
ESTIMATED_MODELS = re.compile(r"(?:cohere|mistral)\.")

INTERACTIONS_API = "gemini_interactions"
INVENTED_REASON = "stop"
"""They never read an interaction's status. With content on they write this, and otherwise nothing."""
SIGNS_OF_A_REPLY = (semconv.PROMPT, semconv.OUTPUT, "gen_ai.request.stream")


def _repair(span: SpanView, facts: Facts) -> None:
    if NO_REASON in facts.reasons:
        facts.reasons = [None if reason == NO_REASON else reason for reason in facts.reasons]


def _repair_botocore(span: SpanView, facts: Facts) -> None:
    """InvokeModel's counts for some vendors are characters divided by six."""
    if str(span.attributes.get(METHOD)).startswith(INVOKE) and ESTIMATED_MODELS.search(facts.model or ""):
        doubt_counts(facts)


def only_starts_interaction(span: SpanView) -> bool:
    """Tell a call that left an interaction running in the background, and got nothing back but its id."""
    get = span.attributes.get
    has_id_alone = get(semconv.RESPONSE_ID) is not None and all(get(key) is None for key in SIGNS_OF_A_REPLY)
    says_no_more = all(reason == INVENTED_REASON for reason in listed(get(semconv.REASONS)))
    return has_id_alone and says_no_more and not span.failed and _is_official(span)


def _read_interaction(span: SpanView) -> Facts:
    """Its spans follow the conventions, under an operation of their own."""
    facts = semconv.read(span)
    facts.api = INTERACTIONS_API
    if _is_official(span):
        if INVENTED_REASON in facts.reasons:
            doubt_stop(facts)
        if facts.reasoning_tokens:  # thoughts count against the cap, and it leaves them out of the output
            facts.output_tokens = add_counts(facts.output_tokens, facts.reasoning_tokens)
        if facts.content and not facts.content.head and not facts.content.has_tool_call:
            facts.content = None  # of a stream it keeps the last event, which need not hold the reply
    return facts


def _is_official(span: SpanView) -> bool:
    """Where a file names no scopes, the span is taken for OpenTelemetry's, since the operation's name is theirs."""
    return not span.scope or span.scope.startswith(DIALECT.scopes)


DIALECT = Dialect(
    name="official",
    scopes=(
        "opentelemetry.instrumentation.genai",
        "opentelemetry.instrumentation.openai_v2",
        "opentelemetry.instrumentation.google_genai",
        "opentelemetry.util.genai",
    ),
    repair=_repair,
)
BOTOCORE = Dialect(name="botocore", scopes=("opentelemetry.instrumentation.botocore.bedrock",), repair=_repair_botocore)
INTERACTIONS = Dialect(name="interactions", read=_read_interaction)
