"""What a check found. `--format json` is this, field for field."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from ..contract.advice import ADVICE, is_unknown, next_moves
from .scan import Problem
from .shapes import TENTHS, Profile

Status = Literal["ok", "failed", "cannot_judge"]
EXIT_CODES: dict[Status, int] = {"ok": 0, "cannot_judge": 1, "failed": 2}


class Move(msgspec.Struct):
    cause: str
    generations: int
    finding: str
    move: str


class Failure(msgspec.Struct):
    span_id: str
    code: str
    message: str
    file: str
    line: int


class Counts(msgspec.Struct):
    """The counts of some generations: all of them, or one slot's."""

    generations: int
    truncated: int
    unknown: int
    """Generations whose reason is `unknown`, absent or bad. Any of them may hide a cut."""
    open_tool_calls: int
    finish_reasons: dict[str, int]
    violations: dict[str, int]
    gaps: dict[str, int]
    causes: dict[str, int]
    cap_use: list[int]
    """How many replies took each tenth of their cap; the eleventh count is of those that reached it."""
    next_moves: list[Move]

    @property
    def truncation_rate(self) -> float | None:
        return self.truncated / self.generations if self.generations else None


class Slot(Counts):
    cut_caps: tuple[int, int] | None
    """The lowest and the highest cap among the truncated replies."""


class Result(Counts):
    status: Status
    max_truncated: float | None
    over_max_truncated: bool
    failures: list[Failure]
    """The first few. `violations` counts them all."""
    slots: dict[str, Slot]
    """In order of name."""
    first_cut_run: str | None
    problems: list[Problem]
    damaged: int
    ignored: int
    """Lines that are well formed and are neither a generation record nor a span."""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]


def count(profiles: Iterable[tuple[Profile, int]], duplicates: Mapping[str, int] | None = None) -> Counts:
    """Add up profiles. `duplicates` holds a violation that belongs to no single record."""
    reasons: Counter[str] = Counter()
    violations: Counter[str] = Counter(duplicates)
    gaps: Counter[str] = Counter()
    causes: Counter[str] = Counter(stored_twice=violations.total())
    cap_use = [0] * (TENTHS + 1)
    truncated = open_tool_calls = 0
    for profile, times in profiles:
        reasons[profile.reason] += times
        truncated += profile.truncated * times
        open_tool_calls += profile.tool_call_open * times
        if profile.cap_use is not None:
            cap_use[profile.cap_use] += times
        for counter, keys in ((violations, profile.violations), (gaps, profile.gaps), (causes, profile.causes)):
            for key in keys:
                counter[key] += times
    return Counts(
        reasons.total(),
        truncated,
        sum(times for reason, times in reasons.items() if is_unknown(reason)),
        open_tool_calls,
        _commonest_first(reasons),
        _commonest_first(violations),
        _commonest_first(gaps),
        {cause: causes[cause] for cause in ADVICE if causes[cause]},
        cap_use,
        moves(causes),
    )


def moves(causes: Mapping[str, int]) -> list[Move]:
    return [Move(cause, causes[cause], *ADVICE[cause]) for cause in next_moves(causes)]


def _commonest_first(counter: Counter[str]) -> dict[str, int]:
    return dict(sorted((+counter).items(), key=lambda item: (-item[1], item[0])))
