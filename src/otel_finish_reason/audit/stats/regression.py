"""Which slots' rates of cuts rose by more than chance, with few enough false alarms to fail a build on.

Fisher's test of each slot is too sure of itself in two ways. Among many unchanged slots, some will seem to have risen,
so they share one level of significance. And cuts come together in runs, so the counts are divided by a design effect.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import count

import msgspec

from .chance import SIGNIFICANCE, Share, p_value_of_rise


class Regression(msgspec.Struct):
    """What the gate made of the slots, by name."""

    compared: list[str]
    regressed: list[str]
    excused: list[str]
    """Would have regressed, had each been the only slot and its calls independent."""
    too_few_calls: list[str]
    """Compared, but would not have regressed even with every later call cut."""
    not_compared: list[str]
    """New or gone, and so with a rate on one side at most."""


def regression_of(before: Mapping[str, Share], after: Mapping[str, Share], effects: Mapping[str, float]) -> Regression:
    """Compare each slot's two shares, given its design effect."""
    names = sorted({*before, *after})
    pairs = {
        name: (_effective(before[name], effects.get(name, 1)), _effective(after[name], effects.get(name, 1)))
        for name in names
        if name in before and name in after and before[name].calls and after[name].calls
    }
    threshold = _threshold([_least_p_value(old, new) for old, new in pairs.values()])
    found = Regression(list(pairs), [], [], [], [name for name in names if name not in pairs])
    for name, (old, new) in pairs.items():
        if p_value_of_rise(old, new) < threshold:
            found.regressed.append(name)
        elif p_value_of_rise(before[name], after[name]) < SIGNIFICANCE:
            found.excused.append(name)
        elif p_value_of_rise(old, Share(new.calls, new.calls)) >= threshold:
            found.too_few_calls.append(name)
    return found


def _effective(share: Share, effect: float) -> Share:
    return Share(round(share.cut / effect), round(share.calls / effect))


def _least_p_value(old: Share, new: Share) -> float:
    """Return the p-value that a slot would have if as many of its cuts as can be had come on the later side."""
    later = min(old.cut + new.cut, new.calls)
    return p_value_of_rise(Share(old.cut + new.cut - later, old.calls), Share(later, new.calls))


def _threshold(least_p_values: Collection[float]) -> float:
    """Divide the significance among only those slots that have enough cuts to reach their part (Tarone, 1990).

    Most slots have next to none and can raise no false alarm, so they do not blunt the test of the others.
    """
    parts = next(parts for parts in count(1) if sum(p < SIGNIFICANCE / parts for p in least_p_values) <= parts)
    return SIGNIFICANCE / parts
