"""`budget` for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from ..budget import Budgets
from ..stats.cap import Budget
from .text import budget_advice, percent, percentiles, printable, sections

_LEFT_OUT = {
    "looping": "looping",
    "expected": "cut on purpose",
    "failed": "failed, filtered or unknown",
    "uncounted": "with no count of one reply",
}


def budget_lines(budgets: Budgets) -> Iterator[str]:
    for title, budget in sections(budgets.slots, budgets.groups).items():
        share = f" ({percent(budget.cut / budget.replies)})" if budget.replies else ""
        cap = f"cap {budget.cap}" if budget.cap else "no cap known"
        yield f"{printable(title)}: {budget.cut} of {budget.replies} replies cut{share}, {cap}"
        yield from (f"  {line}" for line in _details(budget))


def _details(budget: Budget) -> Iterator[str]:
    if budget.left_out:
        yield "left out: " + ", ".join(f"{count} {_LEFT_OUT[why]}" for why, count in budget.left_out.items())
    if budget.suggested_cap is not None:
        yield f"output tokens: {percentiles(budget)}"
    if budget.cut:
        yield f"spent on cut replies: {budget.cut_output_tokens} output tokens"
    yield from budget_advice(budget)
