"""What ended a call, and the next move for each cause."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from .file_record import FileRecord
from .file_rules import is_capped, is_cut, is_expected
from .reasons import GRAVITY, NATIVE_REASONS, NATURAL, normalise
from .rules import CAP_WITHOUT_LENGTH, GAPS, MISSING_FINISH_REASON, OPEN_TOOL_CALL_WITHOUT_LENGTH


class Advice(NamedTuple):
    finding: str
    move: str


_NOT_KEPT = {
    "not_kept_by_langfuse": Advice(
        "unknown: Langfuse has no field for the reason",
        "Only a count at the cap shows a cut here. Call instrument() in the service to record the reason.",
    ),
    "not_kept_by_langsmith": Advice(
        "unknown: LangSmith has the reason only in a run's outputs, and these lack it",
        "Export the outputs too, and trace the provider's whole reply rather than its text.",
    ),
    "not_kept_by_bedrock": Advice(
        "unknown: Bedrock's log has the reason only in the reply's body, and these lack it",
        "Turn on the logging of text. A body over 100 KB is in S3, at the line's outputBodyS3Path.",
    ),
    "not_kept_by_litellm": Advice(
        "unknown: LiteLLM's log has the reason only in the response, and these lack it",
        "Set store_prompts_in_spend_logs, or send the standard logging payload to a file or a bucket.",
    ),
    "not_kept_by_claude_code": Advice(
        "unknown: Claude Code wrote the message down before it had ended",
        "Check the session's own transcript from a recent version, or the spans of its enhanced telemetry.",
    ),
}
"""Where a store has no reason for a call, the record has one of these keys as its native reason."""

ADVICE = {
    "broken_contract": Advice("broke the contract", "Repair the exporter before you touch a prompt."),
    "stored_twice": Advice("stored twice", "Let only one of audit= and JsonlSpanExporter write each call."),
    "belied_reason": Advice(
        "with a reason that hides a cut",
        "Treat these replies as cut, and fix the server or library that reports the reason.",
    ),
    "hidden_cap": Advice(
        "stopped on one longest length, as if cut by a cap that was not sent",
        "Treat these replies as cut, and lift the output limit of the gateway or the server.",
    ),
    "cut_at_cap": Advice("cut at the cap", "Shrink context first, then raise the cap."),
    "looping": Advice(
        "cut while repeating itself",
        "Change the prompt, the temperature or the repetition penalty; a higher cap only burns more tokens.",
    ),
    "spent_on_reasoning": Advice(
        "cut with the budget spent on reasoning", "Lower the reasoning effort, or raise the cap to leave room to reply."
    ),
    "cut_below_cap": Advice(
        "cut below the cap, by the context window or the model's own limit",
        "Shrink context; a higher cap will not help.",
    ),
    "cut_by_unknown_limit": Advice(
        "cut by a limit that the record does not show",
        "Shrink context or raise the cap, and record max_tokens and usage to tell which.",
    ),
    "filtered": Advice("blocked by a content filter", "Inspect the blocked text on the span."),
    "empty_reply": Advice(
        "ended with no text, tool call or other output",
        "Treat an empty reply as a failure and retry it; check the stop sequences and the last message sent.",
    ),
    "reply_without_ending": Advice(
        "unknown: the provider's own reply had no ending",
        "Treat these replies as incomplete, and look for a timeout or a dropped stream at the server or a proxy.",
    ),
    "reason_missing": Advice("with no usable reason", "Repair the exporter, then check again."),
    "reason_unrecognised": Advice(
        "unknown: the provider's value is not in the table",
        "Add the native_finish_reason to the table with reasons= or --map-reason.",
    ),
    "reason_inconclusive": Advice(
        "unknown: the provider's value proves neither an end nor a cut",
        "Look up the native_finish_reason in the provider's docs.",
    ),
    "not_judged": Advice(
        "unknown: the Collector could not judge the span",
        "Add FinishReasonProcessor to that service, or check its raw spans.",
    ),
    **_NOT_KEPT,
    "call_failed": Advice("unknown: the call failed", "Follow the error_type; the call ended before it gave a reason."),
    "recovered_fault": Advice(
        "recovered from a hidden cut, a dropped stream or another violation",
        "Nothing was lost, but each was paid for twice; look at the server or the proxy that sent them.",
    ),
    "cap_not_applied": Advice(
        "ended naturally with more output than the cap",
        "Do not count on this cap to bound cost: the server ignores it, leaves reasoning or tool calls out of it, "
        "or applies it to each of several passes.",
    ),
    "counts_missing": Advice(
        "with no count of output tokens, so a mislabelled cut would not show",
        'Record usage. On OpenAI streams, pass stream_options={"include_usage": True}.',
    ),
    "cap_missing": Advice("with no cap, though one is required", "Send max_tokens, or the API's own name for it."),
    "expected_cut": Advice("cut on purpose", "Nothing; the caller expected it."),
    "recovered": Advice(
        "made good by a later call", "Nothing; `budget` shows whether a higher cap would spare the call."
    ),
    "tool_calls": Advice("asked for tools", "Validate the tool JSON against its schema."),
    "stop": Advice("ended naturally", "Diff the prompt text and the tool schemas."),
}
"""Each cause, in the order in which to deal with them."""

Circumstance = Literal["small_prompt", "short_of_cap", "runaway", "cap_changed"] | None
"""What a cut's numbers add to its cause, where that changes the move. Only a whole slot shows the last two."""

