"""What Bedrock's InvokeModel puts around a model's own reply."""

from __future__ import annotations

from collections.abc import Sequence

from ..contract.facts import Facts, count
from .reply import Reply
from .values import Fields, fields

GUARDRAIL_ACTION, INTERVENED = "amazon-bedrock-guardrailAction", "INTERVENED"
METRICS = "amazon-bedrock-invocationMetrics"


def counts_in_headers(headers: Fields) -> Sequence[object]:
    """Return Bedrock's counts of the prompt and of the output, for a whole reply."""
    return headers.get("x-amzn-bedrock-input-token-count"), headers.get("x-amzn-bedrock-output-token-count")


def read_envelope(event: Fields, reply: Reply) -> Sequence[object]:
    """Note a guardrail, which leaves the model's own reason as it was. Return a stream's counts, at its last event."""
    reply.is_stopped_by_guardrail |= event.get(GUARDRAIL_ACTION) == INTERVENED
    if (metrics := event.get(METRICS)) is None:
        return ()
    return fields(metrics).get("inputTokenCount"), fields(metrics).get("outputTokenCount")


def fill_counts(facts: Facts, counts: Sequence[object]) -> None:
    """Several model families leave the counts to Bedrock."""
    prompt, output = map(count, counts)
    facts.prompt_tokens = prompt if facts.prompt_tokens is None else facts.prompt_tokens
    facts.output_tokens = output if facts.output_tokens is None else facts.output_tokens
