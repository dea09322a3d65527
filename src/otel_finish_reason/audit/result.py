"""What `check` and `budget` found. `--format json` is this, field for field."""

from __future__ import annotations

from typing import Literal

import msgspec

from .scan.reading import Problem
from .stats.cap import Budget
from .stats.chance import Share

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


class Recovery(msgspec.Struct, kw_only=True):
    """The cut or dropped replies that a later call made good. They are in no other count of cuts, and fail no gate."""

    recovered: int
    recovered_output_tokens: int | None
    recovered_prompt_tokens: int | None
    """What those calls used, as far as they reported it. None where none did."""
    recovered_violations: dict[str, int]


class Counts(Recovery):
    """The counts of some generations: all of them, or one slot's."""

    generations: int
    truncated: int
    expected: int
    """Cuts that the caller asked for. They are in neither `truncated` nor the rate."""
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
    def rated(self) -> int:
        """The generations that the rate is a share of."""
        return self.generations - self.expected - self.recovered

    @property
    def share(self) -> Share:
        return Share(self.truncated, self.rated)

    @property
    def truncation_rate(self) -> float | None:
        return self.truncated / self.rated if self.rated else None

    def is_over(self, limit: float | None) -> bool:
        return limit is not None and (self.truncation_rate or 0) > limit


class CapCounts(msgspec.Struct):
    """The calls that had one cap, or a range of caps. The cap is None for those that had none."""

    lowest: int | None
    highest: int | None
    generations: int
    truncated: int
    first_cut_at: str | None
    last_cut_at: str | None


class Slot(Counts):
    """One slot, or one group."""

    cut_caps: tuple[int, int] | None
    """The lowest and the highest cap among the truncated replies."""
    caps: list[CapCounts]
    budget: Budget

    @property
    def is_fixed(self) -> bool:
        return self.budget.trend is not None and self.budget.trend.state == "fixed"

    @property
    def first_cut_at(self) -> str | None:
        return min((cap.first_cut_at for cap in self.caps if cap.first_cut_at), default=None)


class SlotLimit(msgspec.Struct):
    max_truncated: float
    over_max_truncated: bool


class Result(Counts):
    status: Status
    allowed: dict[str, int]
    """Each code that the gate waives, and how often it came. `violations` counts these too."""
    max_truncated: float | None
    over_max_truncated: bool
    slot_limits: dict[str, SlotLimit]
    failures: list[Failure]
    """The first few that are not allowed. `violations` counts them all."""
    slots: dict[str, Slot]
    """In order of name."""
    groups: dict[str, Slot]
    """Where `by` was given. A name is like `service=api, prompt=v3`."""
    first_cut_run: str | None
    problems: list[Problem]
    damaged: int
    ignored: int
    """Lines that are well formed and are no generation record, span or reply."""

    @property
    def failing(self) -> dict[str, int]:
        """The violations that fail the gate."""
        return {code: times for code, times in self.violations.items() if code not in self.allowed}

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]


class Budgets(msgspec.Struct):
    target: float
    slots: dict[str, Budget]
    groups: dict[str, Budget]
    problems: list[Problem]
