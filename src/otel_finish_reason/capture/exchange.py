"""One request on the wire, from its sending to its record."""

from __future__ import annotations

import os
import threading
from time import time_ns
from weakref import WeakSet

from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider

from ..calls.call import Call
from ..providers.reply import Reply
from ..tracing import scope as scopes
from ..tracing import sdk
from ..tracing.faults import report
from ..tracing.processor import FinishReasonProcessor

ABANDONED = "abandoned"
UNREADABLE = "unreadable_reply"


class Target:
    """Where captured calls go: a processor, and the provider that it is on."""

    def __init__(self, processor: FinishReasonProcessor, provider: trace.TracerProvider | None) -> None:
        """Without a provider, use one of our own until the application sets the global one."""
        self.processor = processor
        self.open: WeakSet[Exchange] = WeakSet()
        self.awaits_global = provider is None
        self._lock = threading.Lock()
        self._use(provider or TracerProvider())
        processor.before_shutdown = self.abandon_all

    def follow_global(self) -> None:
        if self.awaits_global and hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
            with self._lock:
                if self.awaits_global:
                    self.awaits_global = False
                    sdk.remove_processor(self.provider, self.processor)
                    self._use(provider)

    def abandon_all(self) -> None:
        """Record the replies that are still being read."""
        for exchange in list(self.open):
            exchange.finish(ABANDONED)

    def _use(self, provider: trace.TracerProvider) -> None:
        if self.processor not in sdk.processors_of(provider):
            provider.add_span_processor(self.processor)  # type: ignore[attr-defined]
        self.provider = provider
        self.tracer = provider.get_tracer(sdk.OWN_SCOPE)
        self.service = sdk.service_of(sdk.resource_of(provider))


class Exchange:
    """Its span is made when the reply has been read, so it is never current and no span changes parent."""

    finished = True

    def __init__(self, target: Target, reply: Reply) -> None:
        target.follow_global()
        self.reply = reply
        self._target = target
        self._judge = target.processor.judge
        self._context = context.get_current()
        self._process = os.getpid()
        facts = reply.facts
        facts.source = "response"
        if scopes.in_use and (found := scopes.current_scope()):
            facts.run_id, facts.slot = found
        parent = trace.get_current_span(self._context).get_span_context()
        self._call = Call(
            parent.trace_id,
            0,
            parent.span_id,
            sdk.OWN_SCOPE,
            sdk.OWN_SPAN,
            target.service,
            time_ns(),
            0,
            facts,
            captured=True,
        )
        self._judge.take_off(self._call)
        self.finished = False

    def outlive_request(self) -> None:
        """Note that the body is read later, if ever."""
        self._target.open.add(self)

    def finish(self, error: BaseException | str | None = None, replied: bool = True) -> None:
        """Record the call, once. `replied` is False where no reply began."""
        if self.finished:
            return
        self.finished = True
        try:
            if self._process != os.getpid():
                return  # a fork's copy of the parent's call
            facts = self.reply.finish()
            facts.error_type = facts.error_type or error_name(error)
            if not replied:
                facts.content = None
            call, target = self._call, self._target
            span: trace.Span = trace.INVALID_SPAN  # where ours is the only processor, nobody would see one
            if target.processor.downstream is not None or sdk.processors_of(target.provider) != (target.processor,):
                span = target.tracer.start_span(sdk.OWN_SPAN, self._context, start_time=call.start)
            call.trace_id, call.span_id = own_ids(span, call.trace_id, call.parent_id)
            call.end = time_ns()
            try:
                self._judge.land(call, sdk.recording(span))
            finally:
                span.end(call.end)
        except Exception as fault:
            report("recording a reply", fault)

    def fault(self, error: Exception) -> None:
        """Give up on a reply that we failed to read."""
        report("reading a reply", error)
        self.finish(UNREADABLE, replied=False)

    def __del__(self) -> None:
        self.finish(ABANDONED)


def error_name(error: BaseException | str | None) -> str | None:
    """Name what ended a call. An exception's message is never kept."""
    if isinstance(error, GeneratorExit):
        return ABANDONED
    return type(error).__name__ if isinstance(error, BaseException) else error


def own_ids(span: trace.Span, trace_id: int, parent_id: int) -> tuple[int, int]:
    """Return a span's trace id and span id, or new ones where tracing is off and it has none of its own."""
    ids = span.get_span_context()
    if ids.span_id not in (0, parent_id):
        return ids.trace_id, ids.span_id
    return trace_id or int.from_bytes(os.urandom(16), "big"), int.from_bytes(os.urandom(8), "big")
