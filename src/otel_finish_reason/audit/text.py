"""Wording that the terminal, the JUnit file and the report share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..contract.stored_rules import words
from .result import Counts, Failure, Move, Slot
from .scan import Problem

_LONGEST = 200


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
    return f"{counts.truncated} of {counts.generations} truncated ({share}), {counts.unknown} unknown"


def code_counts(codes: Mapping[str, int]) -> str:
    return ", ".join(f"{printable(words(code))} {times}" for code, times in codes.items())


def cut_caps(slot: Slot) -> str | None:
    if slot.cut_caps is None:
        return None
    low, high = slot.cut_caps
    return f"{low}" if low == high else f"{low} to {high}"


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
