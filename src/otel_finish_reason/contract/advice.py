"""What ended a call, and the next move for each cause."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .reasons import GRAVITY, NATIVE_REASONS, normalise
from .rules import CAP_WITHOUT_LENGTH, OPEN_TOOL_CALL_WITHOUT_LENGTH
from .stored import Stored
from .stored_rules import is_capped, is_cut


class Advice(NamedTuple):
    finding: str
    move: str


ADVICE = {
    "broken_contract": Advice("broke the contract", "Repair the exporter before you touch a prompt."),
    "stored_twice": Advice("stored twice", "Let only one of audit= and JsonlSpanExporter write each call."),
    "belied_reason": Advice(
        "with a reason that hides a cut",
        "Treat these replies as cut, and fix the server or library that reports the reason.",
    ),
    "cut_at_cap": Advice("cut at the cap", "Shrink context first, then raise the cap."),
    "spent_on_reasoning": Advice(
        "cut with the budget spent on reasoning", "Lower the reasoning effort, or raise the cap to leave room to reply."
    ),
    "cut_below_cap": Advice(
        "cut below the cap, by the context window or the model's own limit",
        "Shrink context; a higher cap will not help.",
    ),
    "cut_by_unknown_limit": Advice(
        "cut, with no counts to show by which limit",
        "Shrink context or raise the cap, and record max_tokens and usage to tell which.",
    ),
    "filtered": Advice("blocked by a content filter", "Inspect the blocked text on the span."),
    "reason_missing": Advice("with no usable reason", "Repair the exporter, then check again."),
    "reason_unrecognised": Advice(
        "unknown: the provider's value is not in the table",
        "Repair the exporter's mapping: add the native_finish_reason with reasons= or --map-reason.",
    ),
    "reason_inconclusive": Advice(
        "unknown: the provider's value proves neither an end nor a cut",
        "Look up the native_finish_reason in the provider's docs.",
    ),
    "not_judged": Advice(
        "unknown: the Collector could not judge the span",
        "Add FinishReasonProcessor to that service, or check its raw spans.",
    ),
    "call_failed": Advice("unknown: the call failed", "Follow the error_type; the call ended before it gave a reason."),
    "tool_calls": Advice("asked for tools", "Validate the tool JSON against its schema."),
    "stop": Advice("ended naturally", "Diff the prompt text and the tool schemas."),
}
"""Each cause, in the order in which to deal with them."""

CUTS = frozenset({"cut_at_cap", "spent_on_reasoning", "cut_below_cap", "cut_by_unknown_limit"})
UNKNOWNS = frozenset({"reason_missing", "reason_unrecognised", "reason_inconclusive", "not_judged", "call_failed"})
NATURAL = frozenset({"stop", "tool_calls"})

_CONTEXT_WINDOW = frozenset({"model_context_window_exceeded", "model_length", "reason_max_context"})
NO_TEXT = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # SHA-256 of the empty string
_NEARLY = 98  # percent of the cap: providers stop a token or two short of it


def endings(row: Stored) -> tuple[str, ...]:
    """Return the causes of one call's end: two where it was cut and its reason is something else of note."""
    reason = row.reason
    cut = (_cut(row),) if is_cut(row) else ()
    if reason in NATURAL or reason == "length":
        return cut or (reason,)
    return (*cut, "filtered" if reason == "content_filter" else _unknown(row))


def faults(violations: Iterable[str]) -> tuple[str, ...]:
    """Return the causes that a call's violations point to."""
    belied = (CAP_WITHOUT_LENGTH, OPEN_TOOL_CALL_WITHOUT_LENGTH)
    causes = {"belied_reason" if code in belied else "broken_contract" for code in violations}
    return tuple(sorted(causes))


def next_moves(causes: Mapping[str, int]) -> list[str]:
    """Return the causes to act on, first things first. Prompts and schemas come up only when nothing else does."""
    found = [cause for cause in ADVICE if causes.get(cause)]
    natural = sorted(NATURAL.intersection(found), key=lambda cause: (-causes[cause], cause))
    return [cause for cause in found if cause not in NATURAL] or natural


def is_unknown(reason: str) -> bool:
    """Tell whether a stored reason leaves the ending unknown, as one that is absent or bad does too."""
    return reason == "unknown" or reason not in GRAVITY


def _cut(row: Stored) -> str:
    cap, output, native = row.cap, row.output, row.native_finish_reason
    if is_capped(row):
        cause = "cut_at_cap"
    elif native and normalise(native) in _CONTEXT_WINDOW:
        return "cut_below_cap"
    elif not cap or output is None or row.cap_reached is False:
        cause = "cut_by_unknown_limit"
    elif output * 100 < cap * _NEARLY:
        return "cut_below_cap"
    else:
        cause = "cut_at_cap"  # With several choices, one at the cap is enough to give `length`.
    return "spent_on_reasoning" if row.truncated and _mostly_reasoning(row) else cause


def _mostly_reasoning(row: Stored) -> bool:
    if row.reasoning_tokens is not None:
        return row.reasoning_tokens * 2 >= (row.output or row.cap or 1)
    # Some providers do not count reasoning apart. Output that left no text and no tool call can be nothing else.
    return bool(row.output) and row.text_sha256 == NO_TEXT and row.tool_call_open is False


def _unknown(row: Stored) -> str:
    native = row.native_finish_reason
    if row.reason != "unknown":
        return "reason_missing"
    if row.error_type:
        return "call_failed"
    if not native:
        return "reason_missing"
    if native == "not_judged":
        return "not_judged"
    return "reason_inconclusive" if normalise(native) in NATIVE_REASONS else "reason_unrecognised"
