"""Logfire. A stream is a span for the request, and later a log beside it for the reply."""

from __future__ import annotations

from ..contract.facts import Facts
from .dialect import ORDINARY, Dialect, Traits
from .view import SpanView

SPAN_TYPE, LOG = "logfire.span_type", "log"

_REQUEST, _REPLY = Traits(part="request"), Traits(part="reply")


def traits(span: SpanView, facts: Facts) -> Traits:
    if span.attributes.get(SPAN_TYPE) == LOG:
        return _REPLY
    has_reply = facts.reasons or facts.response_id or facts.content or facts.output_tokens or span.failed
    return ORDINARY if has_reply else _REQUEST


DIALECT = Dialect(
    name="logfire",
    scopes=("logfire.",),
    signs=(("request_data", None),),
    ignored_values={SPAN_TYPE: "pending_span"},  # a copy of a span that has only started
    traits=traits,
)
