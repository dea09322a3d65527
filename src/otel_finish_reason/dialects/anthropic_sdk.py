"""The spans that Anthropic's SDK makes by itself."""

from __future__ import annotations

from ..contract.facts import Facts
from .dialect import Dialect
from .view import SpanView


def repair(span: SpanView, facts: Facts) -> None:
    """The SDK marks content that it has shortened."""
    if span.attributes.get("anthropic.content.truncated"):
        facts.content = None


DIALECT = Dialect(name="anthropic_sdk", scopes=("com.anthropic.",), repair=repair)