CURED_BY_A_CAP = ("cut_at_cap", "spent_on_reasoning", "cut_by_unknown_limit")

_MOVES: dict[tuple[str, Circumstance], str] = {
    ("cut_at_cap", "small_prompt"): "Raise the cap, or ask for a shorter reply.",
    ("cut_below_cap", "small_prompt"): (
        "Ask for a shorter reply, or raise the server's or the model's own limit; a higher cap will not help."
    ),
    ("cut_by_unknown_limit", "small_prompt"): "Set a higher cap, and record max_tokens and usage to show the limit.",
    ("cut_by_unknown_limit", "short_of_cap"): (
        "The count is well short of the cap. Look for reasoning that it leaves out, then for a limit on the server."
    ),
    **{(cause, "cap_changed"): "The cap has changed since." for cause in CURED_BY_A_CAP},
    ("cut_at_cap", "runaway"): "Look for a loop, and change the prompt or the sampling.",
    ("spent_on_reasoning", "runaway"): "Lower the reasoning effort, or give reasoning a budget of its own.",
}

CUTS = frozenset({"cut_at_cap", "looping", "spent_on_reasoning", "cut_below_cap", "cut_by_unknown_limit"})
UNKNOWNS = frozenset({"reason_missing", *(cause for cause in ADVICE if ADVICE[cause].finding.startswith("unknown"))})
HEALTHY = frozenset({*NATURAL, "expected_cut", "recovered"})

NO_TEXT = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # SHA-256 of the empty string
LARGE_PROMPT = 2000
"""Tokens from which a prompt has context worth shrinking."""

