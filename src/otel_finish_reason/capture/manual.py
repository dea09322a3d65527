"""Record a call by hand, for any client."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from time import time_ns

from opentelemetry import context, trace

from ..contract.facts import Facts, count, label
from ..dialects import SpanView
from ..tracing import sdk
from ..tracing.faults import report
from ..tracing.processor import FinishReasonProcessor
from ..tracing.scope import Scope, current_scope, scope
from .exchange import own_ids
from .handle import Generation
from .instrument import current_target, processor_on

_BY_HAND = f"{sdk.OWN_SCOPE}.generation"


@contextmanager
def generation(
    *,
    slot: str | None = None,
    max_tokens: int | None = None,
    run_id: object = None,
    model: str | None = None,
    choices: int | None = None,
    tracer_provider: trace.TracerProvider | None = None,
) -> Iterator[Generation]:
    """Make a span for the model call inside the block, and write its record when the block ends.

    `max_tokens` and `choices` are what the request asks for; `model` serves only to pick a slot. The span goes to
    `tracer_provider`, else to the provider given to `instrument`, else to the global one.
    """
    handle = Generation(Facts(max_tokens=count(max_tokens), model=label(model), choices=count(choices)))
    with ExitStack() as stack:
        if slot is not None or run_id is not None:
            stack.enter_context(scope(run_id=run_id, slot=slot))
        try:
            first = _OwnSpan(tracer_provider or _default_provider(), context.get_current(), time_ns())
            stack.push(lambda _kind, raised, _traceback: _finish(handle, first, raised))
            stack.callback(context.detach, context.attach(trace.set_span_in_context(first.span)))
        except Exception as error:
            report("starting a generation's span", error)
        yield handle


def _finish(handle: Generation, span: _OwnSpan, raised: BaseException | None) -> None:
    try:
        *earlier, last = handle.calls(raised)
        for facts, end in earlier:
            span.end(facts, end)
            span = _OwnSpan(span.provider, span.context, end)
        if isinstance(raised, Exception):
            span.span.set_status(trace.StatusCode.ERROR, type(raised).__name__)
        span.end(*last)
    except Exception as error:
        report("recording a generation", error)


class _OwnSpan:
    """A span whose facts go straight to the processor, so that sampling cannot lose its record."""

    def __init__(self, provider: trace.TracerProvider, parent: context.Context, start: int) -> None:
        self.provider, self.context, self._start = provider, parent, start
        self.span = provider.get_tracer(sdk.OWN_SCOPE).start_span(sdk.OWN_SPAN, parent, start_time=start)
        above = trace.get_current_span(parent).get_span_context()
        self._ids = (*own_ids(self.span, above.trace_id, above.span_id), above.span_id)
        self._judge = (processor_on(provider) or _bare_processor()).judge
        self._judge.by_hand.add(self._ids[1])

    def end(self, facts: Facts, end: int) -> None:
        facts.run_id, facts.slot = current_scope(self.context) or Scope()
        service = sdk.service_of(sdk.resource_of(self.provider))
        live = sdk.recording(self.span)
        attributes = sdk.attributes_of(live) if live else {}
        view = SpanView(*self._ids, sdk.OWN_SPAN, _BY_HAND, service, self._start, end, False, attributes)
        try:
            self._judge.generation(live, view, facts, None)
        finally:
            self._judge.by_hand.discard(view.span_id)
            self.span.end(end)


def _default_provider() -> trace.TracerProvider:
    if (target := current_target()) is None:
        return trace.get_tracer_provider()
    target.follow_global()
    return target.provider


@cache
def _bare_processor() -> FinishReasonProcessor:
    """Judges the span where the provider has no processor of ours, so that any exporter still sees the verdict."""
    return FinishReasonProcessor()
