"""From facts to the record."""

from __future__ import annotations

import re
from functools import lru_cache

from .facts import HEAD_BYTES, Content, Facts, count, utf8
from .policy import Policy
from .reasons import Reason, ReasonTable
from .record import Record, moment
from .rules import MISSING_FINISH_REASON, at_cap, contradictions, gaps, is_truncated

# OpenAI's `parse()` raises these in place of returning the reply.
_ENDINGS_RAISED = {"LengthFinishReasonError": "length", "ContentFilterFinishReasonError": "content_filter"}
_ERROR_NAME = re.compile(r"[\w.<>-]{1,128}", re.ASCII)
_NO_CONTENT = Content()


def derive(facts: Facts, policy: Policy, trace_id: int, span_id: int, end_time: int, service: str | None) -> Record:
    """Return the record of the call that `facts` describes, with its violations."""
    natives, content = facts.reasons, facts.content or _NO_CONTENT
    choices = facts.choices or len(natives)
    cap, output, prompt = facts.max_tokens or None, facts.output_tokens, facts.prompt_tokens
    if reasoning := facts.reasoning_tokens or None:
        output = _with_reasoning(output, prompt, reasoning, facts.total_tokens)
    if not prompt and not output:
        output = prompt = None
    capped, cap_reached = at_cap(cap, output, choices, None), None
    if capped and facts.several_passes:
        capped = cap_reached = False

    # A service meets few distinct endings, so the verdict on each is remembered.
    plain = len(natives) == 1 and type(natives[0]) is str and len(natives[0]) <= 64 and facts.error_type is None
    reason, native, error, truncated, tool_call_open, violations = (_remembered if plain else _verdict)(
        policy.reasons,
        (*natives, None) if len(natives) < choices else tuple(natives),
        facts.api,
        facts.native,
        facts.error_type,
        capped,
        content.has_tool_call,
        content.ends_in_tool_call,
        content.unfinished,
    )
    if policy.require and (unmet := [gap for gap in gaps(reason, cap, output) if gap in policy.require]):
        violations = (*violations, *unmet)

    trace = trace_id.to_bytes(16, "big").hex()
    record = Record(
        "generation",
        span_id.to_bytes(8, "big").hex(),
        facts.run_id or trace,
        facts.slot or policy.slot_of(facts.model),
        reason,
        cap,
        output,
        prompt,
        truncated,
        tool_call_open,
        content.text_sha256,
        moment(end_time),
        1,
        trace,
        service,
        facts.source,
        native,
        cap_reached,
        reasoning,
        choices if choices > 1 else None,
        content.tool_args_sha256,
        error,
        violations,
        text_head(content) if policy.keep_text else None,
    )
    if not policy.token_counts:
        withhold_counts(record)
    return record


def withhold_counts(record: Record) -> None:
    """Take every count out of a record, and keep the verdict that they gave."""
    if at_cap(record.max_tokens, record.output_tokens, record.choices, record.cap_reached):
        record.cap_reached = True
    record.max_tokens = record.output_tokens = record.prompt_tokens = record.reasoning_tokens = None


def text_head(content: Content) -> str | None:
    """Return the start of a reply, cut on a character boundary."""
    return utf8(content.head)[:HEAD_BYTES].decode(errors="ignore") if content.head else None


def _with_reasoning(output: int | None, prompt: int | None, reasoning: int, total: int | None) -> int | None:
    """Count reasoning once. It is added only where the numbers prove that it was counted apart."""
    if output is None:
        return None
    if reasoning > output or (prompt is not None and total == prompt + output + reasoning):
        return count(output + reasoning)
    return output


def _verdict(
    table: ReasonTable,
    natives: tuple[object, ...],
    api: str | None,
    stated_native: str | None,
    error: str | None,
    capped: bool,
    has_tool_call: bool | None,
    ends_in_tool_call: bool | None,
    unfinished: bool | None,
) -> tuple[Reason, str | None, str | None, bool, bool | None, tuple[str, ...]]:
    """Return the reason, its native value, the error type, `truncated`, `tool_call_open` and the violations."""
    reason, native = table.gravest(natives, api)
    if error is not None:
        if raised := _ENDINGS_RAISED.get(error.rpartition(".")[2]):
            reason, native = table.read(raised)
        # A call that had shown how it ended has not failed, whatever went wrong afterwards.
        error = None if reason != "unknown" else error if _ERROR_NAME.fullmatch(error) else "_OTHER"
    if stated_native is not None:
        native = table.read(stated_native)[1]
    if reason == "stop" and has_tool_call:
        reason = "tool_calls"

    truncated = is_truncated(reason, capped)
    is_open: bool | None
    if unfinished:
        is_open = True
    elif truncated:
        is_open = True if ends_in_tool_call is None and reason == "tool_calls" else ends_in_tool_call
    else:
        is_open = False if reason in ("stop", "tool_calls") or ends_in_tool_call is False else None

    violations = contradictions(reason, capped, is_open)
    if native is None and error is None:
        violations = (MISSING_FINISH_REASON, *violations)
    return reason, native, error, truncated, is_open, violations


_remembered = lru_cache(maxsize=512)(_verdict)
