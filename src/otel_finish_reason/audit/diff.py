"""`diff`: each slot's rate and cap in two inputs, and where their runs correspond, what changed in single calls."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import filterfalse, islice
from typing import Literal

import msgspec

from ..contract.advice import CUTS, UNKNOWNS, endings
from ..contract.file_record import FileRecord
from ..contract.file_rules import is_cut
from .counting import slots_of, totals_of
from .input.batch import Batch
from .pairing import Match, Pair, corresponding_runs, matches
from .result import CapCounts, Counts, Move, Recovery, Slot
from .scan.reading import Problem, Reading
from .scan.scanner import scan
from .scan.source import Source
from .stats.chance import SIGNIFICANCE, Share, p_value
from .stats.clustering import RunShares, design_effects
from .stats.regression import Regression, regression_of
from .tally.runs import Generation, Runs, generation
from .tally.summary import Summary

MOST_PAIRED = 50_000
"""Generations on a side beyond which only the slots are compared."""
LISTED = 20
ASPECTS = {
    "budget": ("max_tokens", "output_tokens", "prompt_tokens", "reasoning_tokens"),
    "reasons": ("finish_reason", "tool_call_open"),
    "digests": ("text_sha256", "tool_args_sha256"),
}
"""What is compared, in the order in which to read it."""

Verdict = Literal["cap", "context", "cut", "filter", "unknown", "prompts", "no_digests", "same"]
VERDICTS: dict[Verdict, str] = {
    "cap": "the cap cut the output",
    "context": "the context window cut the output, below the cap",
    "cut": "the cap or the context window cut the output",
    "filter": "a content filter blocked the output",
    "unknown": "no cut is recorded, but some endings are unknown, so one cannot be ruled out",
    "prompts": "no cut explains the change; go and diff the prompts",
    "no_digests": "nothing was cut, and the replies cannot be compared; if they differ, go and diff the prompts",
    "same": "the replies are the same, and nothing was cut",
}
_VERDICT_OF: dict[str, Verdict] = {
    "cut_at_cap": "cap",
    "looping": "cap",
    "spent_on_reasoning": "cap",
    "cut_below_cap": "context",
    "cut_by_unknown_limit": "cut",
    "filtered": "filter",
}


class Changes(msgspec.Struct):
    count: int
    listed: list[Pair[Generation]]
    """Those with a cut come first."""


class Side(Recovery):
    generations: int
    cut: int
    unknown: int


class SlotSide(msgspec.Struct):
    generations: int
    """Expected and recovered cuts are left out."""
    truncated: int
    recovered: int
    unknown: int
    caps: list[CapCounts]


class SlotChange(msgspec.Struct):
    """A side is None where it has no such slot, and then so is the test."""

    before: SlotSide | None
    after: SlotSide | None
    p_value: float | None = None
    could_be_chance: bool | None = None


class Diff(msgspec.Struct):
    verdict: Verdict
    finding: str
    before: Side
    after: Side
    slots: dict[str, SlotChange]
    """The surest change in the rate comes first."""
    pairs: int
    runs_not_paired: int | None
    """None where the input was too large to pair."""
    budget: Changes
    reasons: Changes
    digests: Changes
    unpaired: Changes
    next_moves: list[Move]
    regression: Regression | None
    """None where the gate was not asked for."""


class _Tally:
    def __init__(self, is_gate: bool) -> None:
        self.summary = Summary()
        self.shares = RunShares() if is_gate else None
        self.runs = Runs(MOST_PAIRED)

    def add(self, batch: Batch) -> None:
        self.summary.add(batch)
        if self.shares:
            self.shares.add(batch)
        # A recovered call has no counterpart in a run that needed no second try, and would shift the later pairs.
        self.runs.add(batch.only([not row.recovered for row in batch.rows]) if batch.has_links else batch)

    def merge(self, later: _Tally) -> None:
        self.summary.merge(later.summary)
        self.runs.merge(later.runs)
        if self.shares and later.shares:
            self.shares.merge(later.shares)


class _Calls:
    """What changed in the single calls of runs that correspond."""

    def __init__(self, old: Runs, new: Runs) -> None:
        self.changed: dict[str, list[Match]] = {aspect: [] for aspect in (*ASPECTS, "unpaired")}
        self.same: list[FileRecord] = []
        """Both sides of each pair whose replies are known to be the same."""
        self.pairs, self.undigested = 0, False
        self.runs_not_paired: int | None = None
        if old.overflowed or new.overflowed:
            return
        before, after = old.in_order(), new.in_order()
        runs = corresponding_runs(before, after)
        self.runs_not_paired = len(before) + len(after) - 2 * len(runs)
        for match in matches(before, after, runs):
            self._compare(match)

    @property
    def differ(self) -> bool:
        return any(self.changed[aspect] for aspect in ("reasons", "digests", "unpaired"))

    def _compare(self, match: Match) -> None:
        aspects = ["unpaired"]
        if match.before and match.after:
            a, b = match.before[0], match.after[0]
            aspects = _changed(a, b)
            self.pairs += 1
            if a.text_sha256 is None or b.text_sha256 is None:
                self.undigested = True
            elif "reasons" not in aspects and "digests" not in aspects:
                self.same += (a, b)
        for aspect in aspects:
            self.changed[aspect].append(match)


def diff(before: Source, after: Source, *, is_gate: bool = False) -> tuple[Diff | None, list[Problem]]:
    """Compare two sources. There is no diff where either cannot be read in full."""
    (old, old_reading), (new, new_reading) = (scan(side, partial(_Tally, is_gate)) for side in (before, after))
    problems = list(dict.fromkeys(_on_side("BEFORE", old_reading) + _on_side("AFTER", new_reading)))
    if not old_reading.complete or not new_reading.complete:
        return None, problems
    old_slots, new_slots = slots_of(old.summary), slots_of(new.summary)
    old_totals, totals = totals_of(old.summary, old_slots), totals_of(new.summary, new_slots)
    calls = _Calls(old.runs, new.runs)
    verdict = _verdict(Counter(old_totals.causes) + Counter(totals.causes), calls)
    next_moves = [move for move in totals.next_moves if move.cause in _VERDICT_OF or move.cause in UNKNOWNS]
    regression = None
    if old.shares and new.shares:
        regression = regression_of(_shares(old_slots), _shares(new_slots), design_effects(old.shares, new.shares))
        if not regression.compared:  # A gate that compares nothing must not pass unnoticed.
            message = "no slot has calls on both sides, so there is no rate to compare"
            problems.append(Problem(None, None, message, fatal=not after.allow_empty))

    def changes(found: list[Match]) -> Changes:
        first = [*islice(filter(_has_cut, found), LISTED), *islice(filterfalse(_has_cut, found), LISTED)][:LISTED]
        return Changes(len(found), list(map(shown, first)))

    def shown(pair: Match) -> Pair[Generation]:
        a, b = pair.before and generation(pair.before, old_reading), pair.after and generation(pair.after, new_reading)
        return Pair(pair.run, pair.slot, pair.number, a, b)

    return Diff(
        verdict=verdict,
        finding=VERDICTS[verdict],
        before=_side(old_totals),
        after=_side(totals),
        slots=_slot_changes(old_slots, new_slots),
        pairs=calls.pairs,
        runs_not_paired=calls.runs_not_paired,
        **{aspect: changes(found) for aspect, found in calls.changed.items()},
        next_moves=[] if verdict in ("same", "prompts", "no_digests") else next_moves,
        regression=regression,
    ), problems


def _shares(slots: dict[str, Slot]) -> dict[str, Share]:
    return {name: slot.share for name, slot in slots.items()}


def _side(totals: Counts) -> Side:
    cut = sum(totals.causes.get(cause, 0) for cause in CUTS)
    return Side(cut=cut, **{name: getattr(totals, name) for name in Side.__struct_fields__ if name != "cut"})


def _slot_changes(before: dict[str, Slot], after: dict[str, Slot]) -> dict[str, SlotChange]:
    found = {}
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        found[name] = change = SlotChange(_slot_side(old), _slot_side(new))
        if old and new:
            change.p_value = p_value(old.share, new.share)
            change.could_be_chance = change.p_value >= SIGNIFICANCE
    return dict(sorted(found.items(), key=lambda item: 2 if item[1].p_value is None else round(item[1].p_value, 6)))


def _slot_side(slot: Slot | None) -> SlotSide | None:
    return None if slot is None else SlotSide(slot.rated, slot.truncated, slot.recovered, slot.unknown, slot.caps)


def _on_side(side: str, reading: Reading) -> list[Problem]:
    return [p if p.file else msgspec.structs.replace(p, message=f"{side}: {p.message}") for p in reading.problems]


def _changed(a: FileRecord, b: FileRecord) -> list[str]:
    aspects = []
    if (a.cap, a.output, a.prompt_tokens, a.reasoning_tokens) != (b.cap, b.output, b.prompt_tokens, b.reasoning_tokens):
        aspects.append("budget")
    if a.reason != b.reason or bool(a.tool_call_open) != bool(b.tool_call_open):
        aspects.append("reasons")
    if _known_to_differ(a.text_sha256, b.text_sha256) or _known_to_differ(a.tool_args_sha256, b.tool_args_sha256):
        aspects.append("digests")
    return aspects


def _known_to_differ(a: str | None, b: str | None) -> bool:
    return a != b and a is not None and b is not None


def _verdict(causes: Counter[str], calls: _Calls) -> Verdict:
    if calls.differ:  # A cut that both sides share explains no change, but it is the finding where nothing changed.
        causes -= Counter(cause for row in calls.same for cause in endings(row))
    for cause, verdict in _VERDICT_OF.items():
        if cause in causes:
            return verdict
    if not UNKNOWNS.isdisjoint(causes):
        return "unknown"
    if calls.differ:
        return "prompts"
    return "no_digests" if calls.undigested or calls.runs_not_paired != 0 else "same"


def _has_cut(match: Match) -> bool:
    return any(is_cut(placed[0]) for placed in (match.before, match.after) if placed)
