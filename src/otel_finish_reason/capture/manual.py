"""Record a call by hand, for any client."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from time import time_ns

from opentelemetry import context, trace

from ..calls.call import Observation
from ..contract.derive import judge
from ..contract.facts import Facts, as_name, count
from ..dialects import Traits
from ..tracing import scope as scopes
from ..tracing import sdk
from ..tracing.faults import report
from ..tracing.finalizers import collecting
from ..tracing.guard import TruncatedReply
from ..tracing.own_spans import OWN_SCOPE, OWN_SPAN, ids_of
from ..tracing.processor import FinishReasonProcessor
from ..tracing.registration import current_target, processor_on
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
        outer = scopes.current_scope()
        if outer is not None and (cut := scopes.earlier_cut(outer)) is not None:
            raise TruncatedReply(cut)
        # Under a guard, a scope of its own makes a cut leave this block, before anything acts on the reply.
        if slot is not None or run_id is not None or (outer is not None and outer.on_cut != "record"):
            stack.enter_context(scopes.scope(run_id=run_id, slot=slot))
        try:
            block = _Block(tracer_provider or _default_provider())
            stack.push(lambda _kind, raised, _traceback: block.end(handle, raised))
        except Exception as error:
            report("starting a generation's span", error)
        yield handle


class _Block:
    """Its facts go straight to the processor, so that sampling cannot lose its record."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._recorder = (processor_on(provider) or _bare_processor()).recorder
        self._tracer = provider.get_tracer(OWN_SCOPE)
        self._resource = getattr(sdk.unwrapped(provider), "resource", None)
        self._outside = context.get_current()
        self._parent = trace.get_current_span(self._outside).get_span_context()
        self._start = time_ns()
        self._span = self._tracer.start_span(OWN_SPAN, self._outside, start_time=self._start)
        self._ids = self._ids_of(self._span)
        self._recorder.calls.blocks.add(self._ids[1])
        self._token = context.attach(trace.set_span_in_context(self._span))

    def end(self, handle: Generation, raised: BaseException | None) -> None:
        # A generator that holds the block may be closed by the collector, where no span may start or end.
        in_finalizer = isinstance(raised, GeneratorExit) or collecting()
        if not collecting():
            context.detach(self._token)
        try:
            *earlier, last = handle.calls(raised)
            start = self._start
            for call in earlier:
                span: trace.Span = trace.INVALID_SPAN
                if not in_finalizer:
                    span = self._tracer.start_span(OWN_SPAN, self._outside, start_time=start)
                self._record(call, span, self._ids_of(span), start)
                span.end(start := call.end)
            if isinstance(raised, Exception):
                self._span.set_status(trace.StatusCode.ERROR, type(raised).__name__)
            self._record(last, self._span, self._ids, self._start)
        except Exception as error:
            report("recording a generation", error)
        finally:
            self._recorder.calls.blocks.discard(self._ids[1])
            if in_finalizer:
                self._recorder.put_off(partial(self._span.end, time_ns()))
            else:
                self._span.end()

    def _ids_of(self, span: trace.Span) -> tuple[int, int]:
        return ids_of(span, self._parent.trace_id, self._parent.span_id)

    def _record(self, call: HandedCall, span: trace.Span, ids: tuple[int, int], start: int) -> None:
        recorder, live = self._recorder, sdk.recording(span)
        attributes = sdk.attributes_of(live) if live else {}
        ancestors = recorder.calls.spans.upwards_from(self._parent.span_id)
        service, policy = recorder.settings.labeller.service(self._resource), recorder.settings.policy
        scope = scopes.current_scope(self._outside)
        recorder.describe(call.facts, service, attributes, ancestors, scope)
        seen = Observation(
            "block",
            *ids,
            self._parent.span_id,
            OWN_SPAN,
            _LIBRARY,
            service.name,
            start,
            call.end,
            call.facts,
            _STATED if call.stated else _OBSERVED,
            judge(call.facts, policy),
            policy,
            scope,
            block_id=self._ids[1],
        )
        recorder.place(seen, live, attributes, ancestors)


def _default_provider() -> trace.TracerProvider:
    if (target := current_target()) is None:
        return trace.get_tracer_provider()
    target.refresh()
    return target.provider


@cache
def _bare_processor() -> FinishReasonProcessor:
    """Judges the span where the provider has no processor of ours, so that any exporter still sees the verdict."""
    processor = FinishReasonProcessor()
    scopes.processors.discard(processor)  # it sees no other call, so it cannot guard a scope
    return processor
