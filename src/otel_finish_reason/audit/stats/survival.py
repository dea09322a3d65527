"""How long replies would be with no cap, from replies of which some were cut.

A cut reply is right-censored: its true length is known only to be at least what was seen. The Kaplan-Meier curve
gives the share of replies that are longer than each length, as far as any reply got. Beyond that, the tail is taken
to be log-normal, with the spread that the curve has just before it ends.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from math import exp, hypot, log, sqrt
from statistics import NormalDist, geometric_mean
from typing import NamedTuple

_NORMAL = NormalDist()
_FEWEST_AT_RISK = 3
"""The curve ends where fewer replies than this got as far, since each would move it by too much."""
_CONFIDENCE_Z = 1.645  # 90%

# The tail's spread is the sigma of a log-normal. It is measured over these distances, in standard deviations,
# before the curve's end. A local measure is noisy and the tail may bend, so it is drawn towards a usual value.
_SPREAD_WINDOWS = (0.25, 0.5, 0.75)
_USUAL_SPREAD, _WEIGHT_OF_MEASURED = 0.95, 0.7
_LEAST_SPREAD, _MOST_SPREAD = 0.15, 2.2
_SHORT_SPREAD, _STEEP_SPREAD = 0.6, 1.5

# The range around an extrapolated length, as a logarithm on each side: a floor, plus a share of the distance
# extrapolated, up to three to one in all. It widens past that only for a very long extrapolation.
_LEAST_DOUBT, _DOUBT_PER_RISE, _MOST_DOUBT = 0.1, 0.6, 0.52
_LONG_EXTRAPOLATION = 1.6  # standard deviations, about from 25% to 1%
_UPWARD = 0.25  # An unseen tail can be far longer than it looks, and only a little shorter.


class Step(NamedTuple):
    length: int
    longer: float
    """The share of all replies that are longer than `length`."""
    at_risk: int
    """How many replies were seen to get this far."""


class Quantile(NamedTuple):
    length: float
    low: float
    high: float
    extrapolated: bool


class Curve:
    """Built from the counts, by length, of whole replies and of cut ones. There must be a few whole replies."""

    def __init__(self, whole: Mapping[int, int], cut: Mapping[int, int]) -> None:
        self._steps = _kaplan_meier(whole, cut)
        self._lengths = [step.length for step in self._steps]
        self._shorter = [1 - step.longer for step in self._steps]
        self._end = self._steps[-1]
        self._end_length = max(self._end.length, 1)
        self._spreads = list(map(self._measure_spread, _SPREAD_WINDOWS))
        self._spread = geometric_mean(self._spreads)

    def quantile(self, longer: float) -> Quantile:
        """Return the length that only this share of replies exceeds, with its likely range."""
        length = self._length_at(longer)
        if longer < self._end.longer:
            return self._extrapolated(length, longer)
        # The relative error of a share is about one over the root of the count behind it.
        error = exp(_CONFIDENCE_Z / sqrt(self._step_at(longer).at_risk))
        return Quantile(length, self._length_at(min(longer * error, 1)), self._length_at(longer / error), False)

    def share_longer(self, length: float) -> float:
        if length > self._end.length:
            return 1 - _NORMAL.cdf(_score(self._end.longer) + log(length / self._end_length) / self._spread)
        index = bisect_right(self._lengths, length)
        return self._steps[index - 1].longer if index else 1

    def added_by(self, old_limit: int, new_limit: int) -> float:
        """Return how many more tokens a reply that was cut at one limit would write, on average, under a higher one."""
        slices = 50
        width = (new_limit - old_limit) / slices
        still_going = sum(self.share_longer(old_limit + (index + 0.5) * width) for index in range(slices))
        return width * still_going / (self.share_longer(old_limit) or 1)

    def _step_at(self, longer: float) -> Step:
        index = bisect_left(self._shorter, 1 - longer - 1e-12)  # Products of fractions land a hair off.
        return self._steps[min(index, len(self._steps) - 1)]

    def _length_at(self, longer: float) -> float:
        if longer >= self._end.longer:
            return self._step_at(longer).length
        return self._end_length * exp(self._spread * (_score(longer) - _score(self._end.longer)))

    def _measure_spread(self, window: float) -> float:
        earlier = self._step_at(1 - _NORMAL.cdf(_score(self._end.longer) - window))
        measured = min(max(log(self._end_length / max(earlier.length, 1)) / window, _LEAST_SPREAD), _MOST_SPREAD)
        return float(measured**_WEIGHT_OF_MEASURED * _USUAL_SPREAD ** (1 - _WEIGHT_OF_MEASURED))

    def _extrapolated(self, length: float, longer: float) -> Quantile:
        distance = _score(longer) - _score(self._end.longer)
        doubt = min(_LEAST_DOUBT + _DOUBT_PER_RISE * self._spread * distance, _MOST_DOUBT)
        doubt *= max(distance / _LONG_EXTRAPOLATION, 1)
        doubt = hypot(doubt, self._spread / sqrt(self._end.at_risk))
        low, high = length / exp(doubt * (1 - _UPWARD)), length * exp(doubt * (1 + _UPWARD))
        # Where the measures disagree, or are steep, the lengths come in groups, and the tail may be short after all.
        least = _SHORT_SPREAD if self._spread > _STEEP_SPREAD else min(self._spreads)
        low = min(low, self._end_length * exp(least * distance))
        return Quantile(length, max(low, self._end.length), high, True)


def _kaplan_meier(whole: Mapping[int, int], cut: Mapping[int, int]) -> list[Step]:
    steps: list[Step] = []
    at_risk, longer = sum(whole.values()) + sum(cut.values()), 1.0
    for length in sorted({*whole, *cut}):
        if at_risk < _FEWEST_AT_RISK:
            break
        longer *= 1 - whole.get(length, 0) / at_risk
        steps.append(Step(length, longer, at_risk))
        at_risk -= whole.get(length, 0) + cut.get(length, 0)
    return steps


def _score(longer: float) -> float:
    """Return the standard score that this share of a normal distribution exceeds."""
    return -_NORMAL.inv_cdf(min(max(longer, 1e-9), 1 - 1e-9))
