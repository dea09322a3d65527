"""Counts that only a provider's API explains, whichever library passed them on."""

from __future__ import annotations

import re

from ..contract.facts import Facts

ANTHROPIC = ("anthropic", "Anthropic")
ANTHROPIC_MODEL = "claude"
EMBEDDING_MODEL = re.compile(r"(?:^|[./-])(?:embed|embedding|embeddings|rerank)(?:[-:]|$)")


def drop_opening_count(facts: Facts) -> None:
    """Forget the output count of an Anthropic stream that never ended.

    The stream opens with a placeholder of any size, and the true count comes only with the reason. A count that
    reaches the cap is kept, since it may be the only sign of a cut.
    """
    is_anthropic = facts.provider in ANTHROPIC or ANTHROPIC_MODEL in (facts.model or "")
    reaches_cap = facts.max_tokens and (facts.output_tokens or 0) >= facts.max_tokens
    if is_anthropic and not reaches_cap:
        facts.output_tokens = None


def explain_count_over_cap(facts: Facts) -> None:
    """One pass of Anthropic's never exceeds its cap, so a larger count means that the server ran tools."""
    if facts.provider in ANTHROPIC:
        facts.several_passes = True


def is_embedding(facts: Facts) -> bool:
    """Tell whether a span with no reason is an embedding, which libraries call a generation under Bedrock."""
    return not facts.output_tokens and EMBEDDING_MODEL.search(facts.model or "") is not None
