"""A check's result for a terminal: the article's lines, then the triage."""

from __future__ import annotations

from collections.abc import Iterator

from ..audit.result import Result, Slot
from ..audit.text import (
    code_counts,
    cut_caps,
    failure_line,
    move_lines,
    percent,
    plural,
    printable,
    rate,
    reason_counts,
)

_BANDS = {"under half": slice(0, 5), "50-90%": slice(5, 9), "90-100%": slice(9, 10), "at the cap": slice(10, 11)}


def check_lines(result: Result) -> Iterator[str]:
    if not result.generations:
        return
    yield "finish_reason counts:"
    for reason, times in result.finish_reasons.items():
        yield f"  {printable(reason)}: {times}"
    yield f"truncated_generations: {result.truncated}/{result.generations}"
    yield from _verdict(result)
    yield ""
    yield f"all slots: {rate(result)}"
    if result.over_max_truncated:
        yield f"  over the limit of {percent(result.max_truncated or 0)} truncated"
    if result.violations:
        yield f"  violations: {code_counts(result.violations)}"
    if result.ignored:
        yield f"  not generations, and ignored: {plural(result.ignored, 'line')}"
    for name, slot in result.slots.items():
        yield f"slot {printable(name)}: {rate(slot)}"
        yield from _slot(slot, alone=len(result.slots) == 1)
    yield ""
    yield "next move:"
    yield from move_lines(result.next_moves)
    if result.first_cut_run is not None:
        yield f"  See a cut with `finish-reason explain`; the first is in run {printable(result.first_cut_run)}"


def _verdict(result: Result) -> Iterator[str]:
    if result.violations:
        yield "contract failures:"
        for failure in result.failures:
            yield f"  {failure_line(failure)}"
        if unlisted := sum(result.violations.values()) - len(result.failures):
            yield f"  and {unlisted} more"
    elif result.status == "cannot_judge":
        yield "no verdict: some of the input could not be read"
    else:
        yield "generation contract ok"


def _slot(slot: Slot, *, alone: bool) -> Iterator[str]:
    yield f"  reasons: {reason_counts(slot)}"
    bands = {name: sum(slot.cap_use[tenths]) for name, tenths in _BANDS.items()}
    bands["not known"] = slot.generations - sum(slot.cap_use)
    yield "  use of the cap: " + ", ".join(f"{name} {times}" for name, times in bands.items() if times)
    if caps := cut_caps(slot):
        yield f"  cap on the truncated replies: {caps}"
    if slot.open_tool_calls:
        yield f"  tool calls left open: {slot.open_tool_calls}"
    if slot.gaps:
        yield f"  gaps: {code_counts(slot.gaps)}"
    if not alone:  # A lone slot's moves are the closing ones.
        yield from move_lines(slot.next_moves)
