"""A model call, and the evidence that a span is another view of it."""

from __future__ import annotations

import re
from functools import lru_cache

import msgspec

from ..contract.facts import Facts
from ..contract.record import Record
from ..dialects import SpanView

LATE = 1_000_000_000
"""Nanoseconds by which a span may start after its call has ended."""

_VERSION = re.compile(r"[-@]\d{4}-?\d\d-?\d\d$|:latest$")
_SERVICES = {
    "openai": re.compile("openai|azure"),
    "anthropic": re.compile("anthropic"),
    "google": re.compile("gcp|google|gemini|vertex"),
    "aws": re.compile("aws|bedrock|amazon"),
    "ollama": re.compile("ollama"),
}


class Call(msgspec.Struct, eq=False, gc=False):
    """The span that gives, or will give, the record is described by the first nine fields."""

    trace_id: int
    span_id: int
    parent_id: int
    scope: str
    name: str
    service: str | None
    start: int
    end: int
    facts: Facts
    record: Record | None = None
    others: tuple[tuple[int, str, str], ...] = ()
    """The id, scope and name of each other span of this call."""
    captured: bool = False
    """It was seen on the wire, so it is a call for certain and no span can add to it."""
    until: int = 0
    """While it waits for another span: the span whose end is the latest that one can come."""
    deadline: float = 0
    not_before: int = 0
    """The start of the tool that made this call. A span that started earlier is not this call."""
    unfollowed: bool = False
    """One of its spans was only the request, and the span with the reply has not come."""

    def has_span_of(self, scope: str, name: str | None = None) -> bool:
        """Tell whether a library has described this call already. Each does so once."""
        if self.scope == scope and name in (None, self.name):
            return True
        return any(other == scope and name in (None, named) for _, other, named in self.others)


def ids_differ(one: Facts, other: Facts) -> bool:
    """Tell whether the providers' own ids say that these are two replies."""
    if one.response_id is None or other.response_id is None or "rewrites" in (one.habit, other.habit):
        return False
    return one.response_id != other.response_id


def same_model(one: str | None, other: str | None) -> bool | None:
    """Compare model names, which libraries write with and without a vendor and a date. None is "cannot say"."""
    if one is None or other is None:
        return None
    if one == other:
        return True
    shorter, longer = sorted((_bare(one), _bare(other)), key=len)
    return shorter == longer or longer.endswith((f".{shorter}", f"/{shorter}"))


def agreement(call: Call, span: SpanView, facts: Facts) -> int | None:
    """Score how well a span fits a call that it overlaps in time. None is "it is another call"."""
    known = call.facts
    model = same_model(known.model, facts.model)
    if model is False or ids_differ(known, facts) or call.service != span.service:
        return None
    if len({_service(known.provider), _service(facts.provider)} - {None}) > 1:
        return None
    score, disputed = 0, False
    for ours, theirs in (
        (known.max_tokens, facts.max_tokens),
        (known.output_tokens, facts.output_tokens),
        (known.prompt_tokens, facts.prompt_tokens),
    ):
        if ours and theirs:
            score += 1 if ours == theirs else -2
            disputed |= ours != theirs
    same_fate = (known.error_type is None) == (facts.error_type is None)
    if not call.captured:
        estimated = not {"rewrites", "starts_late"}.isdisjoint((known.habit, facts.habit))
        same_output = known.output_tokens is not None and known.output_tokens == facts.output_tokens
        same_parent = call.parent_id == span.parent_id != 0
        if disputed and not estimated and not (same_output and known.max_tokens == facts.max_tokens):
            return None
        if not model and not same_output and not (same_parent and same_fate and score > 0):
            return None
    if call.record is None:  # it is still being read, or waits
        return score - any(facts.reasons)
    return score + same_fate


@lru_cache(maxsize=256)
def _service(provider: str | None) -> str | None:
    """Only providers with an API of their own are told apart: the rest are reached through OpenAI's SDK too."""
    return next((name for name, spelling in _SERVICES.items() if spelling.match((provider or "").lower())), None)


@lru_cache(maxsize=256)
def _bare(model: str) -> str:
    return _VERSION.sub("", model.lower())
