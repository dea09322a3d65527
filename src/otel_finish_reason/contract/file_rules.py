"""The rules for a record in a file: those of `rules`, and those that only someone else's exporter can break."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable

from .file_record import ABSENT, FileRecord
from .reasons import GRAVITY
from .rules import (
    CAP_WITHOUT_LENGTH,
    GAPS,
    MISSING_FINISH_REASON,
    OPEN_TOOL_CALL_WITHOUT_LENGTH,
    at_cap,
    contradictions,
    gaps,
    is_truncated,
)

REQUIRED = ("span_id", "finish_reason", "max_tokens", "output_tokens", "truncated")
BAD_REASON = "bad_reason"
DUPLICATE_RECORD = "duplicate_record"
CODES = (
    MISSING_FINISH_REASON,
    CAP_WITHOUT_LENGTH,
    OPEN_TOOL_CALL_WITHOUT_LENGTH,
    *GAPS.values(),
    "missing_span_id",
    "missing_truncated",
    "truncated_flag_mismatch",
    "length_without_truncated",
    "cap_without_truncated",
    DUPLICATE_RECORD,
    BAD_REASON,
)
"""Every violation but `bad_KEY`, of which each key of the record has one."""

_KEYS = frozenset(FileRecord.__struct_fields__) - {"wrong"}
_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 80, 2


def is_capped(row: FileRecord) -> bool:
    return at_cap(row.cap, row.output, row.choices, row.cap_reached)


def is_cut(row: FileRecord) -> bool:
    """Derive `truncated`, whatever the record's own flag says."""
    return is_truncated(row.reason, is_capped(row))


def is_expected(row: FileRecord) -> bool:
    """Tell whether this is a cut that the caller asked for, which gates and rates leave out."""
    return row.expected is True and is_cut(row) and not row.recovered


def is_lost(row: FileRecord) -> bool:
    """Tell whether a reply was cut, not on purpose, and never made good."""
    return is_cut(row) and not row.expected and not row.recovered


def gaps_of(row: FileRecord) -> tuple[str, ...]:
    return gaps(row.reason, row.cap, row.output)


def violations_of(row: FileRecord, require: frozenset[str] = frozenset()) -> tuple[str, ...]:
    """Return the code of each rule that a record breaks, once."""
    reason, capped = row.reason, is_capped(row)
    codes = [f"missing_{key}" for key in REQUIRED if getattr(row, key) is ABSENT]
    if reason not in GRAVITY:
        codes.append(BAD_REASON)
    codes += [f"bad_{key}" for key in row.wrong or () if key != "finish_reason"]
    codes += contradictions(reason, capped, row.tool_call_open, row.expected is True)
    if row.truncated is True and not is_truncated(reason, capped):
        codes.append("truncated_flag_mismatch")
    elif row.truncated is False and reason == "length":
        codes.append("length_without_truncated")
    elif row.truncated is False and reason == "unknown" and capped:
        codes.append("cap_without_truncated")
    codes += row.violations
    codes += [gap for gap in gaps_of(row) if gap in require]
    return tuple(dict.fromkeys(codes))


def words(code: str, row: FileRecord | None = None) -> str:
    """Return the checker's words for a code, with the value at fault where `row` has one."""
    wrong = (row and row.wrong) or {}
    if code == BAD_REASON and row:
        value = wrong.get("finish_reason", None if row.finish_reason is ABSENT else row.finish_reason)
        return f"bad reason {_brief.repr(value)}"
    fault, _, key = code.partition("_")
    if fault == "bad" and key in wrong:
        return f"bad {key} {_brief.repr(wrong[key])}"
    return f"{fault} {key}" if key in _KEYS else code.replace("_", " ")


def allowed_codes(names: Iterable[str] | str) -> frozenset[str]:
    """Read an `allow` option, whose items are codes, or the checker's words for them."""
    codes = frozenset("_".join(name.split()) for name in ([names] if isinstance(names, str) else names))
    if wrong := codes.difference(CODES, (f"bad_{key}" for key in _KEYS - {"finish_reason"})):
        choices = f"{', '.join(CODES)}, or bad_KEY for a key of the record"
        raise ValueError(f"cannot allow {', '.join(sorted(map(repr, wrong)))}: choose from {choices}")
    return codes
