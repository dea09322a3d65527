"""Judge millions of records by judging one of each shape.

A shape is a cheap tuple that tells apart any two records on which the rules or the advice could differ. It holds no
rule of its own: the rules run on one record of each shape, and that profile stands for the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..contract.advice import NATURAL, NO_TEXT, endings, faults
from ..contract.policy import NO_SLOT
from ..contract.stored import ABSENT, Stored
from ..contract.stored_rules import gaps_of, violations_of

TENTHS = 10
Shape = tuple[object, ...]


class Profile(NamedTuple):
    """All that a summary counts of one record."""

    slot: str
    reason: str
    truncated: bool
    tool_call_open: bool
    cap_use: int | None
    """Whole tenths of the cap that the output took, up to 10."""
    gaps: tuple[str, ...]
    causes: tuple[str, ...]
    violations: tuple[str, ...]


def profile_of(row: Stored, require: frozenset[str]) -> Profile:
    cap, output = row.cap, row.output
    comparable = cap and output is not None and row.cap_reached is not False
    violations = violations_of(row, require)
    return Profile(
        row.model_slot or NO_SLOT,
        row.reason,
        row.truncated is True,
        row.tool_call_open is True,
        min((output or 0) * TENTHS // ((cap or 1) * (row.choices or 1)), TENTHS) if comparable else None,
        gaps_of(row),
        (*faults(violations), *endings(row)),
        violations,
    )


def shapes_of(rows: Sequence[Stored]) -> list[Shape]:
    """Return each record's shape. This is the checker's inner loop, so it makes no calls."""
    return [
        # A natural end with nothing else of note: most records.
        (row.model_slot, row.finish_reason, row.tool_call_open, row.output_tokens * TENTHS // row.max_tokens)
        if row.truncated is False
        and row.finish_reason in NATURAL
        and row.max_tokens
        and row.output_tokens
        and row.span_id
        and row.cap_reached is None
        and not (row.choices or row.violations or row.wrong)
        else (
            row.model_slot,
            row.finish_reason,
            row.tool_call_open,
            row.truncated,
            row.span_id is ABSENT,
            row.cap_reached,
            row.violations,
            row.wrong and (*row.wrong,),
            row.output_tokens * TENTHS // (row.max_tokens * (row.choices or 1))
            if row.max_tokens and row.output_tokens
            else (row.max_tokens and 1, row.output_tokens and 1),
            # What tells one kind of unknown, or of cut, from another.
            row.native_finish_reason,
            not row.error_type,
            (row.truncated or row.finish_reason == "length")
            and (
                row.max_tokens and row.output_tokens and row.output_tokens * 100 // row.max_tokens,
                row.reasoning_tokens
                and 1 + row.reasoning_tokens * TENTHS // (row.output_tokens or row.max_tokens or 1),
                row.text_sha256 == NO_TEXT,
            ),
        )
        for row in rows
    ]
