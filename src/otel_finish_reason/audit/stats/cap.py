"""The cap that would hold one slot's cuts to a target."""

from __future__ import annotations

from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING, Literal

import msgspec

from ..tally.usage import Usage, step_at

if TYPE_CHECKING:
    from .survival import Curve

DEFAULT_TARGET = 0.01
FEWEST_REPLIES, FEWEST_WHOLE = 50, 20
PERCENTILES = (50, 90, 95, 99)
_ROOM_TO_LOWER = 1.5
"""A cap is worth lowering where it is this many times the top of the range."""

Action = Literal["raise", "set", "keep", "lower", "other_limit", "too_little_data"]


class Budget(msgspec.Struct, kw_only=True):
    """A figure that the data cannot give is None."""

    target: float
    replies: int
    """Those that the figures rest on: whole ones and cut ones."""
    cut: int
    left_out: dict[str, int]
    cut_output_tokens: int
    cap: int | None
    """The cap in question: the one with the most cuts over the target, or else the commonest."""
    percentiles: dict[str, int | None] = msgspec.field(default_factory=lambda: {f"p{n}": None for n in PERCENTILES})
    action: Action = "too_little_data"
    suggested_cap: int | None = None
    low: int | None = None
    high: int | None = None
    extrapolated: bool | None = None
    """The suggestion lies beyond the lengths that were seen."""
    added_output_tokens: int | None = None
    """What the cut replies would have gone on to write under the suggested cap."""


def budget_of(usage: Usage, left_out: Mapping[str, int], cut_elsewhere: int, target: float) -> Budget:
    """`cut_elsewhere` counts the cuts in `usage` that some limit other than the cap made."""
    whole, cut = usage.whole.total(), usage.cut.total()
    budget = Budget(
        target=target,
        replies=whole + cut,
        cut=cut,
        left_out=dict(sorted(left_out.items())),
        cut_output_tokens=usage.cut_output_tokens,
        cap=_cap_in_question(usage, target),
    )
    if whole < FEWEST_WHOLE or budget.replies < FEWEST_REPLIES:
        return budget
    from .survival import Curve  # `statistics` is slow to import, and a small check has no use for it.

    curve = Curve(usage.whole, usage.cut)
    for percent in PERCENTILES:
        quantile = curve.quantile(1 - percent / 100)
        budget.percentiles[f"p{percent}"] = None if quantile.extrapolated else int(quantile.length)
    _suggest(budget, curve, usage)
    if cut_elsewhere * 2 > cut and cut > target * budget.replies:
        budget.action = "other_limit"
    return budget


def _cap_in_question(usage: Usage, target: float) -> int | None:
    ranked = [
        (max(cap.sampled_cut - target * cap.sampled, 0), cap.sampled, cap.highest or 0) for cap in usage.caps.values()
    ]
    return max(ranked, default=(0, 0, 0))[-1] or None


def _suggest(budget: Budget, curve: Curve, usage: Usage) -> None:
    quantile = curve.quantile(budget.target)
    low, suggested, high = (_cap_above(length) for length in (quantile.low, quantile.length, quantile.high))
    if budget.cap and quantile.length < budget.cap and not quantile.extrapolated:
        suggested = min(suggested, budget.cap)  # Rounding is no reason to raise a cap that meets the target.
    budget.suggested_cap, budget.low, budget.high = suggested, min(low, suggested), high
    budget.extrapolated = quantile.extrapolated
    added = (
        count * curve.added_by(reached, suggested)
        for reached, count in sorted(usage.cut.items())
        if reached < suggested
    )
    budget.added_output_tokens = round(sum(added))
    if budget.cap is None:
        budget.action = "set"
    elif budget.cut and suggested > budget.cap:
        budget.action = "raise"
    else:
        budget.action = "lower" if high * _ROOM_TO_LOWER <= budget.cap else "keep"


def _cap_above(length: float) -> int:
    """Return a round cap that every reply in this length's bin stays under, since one that reaches its cap is cut."""
    least = ceil(length) + step_at(int(length))
    digits = len(str(least))
    unit = 1 if digits < 3 else 10 ** (digits - 2) // (2 if least < 2 * 10 ** (digits - 1) else 1)
    return int(-(-least // unit) * unit)
