"""Decide whether a span that says nothing of its call's ending should wait for another."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import Any

from ..calls.call import Observation, Wait
from ..calls.evidence import same_model
from ..contract.facts import as_name
from ..dialects import is_generation, is_tool, semconv
from . import sdk
from .open_spans import OpenSpans

WAIT = 5.0
"""Seconds that a record waits for another span of its call."""

STREAM_WAIT = 120.0
"""The same, where that span comes only when a stream has been read or a `generation()` block has ended."""

_MOST_SIBLINGS = 64


def expected_wait(seen: Observation, ancestors: Sequence[Any], open_spans: OpenSpans) -> Wait | None:
    """Return how long to wait for a span that may say more. None: no such span is expected."""
    if seen.traits.part == "request":
        return Wait(seen.parent_id, monotonic() + STREAM_WAIT)
    if enclosing := _enclosing_generation(seen, ancestors):
        return Wait(enclosing, monotonic() + WAIT)
    others = (span for span in open_spans.newest(_MOST_SIBLINGS) if span not in ancestors)
    if any(_may_be_same_call(seen, span) for span in others):
        return Wait(seen.parent_id, monotonic() + WAIT)
    return None


def _enclosing_generation(seen: Observation, ancestors: Sequence[Any]) -> int | None:
    for ancestor in ancestors:
        view = sdk.view_of(ancestor, sdk.attributes_of(ancestor))
        answer = is_generation(view.name, view.scope, view.attributes)
        if answer or (answer is None and view.scope != seen.library):
            return view.span_id
        if not answer and is_tool(view.name, view.attributes):
            break
    return None


def _may_be_same_call(seen: Observation, span: Any) -> bool:
    if span.parent and seen.parent_id and span.get_span_context().trace_id != seen.trace_id:
        return False
    view = sdk.view_of(span, sdk.attributes_of(span))
    if view.start > seen.end or (view.scope == seen.library and view.parent_id != seen.span_id):
        return False
    if same_model(as_name(view.attributes.get(semconv.REQUEST_MODEL)), seen.facts.model) is False:
        return False
    return is_generation(view.name, view.scope, view.attributes) is not False