_NAMES_THE_WINDOW = frozenset({"model_context_window_exceeded", "model_length", "reason_max_context"})
_USUAL_WINDOWS = (
    *(2**power for power in range(11, 22)),
    *(thousands * 1000 for thousands in (32, 64, 100, 128, 200, 256, 400, 1000, 2000)),
)
_WINDOW_EDGES = sorted(edge for size in _USUAL_WINDOWS for edge in (size - size // 100, size + size // 100 + 1))
_USUAL_OUTPUT_LIMITS = frozenset({*(2**power for power in range(11, 18)), 32_000, 64_000, 100_000, 128_000})
# Gemini stops a few tokens short of the cap, and OpenAI counts reasoning down to a multiple of 64.
SHORT_BY_TOKENS, SHORT_BY_PERCENT = 64, 2
_MARKERS = 8
"""Tokens by which a server's counts may miss the window that they fill."""


def causes_of(row: FileRecord, violations: Collection[str]) -> tuple[str, ...]:
    """Return every cause that one call has, once: those of its violations, of its ending and of its gaps."""
    if row.recovered:
        return ("recovered_fault", "recovered") if violations or row.dropped else ("recovered",)
    causes = [*sorted({_fault(code, row) for code in violations}), *endings(row)]
    # A call that never ended has no usage to report, and a stated `cap_reached` stands in for the counts.
    if row.output_tokens is None and row.cap_reached is None and not is_unknown(row.reason) and not row.expected:
        causes.append("counts_missing")
    return tuple(dict.fromkeys(causes))


def endings(row: FileRecord) -> tuple[str, ...]:
    """Return the causes of one call's end: two where it was cut and its reason is something else of note."""
    reason = row.reason
    if row.recovered:
        return ("recovered",)
    if is_expected(row):
        return ("expected_cut",)
    cut = (_cut(row),) if is_cut(row) else ()
    if reason in NATURAL or reason == "length":
        return cut or _natural(row)
    return (*cut, "filtered" if reason == "content_filter" else _unknown(row))


def circumstance_of(row: FileRecord) -> Circumstance:
    if not is_cut(row):
        return None
    if _is_short_of_cap(row) and not _met_another_limit(row):
        return "short_of_cap"
    return "small_prompt" if row.prompt_tokens is not None and row.prompt_tokens < LARGE_PROMPT else None


def stopped_at_cap(row: FileRecord) -> bool:
    """Tell whether a reply was cut at its cap, or as near to it as providers stop."""
    return is_capped(row) or (row.reason == "length" and _counts_compare(row) and not _is_short_of_cap(row))


def is_beyond_a_cap(row: FileRecord) -> bool:
    """Tell whether some other limit cut a reply, so that a higher cap would not have helped."""
    if not is_cut(row):
        return False
    return _met_another_limit(row) or (_is_short_of_cap(row) and _cut(row) != "spent_on_reasoning")


def advice_for(cause: str, circumstance: Circumstance) -> Advice:
    usual = ADVICE[cause]
    return Advice(usual.finding, _MOVES.get((cause, circumstance), usual.move))


def causes_to_act_on(causes: Mapping[str, int]) -> list[str]:
    """Return the causes that call for a move, first things first."""
    return [cause for cause in ADVICE if causes.get(cause) and cause not in HEALTHY]


def is_unknown(reason: str) -> bool:
    """Tell whether a stored reason leaves the ending unknown, as one that is absent or bad does too."""
    return reason == "unknown" or reason not in GRAVITY


def _fault(code: str, row: FileRecord) -> str:
    """Return the cause that a violation points to."""
    if code in (CAP_WITHOUT_LENGTH, OPEN_TOOL_CALL_WITHOUT_LENGTH):
        return "belied_reason"
    if code == GAPS["finish_reason"] or (code == MISSING_FINISH_REASON and _is_from_reply(row)):
        return _unknown(row)
    # A null is an honest gap in the call. Only a key that is absent is the exporter's fault.
    if code == GAPS["output_tokens"] and row.output_tokens is None:
        return "counts_missing"
    if code == GAPS["max_tokens"] and row.max_tokens in (None, 0):
        return "cap_missing"
    return "broken_contract"


def _is_from_reply(row: FileRecord) -> bool:
    return (row.source == "response" or row.dropped is True) and row.reason == "unknown"


def _natural(row: FileRecord) -> tuple[str, ...]:
    causes = ["belied_reason"] if row.tool_call_open else []
    if row.reason == "stop" and _shows_nothing(row):
        causes.append("empty_reply")
    if row.cap_reached is False:
        causes.append("cap_not_applied")
    return tuple(causes) or (row.reason,)


def _shows_nothing(row: FileRecord) -> bool:
    return row.text_sha256 == NO_TEXT and not (row.tool_call_open or row.tool_args_sha256 or row.other_output)


def _cut(row: FileRecord) -> str:
    if row.looping:
        return "looping"
    if _met_another_limit(row):
        return "cut_below_cap"
    if row.in_reasoning or (row.truncated and _mostly_reasoning(row)):
        return "spent_on_reasoning"
    return "cut_at_cap" if stopped_at_cap(row) else "cut_by_unknown_limit"


def _counts_compare(row: FileRecord) -> bool:
    return row.cap is not None and row.output is not None and row.cap_reached is None


def _is_short_of_cap(row: FileRecord) -> bool:
    """With several choices, one at the cap is enough to give `length`, so the cap is not multiplied here."""
    cap, output = row.cap or 0, row.output or 0
    return _counts_compare(row) and cap - output > max(SHORT_BY_TOKENS, cap * SHORT_BY_PERCENT // 100)


def _met_another_limit(row: FileRecord) -> bool:
    """Look for evidence of the context window, or of the model's own limit.

    A count short of the cap is not enough, since many counts leave out reasoning that the cap includes.
    """
    if is_capped(row):
        return False
    if row.native_finish_reason and normalise(row.native_finish_reason) in _NAMES_THE_WINDOW:
        return True
    if row.cap is None:
        return fills_window(row)
    return _is_short_of_cap(row) and is_usual_limit(row.prompt_tokens, row.output)


def fills_window(row: FileRecord) -> bool:
    """Tell whether the counts add up to a usual window. With no cap to fall short of, it takes a close match."""
    if not row.prompt_tokens or row.output is None or (row.choices or 1) > 1:
        return False
    total = row.prompt_tokens + row.output
    # A round output is more likely a default cap, such as 4,096 after a prompt of a few tokens.
    slack = 0 if is_round(row.output) else _MARKERS
    return any(abs(total - size) <= slack for size in _USUAL_WINDOWS)


def is_round(length: int) -> bool:
    """Tell whether a person might have chosen this length as a cap."""
    return length % 50 == 0 or length % 64 == 0


def is_usual_limit(prompt: int | None, output: int | None) -> bool:
    """Tell whether a reply's counts fill a usual context window to within 1%, or meet a usual limit on output."""
    # An odd number of edges lies below a total that is inside a window's range.
    return output in _USUAL_OUTPUT_LIMITS or bisect_right(_WINDOW_EDGES, (prompt or 0) + (output or 0)) % 2 == 1


def _mostly_reasoning(row: FileRecord) -> bool:
    if row.reasoning_tokens is not None:
        return row.reasoning_tokens * 2 >= (row.output or row.cap or 1)
    # Some providers do not count reasoning apart. A budget that left nothing to show went on nothing else.
    return row.output is not None and row.tool_call_open is False and _shows_nothing(row)


def _unknown(row: FileRecord) -> str:
    native = row.native_finish_reason
    if row.reason != "unknown":
        return "reason_missing"
    if row.dropped:
        return "reply_without_ending"
    if row.error_type:
        return "call_failed"
    if not native:
        return "reply_without_ending" if _is_from_reply(row) else "reason_missing"
    if native == "not_judged" or native in _NOT_KEPT:
        return native
    return "reason_inconclusive" if normalise(native) in NATIVE_REASONS else "reason_unrecognised"
