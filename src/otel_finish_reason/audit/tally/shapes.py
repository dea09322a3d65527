"""Judge millions of records by judging one of each shape.

A shape is a cheap tuple that tells apart any two records on which the rules or the advice could differ. The rules run
on one record of each shape, and that profile stands for the others. So `shapes_of` repeats each test that
`contract/advice.py` makes of a record's numbers, and has to change with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...contract.advice import (
    LARGE_PROMPT,
    NO_TEXT,
    SHORT_BY_PERCENT,
    SHORT_BY_TOKENS,
    Circumstance,
    causes_of,
    circumstance_of,
    fills_window,
    is_beyond_a_cap,
    is_usual_limit,
    stopped_at_cap,
)
from ...contract.file_record import ABSENT, FileRecord
from ...contract.file_rules import gaps_of, is_cut, is_expected, violations_of
from ...contract.policy import NO_SLOT
from ...contract.reasons import NATURAL

TENTHS = 10
Shape = tuple[object, ...]
Sample = Literal["whole", "cut", "looping", "expected", "failed", "uncounted", "continuing"]
"""What a reply says about how long replies want to be. Only the first two say anything."""


class Profile(NamedTuple):
    """All that a summary counts of one record."""

    slot: str
    reason: str
    truncated: bool
    """The record says so, and the cut was neither expected nor recovered."""
    tool_call_open: bool
    cap_use: int | None
    """Whole tenths of the cap that the output took, up to 10."""
    gaps: tuple[str, ...]
    causes: tuple[str, ...]
    circumstance: Circumstance
    violations: tuple[str, ...]
    sample: Sample
    stopped_at_cap: bool
    is_cut: bool
    """Derived from the reason and the counts, and so also true of an expected or a recovered cut."""
    met_other_limit: bool
    stops_on_cap: bool
    """It gave a natural reason on the cap's very last token, as a whole reply may by chance."""

    @property
    def recovered(self) -> bool:
        return "recovered" in self.causes


def profile_of(row: FileRecord, require: frozenset[str]) -> Profile:
    cap, output, apart = row.cap, row.output, is_expected(row) or row.recovered
    comparable = cap and output is not None and row.cap_reached is not False
    violations = violations_of(row, require)
    return Profile(
        row.model_slot or NO_SLOT,
        row.reason,
        row.truncated is True and not apart,
        row.tool_call_open is True and not apart,
        min((output or 0) * TENTHS // ((cap or 1) * (row.choices or 1)), TENTHS) if comparable else None,
        gaps_of(row),
        causes_of(row, violations),
        circumstance_of(row),
        violations,
        _sample_of(row),
        stopped_at_cap(row),
        is_cut(row),
        is_beyond_a_cap(row),
        row.reason in NATURAL and cap is not None and output == cap and not row.tool_call_open,
    )


def _sample_of(row: FileRecord) -> Sample:
    cut = is_cut(row)
    if is_expected(row):
        return "expected"
    if row.recovers and not cut:
        return "continuing"  # Its count may be only the rest of a reply, which the cut record already stands for.
    if cut and row.looping:
        return "looping"
    if not cut and row.reason not in NATURAL:
        return "failed"
    # The count of several choices or passes is a sum, and not a length that one cap bounds.
    if row.output is None or (row.choices or 1) > 1 or row.cap_reached is False:
        return "uncounted"
    return "cut" if cut else "whole"


def shapes_of(rows: Sequence[FileRecord]) -> list[Shape]:
    """Return each record's shape. It makes few calls, since some files have no plain records."""
    return [
        (
            row.model_slot,
            row.finish_reason,
            row.tool_call_open,
            row.truncated,
            row.span_id is ABSENT,
            row.cap_reached,
            row.violations,
            row.wrong and (*row.wrong,),
            (row.choices or 1) > 1,
            row.output_tokens * TENTHS // (row.max_tokens * (row.choices or 1))
            if row.max_tokens and row.output_tokens
            else (row.max_tokens and 1, row.output_tokens and 1),
            # What tells one kind of unknown, of empty reply or of cut from another.
            row.native_finish_reason,
            not row.error_type,
            row.source,
            row.expected,
            row.looping,
            row.dropped,
            row.in_reasoning,
            row.recovered,
            not row.recovers,
            row.output_tokens == row.max_tokens,
            not row.max_tokens and row.finish_reason == "length" and fills_window(row),
            row.text_sha256 == NO_TEXT and not (row.tool_args_sha256 or row.other_output),
            row.prompt_tokens is not None and row.prompt_tokens < LARGE_PROMPT,
            row.reasoning_tokens and 1 + row.reasoning_tokens * TENTHS // (row.output_tokens or row.max_tokens or 1),
            # What tells a cut short of the cap.
            row.finish_reason == "length"
            and (short := (row.max_tokens or 0) - (row.output_tokens or 0)) > SHORT_BY_TOKENS
            and short > (row.max_tokens or 0) * SHORT_BY_PERCENT // 100
            and 1 + is_usual_limit(row.prompt_tokens, row.output_tokens or 0),
        )
        for row in rows
    ]
