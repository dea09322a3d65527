"""Strands Agents, which starts from `end_turn` and keeps it for any ending that it does not know."""

from __future__ import annotations

from ..contract.facts import Facts
from .dialect import Dialect, Traits
from .messages import doubt_calls, doubt_stop
from .view import SpanView

_TRAITS = Traits(invents_stop=True)


def repair(span: SpanView, facts: Facts) -> None:
    # A stream that was dropped leaves no usage, or the count that opened it. Only a count of 1 can be told for that.
    if (facts.output_tokens or 0) <= 1:
        doubt_stop(facts)
        facts.output_tokens = None
    if facts.content and not facts.content.head and not facts.content.has_tool_call:
        facts.content = None  # a block that never closed is left out
    doubt_calls(facts.content)


DIALECT = Dialect(
    name="strands",
    scopes=("strands.",),
    signs=(("gen_ai.event.start_time", None),),
    repair=repair,
    traits=lambda span, facts: _TRAITS,
)
