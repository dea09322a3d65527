"""One slot's reply lengths and caps, in memory that does not grow with the input."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from heapq import nlargest

import msgspec

from ...contract.file_record import FileRecord, Recovered
from ..scan.selection import known_times
from .shapes import Profile
from .times import Moments

CAPS_LISTED = 6
"""A slot with more caps than this works one out for each call."""
LONGEST_KEPT = 20
_SIGNIFICANT_BITS = 7
_REMEMBERED_BELOW = 1 << 16


def step_at(length: int) -> int:
    """Return how many lengths share this one's bin: one below 128, and under 2% of it above."""
    return 1 << max(length.bit_length() - _SIGNIFICANT_BITS, 0)


class _Bins(dict[int, int]):
    def __missing__(self, length: int) -> int:
        lowest = length - length % step_at(length)
        if length < _REMEMBERED_BELOW:
            self[length] = lowest
        return lowest


BINS = _Bins()
"""The lowest length in each length's bin. It is a table so that binning many lengths runs no Python."""


class Cap(msgspec.Struct):
    """The calls that had one cap, or caps so close that they share a bin. Times are seconds since the epoch."""

    lowest: int | None
    highest: int | None
    calls: int = 0
    cut: int = 0
    """These two are the sides of the rate of cuts, so they leave out the recovered calls."""
    replies: int = 0
    """The calls that show whether the cap is high enough: those that ended naturally, or were cut and not looping."""
    filled: int = 0
    """The cuts among them, recovered or not, but for those that another limit made; and the `spared`."""
    spared: int = 0
    """Whole replies that this cap would have cut, had a higher one not been sent in its place."""
    cut_elsewhere: int = 0
    first: float = float("inf")
    last: float = float("-inf")
    """When the first and the last of `replies` ended."""
    first_cut: float = float("inf")
    last_cut: float = float("-inf")
    filled_at: Moments | None = None

    def is_over(self, target: float) -> bool:
        return self.filled > target * self.replies

    def cut_times(self) -> Mapping[float, int]:
        return self.filled_at.counts if self.filled_at else {}

    def merge(self, other: Cap) -> None:
        if self.lowest and self.highest and other.lowest and other.highest:
            self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.calls, self.cut = self.calls + other.calls, self.cut + other.cut
        self.replies, self.filled = self.replies + other.replies, self.filled + other.filled
        self.cut_elsewhere, self.spared = self.cut_elsewhere + other.cut_elsewhere, self.spared + other.spared
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.first_cut, self.last_cut = min(self.first_cut, other.first_cut), max(self.last_cut, other.last_cut)
        if other.filled_at:
            self.filled_at = self.filled_at or Moments()
            self.filled_at.merge(other.filled_at)


class Usage:
    def __init__(self) -> None:
        self.whole: Counter[int] = Counter()
        """Replies that ended by themselves, by the bin of their length."""
        self.longest: Counter[int] = Counter()
        """The same by exact length, for the longest few lengths."""
        self.cut: Counter[int] = Counter()
        """Cut replies, by the bin of the length that they are known to have reached."""
        self.outgrown: Counter[tuple[int, int]] = Counter()
        """Those of them that were asked for again and came whole: by that bin, and the bin of the whole reply."""
        self.most_output = 0
        """The highest count among the calls that are not in `whole`."""
        self.tokens: Counter[str] = Counter()
        """Sums of `cut_output`, `recovered_output` and `recovered_prompt`. One that no call reported is absent."""
        self.caps: dict[int, Cap] = {}
        """By the cap's bin, with 0 for no cap. Expected cuts are left out."""

    def lengths(self) -> tuple[Counter[int], Counter[int]]:
        """Return `whole` and `cut`, with the true length in place of each cut where it is known."""
        whole, cut = self.whole.copy(), self.cut.copy()
        for (reached, length), count in self.outgrown.items():
            cut[reached] -= count
            whole[length] += count
        return whole, +cut

    def add(self, rows: list[FileRecord], profile: Profile) -> None:
        """Add the lengths, the caps and the times of records that share a profile."""
        if profile.sample == "expected":
            return
        outputs = [row.output_tokens or 0 for row in rows]
        if profile.sample == "whole":
            self.whole.update(map(BINS.__getitem__, outputs))
            self.add_longest(Counter(outputs))
        else:
            self.most_output = max(self.most_output, *outputs)
        if profile.sample == "cut":
            reached = [row.max_tokens or row.output_tokens or 0 for row in rows] if profile.stopped_at_cap else outputs
            self.cut.update(map(BINS.__getitem__, reached))
            self.tokens["cut_output"] += sum(outputs)
            for row, length in zip(rows, reached, strict=True) if profile.recovered else ():
                # A count that reaches the cut is a whole reply's, since the rest of one would have met the same limit.
                if isinstance(row, Recovered) and row.later_output and row.later_output >= length:
                    self.outgrown[BINS[length], BINS[row.later_output]] += 1
        if profile.recovered:
            counts = {"output": [row.output for row in rows], "prompt": [row.prompt_tokens for row in rows]}
            for name, column in counts.items():
                if known := [count for count in column if count is not None]:
                    self.tokens[f"recovered_{name}"] += sum(known)
        by_bin: defaultdict[int, list[FileRecord]] = defaultdict(list)
        for row in rows:
            by_bin[BINS[row.own_cap]].append(row)
        for some in by_bin.values():
            self.add_cap(_cap(some, profile))

    def add_longest(self, counts: Mapping[int, int]) -> None:
        self.longest.update(counts)
        if len(self.longest) > LONGEST_KEPT:
            self.longest = Counter(dict(nlargest(LONGEST_KEPT, self.longest.items())))

    def add_cap(self, cap: Cap) -> None:
        if (key := BINS[cap.lowest or 0]) not in self.caps:
            self.caps[key] = Cap(cap.lowest, cap.highest)
        self.caps[key].merge(cap)

    def merge(self, other: Usage) -> None:
        self.whole.update(other.whole)
        self.add_longest(other.longest)
        self.cut.update(other.cut)
        self.outgrown.update(other.outgrown)
        self.most_output = max(self.most_output, other.most_output)
        self.tokens.update(other.tokens)
        for cap in other.caps.values():
            self.add_cap(cap)


def _cap(rows: list[FileRecord], profile: Profile) -> Cap:
    calls, limits = len(rows), {row.own_cap for row in rows}
    cap = Cap(min(limits) or None, max(limits) or None, 0 if profile.recovered else calls, calls * profile.truncated)
    times = known_times([row.ended_at for row in rows])
    period = min(times, default=cap.first), max(times, default=cap.last)
    if profile.truncated:
        cap.first_cut, cap.last_cut = period
    if profile.sample in ("whole", "cut", "uncounted"):
        cap.replies, (cap.first, cap.last) = calls, period
        if profile.met_other_limit:
            cap.cut_elsewhere = calls
        elif profile.is_cut:
            cap.filled, cap.filled_at = calls, Moments(Counter(times))
        elif spared := [row for row in rows if row.cap_raised and 0 < row.own_cap <= (row.output or 0)]:
            cap.filled = cap.spared = len(spared)
            cap.filled_at = Moments(Counter(known_times([row.ended_at for row in spared])))
    return cap
