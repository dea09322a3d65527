"""Wording that the terminal, the JUnit file and the report share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ...contract.file_rules import words
from ..result import CapCounts, Counts, Failure, Move, Recovery, Result, Slot
from ..scan.reading import Problem

T = TypeVar("T")
_LONGEST = 200
_BANDS = {"under half": slice(0, 5), "50-90%": slice(5, 9), "90-100%": slice(9, 10), "at the cap": slice(10, 11)}


def printable(text: str, longest: int = _LONGEST) -> str:
    """Make someone else's text safe to show: on one line, of bounded length, with control characters escaped."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}...{text[-longest // 2 :]}"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float) -> str:
    """Show a share with enough digits that it never rounds to none or to all."""
    digits = 1
    while 0 < share < 1 and round(share * 100, digits) in (0, 100):
        digits += 1
    return f"{share * 100:.{digits}f}".removesuffix(".0") + "%"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def rate(counts: Counts) -> str:
    """Show a truncation rate, which never goes without its counts and its unknowns."""
    share = percent(counts.truncation_rate or 0)
    apart = f", and {plural(counts.expected, 'expected cut')}" if counts.expected else ""
    apart += f", and {counts.recovered} recovered" if counts.recovered else ""
    return f"{counts.truncated} of {counts.rated} truncated ({share}), {counts.unknown} unknown{apart}"


def recovered(counts: Recovery) -> str:
    """Show what the recovered calls cost, and the violations for which no gate fails."""
    output, prompt = shown(counts.recovered_output_tokens), shown(counts.recovered_prompt_tokens)
    faults = f"; forgiven: {code_counts(counts.recovered_violations)}" if counts.recovered_violations else ""
    return (
        f"recovered by a later call: {counts.recovered}, which used {output} output and {prompt} prompt tokens{faults}"
    )


def allowed(result: Result) -> str:
    """Show the waivers, with a count of 0 for one that is no longer needed."""
    return f"allowed violations: {code_counts(result.allowed)}"


def code_counts(codes: Mapping[str, int]) -> str:
    return ", ".join(f"{printable(words(code))} {times}" for code, times in codes.items())


def sections(slots: Mapping[str, T], groups: Mapping[str, T]) -> dict[str, T]:
    """Return what to list, by title: the groups where there are any, and otherwise the slots."""
    return dict(groups) or {f"slot {name}": slot for name, slot in slots.items()}


def cap_range(cap: CapCounts) -> str:
    if cap.lowest is None:
        return "none"
    return f"{cap.lowest}" if cap.lowest == cap.highest else f"{cap.lowest} to {cap.highest}"


def cap_line(cap: CapCounts) -> str:
    """Show the calls that had one cap, and when they were cut."""
    name = "no cap" if cap.lowest is None else f"cap {cap_range(cap)}"
    line = f"{name}: {cap.truncated} of {cap.generations} truncated ({percent(cap.truncated / cap.generations)})"
    if cap.first_cut_at is None:
        return line
    if cap.first_cut_at == cap.last_cut_at:
        return f"{line}, at {cap.first_cut_at}"
    return f"{line}, from {cap.first_cut_at} to {cap.last_cut_at}"


def cap_use(slot: Slot) -> str:
    bands = {name: sum(slot.cap_use[tenths]) for name, tenths in _BANDS.items()}
    bands["not known"] = slot.generations - sum(slot.cap_use)
    return ", ".join(f"{name} {times}" for name, times in bands.items() if times)


def place(file: str, line: int | None) -> str:
    return printable(file, 4096) + ("" if line is None else f":{line}")


def failure_line(failure: Failure) -> str:
    return f"{printable(failure.span_id)}: {printable(failure.message)} ({place(failure.file, failure.line)})"


def problem_line(problem: Problem) -> str:
    where = "" if problem.file is None else f"{place(problem.file, problem.line)}: "
    return where + printable(problem.message, 400)


def reason_counts(counts: Counts) -> str:
    return ", ".join(f"{printable(reason)} {times}" for reason, times in counts.finish_reasons.items())


def shown(value: object) -> str:
    """Show a record's value, which may be not known."""
    return "?" if value is None else printable(str(value))


def budget(output_tokens: int | None, max_tokens: int | None) -> str:
    return f"{shown(output_tokens)}/{shown(max_tokens)}"


def move_lines(moves: Iterable[Move]) -> list[str]:
    return [f"  {move.generations} {move.finding}. {move.move}" for move in moves]
