"""A record's fields as attributes: `generation.*` from us or the Collector, and the article's bare names."""

from __future__ import annotations

import re
from collections.abc import MutableMapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from ..contract.facts import Content, Facts, count, label
from ..contract.record import Record, moment
from ..contract.rules import MISSING_FINISH_REASON
from ..providers.reply import MOST_CHOICES
from ..providers.values import items
from .view import Attributes, SpanView

CONTRACT = "generation.contract"
SPAN_TYPE = "generation.span_type"
SPAN_ID = "generation.span_id"
"""Set only on a span of ours that carries the record of a `pending` span, which it names."""
JUDGED_BY = "generation.judged_by"
JOINED = "generation.joined"
"""The ids of earlier `pending` spans whose call this span's record covers."""

OK, VIOLATED = "ok", "violated"
PENDING = "pending"
"""The span said nothing of its call's ending, and ended while another span of the call was expected."""
DEFERRED = "deferred"
"""The span ended while its reply was still being read, and the reply gives the record."""
NOT_JUDGED = "not_judged"
"""The Collector saw a generation in a dialect that it cannot read."""

_DIGEST = re.compile("[0-9a-f]{64}")
_NOT_ON_SPANS = ("span_id", "trace_id", "ended_at", "text_head")
_KEYS = {name: f"generation.{name}" for name in Record.__struct_fields__ if name not in _NOT_ON_SPANS}
# The fields that differ from call to call. The rest repeat, and are written from a dict made once.
_VARYING = ("parent_run_id", "max_tokens", "output_tokens", "prompt_tokens", "reasoning_tokens")
_REPEATING = tuple(name for name in _KEYS if name not in (*_VARYING, "span_type", "text_sha256", "tool_args_sha256"))
_repeating_values = attrgetter(*_REPEATING)


@lru_cache(maxsize=512)
def _repeating(values: tuple[Any, ...], own: bool) -> dict[str, Any]:
    attributes = {_KEYS[name]: value for name, value in zip(_REPEATING, values, strict=True) if value not in (None, ())}
    attributes[CONTRACT] = VIOLATED if _KEYS["violations"] in attributes else OK
    return {SPAN_TYPE: "generation", **attributes} if own else attributes


def write(record: Record, target: dict[str, Any], own: bool, held: Content | None) -> None:
    """Put a verdict on a span. `own` is whether it gave the record; `held` is the content that it holds."""
    target |= _repeating(_repeating_values(record), own)
    target["generation.parent_run_id"] = record.parent_run_id
    if record.max_tokens is not None:
        target["generation.max_tokens"] = record.max_tokens
        target.setdefault("gen_ai.request.max_tokens", record.max_tokens)
    if record.output_tokens is not None:
        target["generation.output_tokens"] = record.output_tokens
    if record.prompt_tokens is not None:
        target["generation.prompt_tokens"] = record.prompt_tokens
    if record.reasoning_tokens is not None:
        target["generation.reasoning_tokens"] = record.reasoning_tokens
    if "gen_ai.response.finish_reasons" not in target and record.finish_reason != "unknown":
        target["gen_ai.response.finish_reasons"] = (record.finish_reason,)
    if held is not None:  # a short reply can be guessed from its digest
        if record.text_sha256 is not None and record.text_sha256 == held.text_sha256:
            target["generation.text_sha256"] = record.text_sha256
        if record.tool_args_sha256 is not None and record.tool_args_sha256 == held.tool_args_sha256:
            target["generation.tool_args_sha256"] = record.tool_args_sha256


def write_unsettled(state: str, run_id: str | None, slot: str, target: MutableMapping[str, Any]) -> None:
    """Mark a span that ends before its call has a verdict."""
    target[CONTRACT] = state
    target["generation.model_slot"] = slot
    if run_id is not None:
        target["generation.parent_run_id"] = run_id


def read_record(span: SpanView) -> Record | None:
    """Return the record that our processor put on a span, or None where it has been damaged since."""
    get = span.attributes.get
    values = {name: value for name, key in _KEYS.items() if (value := get(key)) is not None}
    for name in ("max_tokens", "output_tokens", "prompt_tokens", "tool_call_open", "text_sha256"):
        values.setdefault(name, None)
    values |= {
        "span_id": get(SPAN_ID) or f"{span.span_id:016x}",
        "trace_id": f"{span.trace_id:032x}",
        "ended_at": moment(span.end),
    }
    try:
        return msgspec.convert(values, Record, strict=False)
    except (msgspec.ValidationError, ValueError):
        return None


def read_fields(attributes: Attributes, prefix: str) -> Facts:
    """Read a record's fields as facts, from which the verdict is derived afresh."""

    def get(name: str) -> Any:
        return attributes.get(prefix + name)

    def digest(name: str) -> str | None:
        return value if isinstance(value := get(name), str) and _DIGEST.fullmatch(value) else None

    reason, choices, is_open = get("finish_reason"), count(get("choices")), get("tool_call_open")
    unreported = MISSING_FINISH_REASON in items(get("violations")) or (reason == "unknown" and get("error_type"))
    is_open = is_open if isinstance(is_open, bool) else None
    return Facts(
        reasons=() if unreported or reason is None else [reason] * min(choices or 1, MOST_CHOICES),
        native=label(get("native_finish_reason")),
        max_tokens=count(get("max_tokens")),
        output_tokens=count(get("output_tokens")),
        prompt_tokens=count(get("prompt_tokens")),
        reasoning_tokens=count(get("reasoning_tokens")),
        choices=choices,
        response_id=label(attributes.get("gen_ai.response.id")),
        content=Content(digest("text_sha256"), digest("tool_args_sha256"), None, is_open or None, is_open, is_open),
        error_type=label(get("error_type")),
        several_passes=get("cap_reached") is False,
        run_id=label(get("parent_run_id")),
        slot=label(get("model_slot")),
    )
