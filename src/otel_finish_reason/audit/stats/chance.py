"""Whether a change in the share of cut replies could be chance, and when it came."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, lgamma, log, sqrt
from typing import NamedTuple

SIGNIFICANCE = 0.05


class Share(NamedTuple):
    cut: int
    calls: int

    @property
    def rate(self) -> float:
        return self.cut / self.calls if self.calls else 0


class Change(NamedTuple):
    interval: int
    """The index of the first interval after the change."""
    before: Share
    after: Share


def p_value(one: Share, other: Share) -> float:
    """Return how often chance alone would give a difference this large: Fisher's exact test, on both sides."""
    cut, calls = one.cut + other.cut, one.calls + other.calls

    def probability(first: int) -> float:
        return exp(_log_choose(one.calls, first) + _log_choose(other.calls, cut - first) - _log_choose(calls, cut))

    # Further than this from the mean, the terms are too small to count.
    mean, reach = cut * one.calls // max(calls, 1), 20 + int(8 * sqrt(cut))
    possible = range(max(0, cut - other.calls, mean - reach), min(cut, one.calls, mean + reach) + 1)
    observed = probability(one.cut) * (1 + 1e-6)  # Equal terms differ by rounding.
    return min(sum(term for term in map(probability, possible) if term <= observed), 1)


def p_value_of_rise(old: Share, new: Share) -> float:
    return p_value(old, new) if new.rate > old.rate else 1


def at_least(count: int, expected: float) -> float:
    """Return how often chance alone would give this many rare events or more: the upper tail of a Poisson count."""
    if count <= expected or not expected:
        return float(count <= expected)  # It is about a half or more, which is all that a test needs to know.
    # The terms only fall from here, and these are all that count.
    terms = range(count, count + 20 + int(8 * sqrt(count)))
    return sum(exp(each * log(expected) - expected - lgamma(each + 1)) for each in terms)


def change_point(intervals: Sequence[Share]) -> Change | None:
    """Return the likeliest single step in the rate, or None where even that could be chance."""
    all_cut, all_calls = sum(share.cut for share in intervals), sum(share.calls for share in intervals)
    changes, cut, calls = [], 0, 0
    for index, share in enumerate(intervals):
        if calls and share.calls:
            changes.append(Change(index, Share(cut, calls), Share(all_cut - cut, all_calls - calls)))
        cut, calls = cut + share.cut, calls + share.calls
    best = max(changes, key=lambda change: _log_likelihood(change.before) + _log_likelihood(change.after), default=None)
    # The best of many steps looks better than it is, so the bar is raised by their number.
    return best if best and p_value(best.before, best.after) * len(changes) < SIGNIFICANCE else None


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def _log_likelihood(share: Share) -> float:
    return sum(count * log(count / share.calls) for count in (share.cut, share.calls - share.cut) if count)
