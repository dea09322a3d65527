"""OpenTelemetry's own GenAI instrumentations."""

from __future__ import annotations

from ..contract.facts import Facts
from .dialect import Dialect
from .view import SpanView

NO_REASON = "error"
"""What they write for a choice that never got a reason."""


def repair(span: SpanView, facts: Facts) -> None:
    if NO_REASON in facts.reasons:
        facts.reasons = [None if reason == NO_REASON else reason for reason in facts.reasons]


DIALECT = Dialect(
    name="official",
    scopes=(
        "opentelemetry.instrumentation.genai",
        "opentelemetry.instrumentation.openai_v2",
        "opentelemetry.instrumentation.google_genai",
        "opentelemetry.util.genai",
    ),
    repair=repair,
)
