"""From facts to the record."""

from __future__ import annotations

import re

from .facts import HEAD_BYTES, Content, Facts, count, utf8
from .policy import Policy
from .reasons import Reason
from .record import Record, moment
from .rules import MISSING_FINISH_REASON, at_cap, contradictions, gaps, is_truncated

# OpenAI's `parse()` raises these in place of returning the reply.
_ENDINGS_RAISED = {"LengthFinishReasonError": "length", "ContentFilterFinishReasonError": "content_filter"}
_ERROR_NAME = re.compile(r"[\w.<>-]{1,128}", re.ASCII)
_NO_CONTENT = Content()


def derive(facts: Facts, policy: Policy, trace_id: int, span_id: int, end_time: int, service: str | None) -> Record:
    """Return the record of the call that `facts` describes, with its violations."""
    natives, error = facts.reasons, facts.error_type
    choices = facts.choices or len(natives)
    if choices < 2 and natives and type(native := natives[0]) is str and native in policy.reasons.known:
        reason = policy.reasons.known[native]
        if facts.api or len(natives) > 1 or len(native) > 64 or not native.isidentifier():
            reason, native = policy.reasons.gravest(natives, facts.api)
    else:
        reason, native = policy.reasons.gravest([*natives, None] if len(natives) < choices else natives, facts.api)
    if error is not None:
        if raised := _ENDINGS_RAISED.get(error.rpartition(".")[2]):
            reason, native = policy.reasons.read(raised)
        # A call that had shown how it ended has not failed, whatever went wrong afterwards.
        error = None if reason != "unknown" else error if _ERROR_NAME.fullmatch(error) else "_OTHER"
    if facts.native is not None:
        native = policy.reasons.read(facts.native)[1]

    content = facts.content or _NO_CONTENT
    if reason == "stop" and content.has_tool_call:
        reason = "tool_calls"

    cap, output, prompt = facts.max_tokens or None, facts.output_tokens, facts.prompt_tokens
    reasoning = facts.reasoning_tokens or None
    if reasoning:
        output = _with_reasoning(output, prompt, reasoning, facts.total_tokens)
    if output == 0 and not prompt:
        output = prompt = None
    elif prompt == 0 and output is None:
        prompt = None
    capped = at_cap(cap, output, choices, None)
    cap_reached = None
    if capped and facts.several_passes:
        capped = cap_reached = False

    truncated = is_truncated(reason, capped)
    tool_call_open = _tool_call_open(content, reason, truncated)
    violations = contradictions(reason, capped, tool_call_open)
    if native is None and error is None:
        violations = (MISSING_FINISH_REASON, *violations)
    if policy.require:
        violations += tuple(gap for gap in gaps(reason, cap, output) if gap in policy.require)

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


def _tool_call_open(content: Content, reason: Reason, truncated: bool) -> bool | None:
    if content.unfinished:
        return True
    if truncated:
        if content.ends_in_tool_call is None and reason == "tool_calls":
            return True
        return content.ends_in_tool_call
    if reason in ("stop", "tool_calls") or content.ends_in_tool_call is False:
        return False
    return None
