"""What the dialects share: replies as libraries record them, and the doubts that apply."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

from msgspec.structs import astuple

from ..contract.facts import Content, Facts, count, fill
from ..contract.reasons import NATIVE_REASONS, normalise
from ..providers.blocks import read_message
from ..providers.registry import adapter_for
from ..providers.reply import MOST_CHOICES
from ..providers.transcript import Transcript
from ..providers.values import fields
from .view import SpanView

STAND_INS = ("__REDACTED__", "FILTERED", "None", "[REDACTED]", "<redacted>", "redacted-by-litellm")
_STAND_IN_DIGESTS = frozenset(sha256(text.encode()).hexdigest() for text in STAND_INS)
_SCRUBBED = "[Scrubbed due to "


def read_messages(messages: Iterable[Any], facts: Facts) -> list[object]:
    """Set the content from one message for each choice. Return the reasons that the messages carry."""
    transcript = Transcript()
    reasons: list[object] = []
    for item in messages:
        message = fields(item)
        if message.get("role") != "tool" and len(reasons) < MOST_CHOICES:
            transcript.text_known &= message is item
            facts.several_passes |= read_message(message, transcript, len(reasons))
            reasons.append(message.get("finish_reason") or None)
    if reasons:
        facts.content = transcript.content()
    return reasons


def read_reply(reply: Any, facts: Facts) -> bool:
    """Prefer a provider's own reply, which a library kept in an attribute, to `facts`. Return whether it is one."""
    body = fields(reply)
    if (adapter := adapter_for(body)) is None:
        return False
    reading = adapter(Facts(choices=facts.choices, model=facts.model))
    reading.read(body)
    found = reading.finish()
    fill(found, facts)
    for name, value in zip(Facts.__struct_fields__, astuple(found), strict=True):
        setattr(facts, name, value)
    return True


def flattened(span: SpanView, prefix: str) -> list[dict[str, Any]]:
    """Group attributes named `PREFIX.N.KEY` by N. A clipped value is None."""
    groups = numbered(span.attributes, prefix)
    if span.value_limit == 0:
        return groups
    return [{key: None if span.is_clipped(value) else value for key, value in group.items()} for group in groups]


def numbered(values: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Group the values whose keys are `PREFIX.N.KEY` by N."""
    return [{key: values[name] for key, name in group} for group in _layout(tuple(values), prefix)]


@lru_cache(maxsize=128)
def _layout(names: tuple[str, ...], prefix: str) -> list[list[tuple[str, str]]]:
    groups: dict[int, list[tuple[str, str]]] = {}
    for name in names:
        if name.startswith(prefix):
            number, _, key = name[len(prefix) :].partition(".")
            if (index := count(number)) is not None:
                groups.setdefault(index, []).append((key, name))
    return [groups[index] for index in sorted(groups)]


def drop_stand_ins(content: Content) -> None:
    """Forget what a library wrote in place of the text or the arguments."""
    if content.text_sha256 in _STAND_IN_DIGESTS or (content.head and content.head.startswith(_SCRUBBED)):
        doubt_text(content)
        doubt_calls(content)
    if content.tool_args_sha256 in _STAND_IN_DIGESTS:
        content.tool_args_sha256 = content.head = None


def doubt_text(content: Content | None) -> None:
    """The library may have kept part of the text, or something else as text."""
    if content:
        content.text_sha256 = content.head = None


def doubt_calls(content: Content | None) -> None:
    """The library may have dropped a tool call, so seeing none proves nothing."""
    if content and not content.has_tool_call:
        content.has_tool_call = content.ends_in_tool_call = content.unfinished = None


def doubt_stop(facts: Facts) -> None:
    """The library may have written a natural end over something else."""
    readings = [NATIVE_REASONS.get(normalise(reason)) if isinstance(reason, str) else None for reason in facts.reasons]
    if "stop" in readings and "length" not in readings and "content_filter" not in readings:
        facts.native = str(facts.reasons[readings.index("stop")])
        facts.reasons = ["unknown"] * len(readings)


def doubt_counts(facts: Facts) -> None:
    """The counts are the library's estimates or placeholders."""
    facts.output_tokens = facts.prompt_tokens = facts.reasoning_tokens = facts.total_tokens = None


def add_cached(facts: Facts, *cached: object) -> None:
    """Count cached input once. It is added only where the numbers prove that it was counted apart."""
    extra = sum(count(value) or 0 for value in cached)
    prompt = facts.prompt_tokens
    if prompt is not None and (extra > prompt or facts.total_tokens == prompt + extra + (facts.output_tokens or 0)):
        facts.prompt_tokens, facts.cached_tokens = count(prompt + extra), extra
