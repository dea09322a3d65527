"""Record a call by hand, for any client."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from time import time_ns

from opentelemetry import context, trace

from ..contract.facts import Facts, as_name, count
from ..dialects import SpanView, Traits
from ..otel import sdk
from ..otel.own_spans import OWN_SCOPE, OWN_SPAN, ids_of
from ..recording.entries import current_entry
from ..recording.guard import TruncatedReply
from ..recording.recorder import Recorder
from ..recording.scope import scope
from ..runtime.faults import report
from ..runtime.worker import Run, worker
from . import registration
from .handle import Generation, HandedCall

_LIBRARY = f"{OWN_SCOPE}.generation"
# The model's name serves only to pick a slot, so it may be any name.
_OBSERVED, _STATED = Traits(rewrites_model=True), Traits(rewrites_model=True, stated=True)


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
    handle = Generation(Facts(max_tokens=count(max_tokens), model=as_name(model), choices=count(choices)))
    with ExitStack() as stack:
        outer = current_entry()
        if outer is not None and (cut := outer.earlier_cut) is not None:
            raise TruncatedReply(cut)
        # Under a guard, a scope of its own makes a cut leave this block, before anything acts on the reply.
        if slot is not None or run_id is not None or (outer is not None and outer.guards):
            stack.enter_context(scope(run_id=run_id, slot=slot))
        try:
            block = _Block(tracer_provider or _default_provider())
            stack.push(lambda _kind, raised, _traceback: block.end(handle, raised))
        except Exception as error:
            report("starting a generation's span", error)
        yield handle


class _Block:
    """Its facts go straight to the recorder, so that sampling cannot lose its record."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        processor = registration.processor_on(provider)
        self._recorder = processor.recorder if processor else _bare_recorder()
        self._tracer = provider.get_tracer(OWN_SCOPE)
        self._resource = getattr(sdk.unwrapped(provider), "resource", None)
        self._outside, self._scope = context.get_current(), current_entry()
        self._parent = trace.get_current_span(self._outside).get_span_context()
        self._start = time_ns()
        self._span = self._tracer.start_span(OWN_SPAN, self._outside, start_time=self._start)
        self._ids = ids_of(self._span, self._parent.trace_id, self._parent.span_id)
        self._recorder.calls.blocks.add(self._ids[1])
        self._inside = trace.set_span_in_context(self._span)
        self._token = context.attach(self._inside)

    def end(self, handle: Generation, raised: BaseException | None) -> None:
        # A generator that holds the block may be closed by a finalizer, where no span may start or end.
        is_closing = isinstance(raised, GeneratorExit)
        run = worker.put_off if is_closing else worker.run_now
        if is_closing:
            sdk.revert_context(self._inside, self._outside)
        else:
            context.detach(self._token)
        try:
            *earlier, last = handle.calls(raised)
            start = self._start
            for call in earlier:
                span: trace.Span = trace.INVALID_SPAN
                if not is_closing:
                    span = self._tracer.start_span(OWN_SPAN, self._outside, start_time=start)
                self._record(call, span, start, run)
                span.end(start := call.end)
            if isinstance(raised, Exception):
                self._span.set_status(trace.StatusCode.ERROR, type(raised).__name__)
            self._record(last, self._span, self._start, run)
        except Exception as error:
            report("recording a generation", error)
        finally:
            self._recorder.calls.blocks.discard(self._ids[1])
            if is_closing:
                worker.put_off(partial(self._span.end, time_ns()))
            else:
                self._span.end()

    def _record(self, call: HandedCall, span: trace.Span, start: int, run: Run) -> None:
        parent, live = self._parent, sdk.recording(span)
        trace_id, span_id = self._ids if span is self._span else ids_of(span, parent.trace_id, parent.span_id)
        view = SpanView(
            trace_id=trace_id,
            span_id=span_id,
            parent_id=parent.span_id,
            name=OWN_SPAN,
            scope=_LIBRARY,
            service=None,
            start=start,
            end=call.end,
            failed=False,
            attributes=sdk.attributes_of(live) if live else {},
        )
        self._recorder.observe(
            "block",
            view,
            call.facts,
            _STATED if call.stated else _OBSERVED,
            resource=self._resource,
            scope=self._scope,
            span=live,
            block_id=self._ids[1],
            run=run,
        )


def _default_provider() -> trace.TracerProvider:
    if (target := registration.target) is None:
        return trace.get_tracer_provider()
    target.refresh()
    return target.provider


@cache
def _bare_recorder() -> Recorder:
    """Judges the span where the provider has no processor of ours, so that any exporter still sees the verdict."""
    return Recorder({})
