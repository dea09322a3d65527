"""A check's result for a terminal: the counts and the verdict, then the triage."""

from __future__ import annotations

from collections.abc import Iterator

from ..result import Result, Slot
from .cap_text import suggestion
from .text import (
    allowed,
    cap_line,
    cap_use,
    code_counts,
    failure_line,
    move_lines,
    percent,
    plural,
    printable,
    rate,
    reason_counts,
    recovered,
    sections,
)


def check_lines(result: Result) -> Iterator[str]:
    if not result.generations:
        if result.status == "ok":
            yield "no generations, which is allowed"
        return
    yield "finish_reason counts:"
    for reason, times in result.finish_reasons.items():
        yield f"  {printable(reason)}: {times}"
    yield f"truncated_generations: {result.truncated}/{result.rated}"
    yield from _verdict(result)
    if result.allowed:
        yield allowed(result)
    yield ""
    yield f"all slots: {rate(result)}"
    if result.over_max_truncated:
        yield f"  over the limit of {percent(result.max_truncated or 0)} truncated"
    for name, limit in result.slot_limits.items():
        if limit.over_max_truncated:
            yield f"  slot {printable(name)} is over its limit of {percent(limit.max_truncated)} truncated"
    if result.violations:
        yield f"  violations: {code_counts(result.violations)}"
    if result.recovered:
        yield f"  {recovered(result)}"
    if result.ignored:
        yield f"  not generations, and ignored: {plural(result.ignored, 'line')}"
    listed = sections(result.slots, result.groups)
    for title, slot in listed.items():
        yield f"{printable(title)}: {rate(slot)}"
        yield from _slot(slot, alone=len(listed) == 1)
    yield ""
    yield "next move:" if result.next_moves else "next move: none"
    yield from move_lines(result.next_moves)
    if result.first_cut_run is not None:
        yield f"  See a cut with `finish-reason explain`; the first is in run {printable(result.first_cut_run)}"


def _verdict(result: Result) -> Iterator[str]:
    if result.failing:
        yield "contract failures:"
        for failure in result.failures:
            yield f"  {failure_line(failure)}"
        if unlisted := sum(result.failing.values()) - len(result.failures):
            yield f"  and {unlisted} more"
    elif result.status == "cannot_judge":
        yield "no verdict: some of the input could not be read"
    else:
        yield "generation contract ok"


def _slot(slot: Slot, *, alone: bool) -> Iterator[str]:
    yield f"  reasons: {reason_counts(slot)}"
    yield f"  use of the cap: {cap_use(slot)}"
    if slot.truncated:
        yield from (f"  {cap_line(cap)}" for cap in slot.caps)
    if slot.recovered and not alone:
        yield f"  {recovered(slot)}"
    if (slot.recovered or slot.budget.cap_spared) and not slot.truncated and slot.budget.action == "raise":
        # No move quotes the cap.
        yield f"  {suggestion(slot.budget)}"
    if slot.open_tool_calls:
        yield f"  tool calls left open: {slot.open_tool_calls}"
    if slot.gaps:
        yield f"  gaps: {code_counts(slot.gaps)}"
    if not alone:  # A lone slot's moves are the closing ones.
        yield from move_lines(slot.next_moves)
