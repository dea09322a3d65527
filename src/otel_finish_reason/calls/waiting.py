"""The one policy on whether a record is kept back for a further observation of its call, and for how long."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import monotonic

from ..contract.facts import as_name
from ..dialects import SpanView, is_generation, is_tool, semconv
from .call import Observation, Wait
from .evidence import must_be_kept, same_model
from .offline import SpanSummary

WAIT = 5.0
"""Seconds that a record waits for another observation of its call."""

STREAM_WAIT = 120.0
"""The same, where that comes only when a stream has been read or a `generation()` block has ended."""

OpenSpans = Callable[[int], Iterable[SpanView]]
"""Given the id of an observation's parent, gives spans that are still open."""


def wait_for(seen: Observation, *, in_open_block: bool, above: OpenSpans, beside: OpenSpans) -> Wait | None:
    """Return how long an observation may wait. The spans `above` it come nearest first."""
    if in_open_block and seen.kind != "block" and seen.verdict.error_type is None:
        # What the user hands to the block wins.
        return Wait(seen.block_id, monotonic() + STREAM_WAIT, only_if_silent=False)
    if not seen.is_silent:
        # A reply in flight may be this call. A cut is not left with it for long, since it may never be read.
        return Wait(0, monotonic() + WAIT) if seen.kind != "reply" and must_be_kept(seen) else None
    if seen.kind != "span":
        return None
    if seen.traits.part == "request":
        return Wait(seen.parent_id, monotonic() + STREAM_WAIT)
    if enclosing := _enclosing_generation(seen, above(seen.parent_id)):
        return Wait(enclosing, monotonic() + WAIT)
    has_twin = any(_may_be_same_call(seen, span) for span in beside(seen.parent_id))
    return Wait(seen.parent_id, monotonic() + WAIT) if has_twin else None


def wait_in_exporter(summary: SpanSummary, is_local_root: bool) -> Wait | None:
    """An exporter cannot see whether a sibling or a parent will say more, so any span that has a parent waits."""
    if summary.pending:  # the processor will send the verdict, so outlast its wait
        return Wait(summary.parent_id, monotonic() + 2 * STREAM_WAIT, only_if_silent=False)
    if summary.traits and summary.traits.part == "request":
        return Wait(summary.parent_id, monotonic() + STREAM_WAIT)
    return None if is_local_root else Wait(summary.parent_id, monotonic() + WAIT)


def _enclosing_generation(seen: Observation, above: Iterable[SpanView]) -> int | None:
    for span in above:
        answer = is_generation(span.name, span.scope, span.attributes)
        if answer or (answer is None and span.scope != seen.library):
            return span.span_id
        if not answer and is_tool(span.name, span.attributes):
            break
    return None


def _may_be_same_call(seen: Observation, span: SpanView) -> bool:
    if span.parent_id and seen.parent_id and span.trace_id != seen.trace_id:
        return False
    if span.start > seen.end or (span.scope == seen.library and span.parent_id != seen.span_id):
        return False
    if same_model(as_name(span.attributes.get(semconv.REQUEST_MODEL)), seen.facts.model) is False:
        return False
    return is_generation(span.name, span.scope, span.attributes) is not False
