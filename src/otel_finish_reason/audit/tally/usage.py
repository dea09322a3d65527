"""One slot's reply lengths and caps, in memory that does not grow with the input."""

from __future__ import annotations

from collections import Counter
from typing import Literal

import msgspec

from ...contract.file_record import FileRecord
from ...contract.file_rules import is_cut, is_expected
from ...contract.reasons import NATURAL

_SIGNIFICANT_BITS = 7
_REMEMBERED_BELOW = 1 << 16

Sample = Literal["whole", "cut", "looping", "expected", "failed", "uncounted"]
"""What a reply says about how long replies want to be. Only the first two say anything."""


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


def sample_of(row: FileRecord) -> Sample:
    cut = is_cut(row)
    if is_expected(row):
        return "expected"
    if cut and row.looping:
        return "looping"
    if not cut and row.reason not in NATURAL:
        return "failed"
    # The count of several choices or passes is a sum, and not a length that one cap bounds.
    if row.output is None or (row.choices or 1) > 1 or row.cap_reached is False:
        return "uncounted"
    return "cut" if cut else "whole"


class Cap(msgspec.Struct):
    """The calls that had one cap, or caps so close that they share a bin. Times are seconds since the epoch."""

    lowest: int | None
    highest: int | None
    calls: int = 0
    cut: int = 0
    sampled: int = 0
    """The calls, and the cuts, whose length is counted."""
    sampled_cut: int = 0
    first_cut: float = float("inf")
    last_cut: float = float("-inf")

    def merge(self, other: Cap) -> None:
        if self.lowest and self.highest and other.lowest and other.highest:
            self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.calls, self.cut = self.calls + other.calls, self.cut + other.cut
        self.sampled, self.sampled_cut = self.sampled + other.sampled, self.sampled_cut + other.sampled_cut
        self.first_cut, self.last_cut = min(self.first_cut, other.first_cut), max(self.last_cut, other.last_cut)


class Usage:
    def __init__(self) -> None:
        self.whole: Counter[int] = Counter()
        """Replies that ended by themselves, by the bin of their length."""
        self.cut: Counter[int] = Counter()
        """Cut replies, by the bin of the length that they are known to have reached."""
        self.cut_output_tokens = 0
        self.caps: dict[int, Cap] = {}
        """By the cap's bin, with 0 for no cap. Expected cuts are left out."""

    def add_cap(self, cap: Cap) -> None:
        if known := self.caps.get(key := BINS[cap.lowest or 0]):
            known.merge(cap)
        else:
            self.caps[key] = cap

    def merge(self, other: Usage) -> None:
        self.whole.update(other.whole)
        self.cut.update(other.cut)
        self.cut_output_tokens += other.cut_output_tokens
        for cap in other.caps.values():
            self.add_cap(cap)
