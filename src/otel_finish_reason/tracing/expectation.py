"""Decide whether a span that says nothing of its call's ending should wait for another."""

from __future__ import annotations

from ..calls.call import same_model
from ..contract.facts import REQUEST_ONLY, Facts, label
from ..dialects import SpanView, is_generation, is_tool
from . import sdk
from .recorder import STREAM_WAIT, WAIT

_MOST_SIBLINGS = 256


def expectation(hooks: sdk.SpanHooks, span: SpanView, facts: Facts) -> tuple[int, float] | None:
    """Return the span whose end bounds the wait, and the most seconds; None where no other span is expected."""
    if facts.habit in REQUEST_ONLY:
        return span.parent_id, STREAM_WAIT
    above = set()
    for ancestor in hooks.ancestors(span.parent_id):
        view = sdk.view_of(ancestor, sdk.attributes_of(ancestor))
        above.add(view.span_id)
        verdict = is_generation(view.name, view.scope, view.attributes)
        if verdict or (verdict is None and view.scope != span.scope):
            return view.span_id, WAIT
        if not verdict and is_tool(view.name, view.attributes):
            break
    for other in hooks.newest(_MOST_SIBLINGS):
        context, parent = other.get_span_context(), other.parent
        if context.span_id in above or (context.trace_id != span.trace_id and parent and span.parent_id):
            continue
        view = sdk.view_of(other, sdk.attributes_of(other))
        is_child = view.parent_id == span.span_id
        if (view.scope == span.scope and not is_child) or view.start > span.end:
            continue
        model = label(view.attributes.get("gen_ai.request.model"))
        if False not in (is_generation(view.name, view.scope, view.attributes), same_model(model, facts.model)):
            return span.parent_id, WAIT
    return None
