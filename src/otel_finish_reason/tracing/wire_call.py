"""A call that is seen on the wire, from its request to its record. This is all that the capture knows of tracing."""

from __future__ import annotations

from time import time_ns
from typing import Protocol
from weakref import ref

from opentelemetry import context, trace

from ..calls.call import IN_FLIGHT, Call, Observation
from ..contract.derive import judge
from ..contract.facts import Facts
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import ORDINARY
from . import scope as scopes
from . import sdk
from .finalizers import collecting, in_finalizer
from .guard import stops
from .own_spans import OWN_SCOPE, OWN_SPAN, LateSpan, ids_of
from .registration import Target

_NO_VERDICT_YET = judge(Facts(), Policy())
_NO_ATTRIBUTES: dict[str, object] = {}


class ReplyReader(Protocol):
    """What reads a reply, and ends its `WireCall`. It is held weakly, so that a dropped reply can be collected."""

    def flush(self) -> None:
        """End the call now if its ending has been seen."""

    def abandon(self) -> None:
        """End the call now, however much has been read."""


class WireCall:
    """Its span is made when the reply has ended, so it is never current and no span changes parent."""

    __slots__ = ("_call", "_context", "_recorder", "_target")

    def __init__(self, target: Target, facts: Facts, reader: ReplyReader) -> None:
        """Note a request that is about to be sent. `facts` go on being filled in as the reply is read."""
        target.refresh()
        self._target = target
        recorder = self._recorder = target.processor.recorder
        self._context = context.get_current()
        parent = trace.get_current_span(self._context).get_span_context()
        scope = scopes.current_scope(self._context) if scopes.in_use else None
        settings, calls = recorder.settings, recorder.calls
        service = settings.labeller.service(target.resource)
        facts.source = "response"
        ancestors = calls.spans.upwards_from(parent.span_id)
        recorder.describe(facts, service, _NO_ATTRIBUTES, ancestors, scope)
        seen = Observation(
            "reply",
            parent.trace_id,
            0,
            parent.span_id,
            OWN_SPAN,
            OWN_SCOPE,
            service.name,
            time_ns(),
            0,
            facts,
            ORDINARY,
            _NO_VERDICT_YET,
            settings.policy,
            scope,
        )
        if calls.blocks:
            seen.block_id = recorder.block_around(parent.span_id, ancestors)
        self._call = Call(seen, IN_FLIGHT)
        calls.replies[self._call] = ref(reader)
        if due := calls.tracker.request_started(self._call):
            recorder.publish(due)

    def end(self, facts: Facts) -> Record | None:
        """Record the call from its final facts. Only the first `end` or `drop` counts, and none in a forked child.

        Return its record if it is a cut that its scope stops.
        """
        call, seen, recorder = self._call, self._call.main, self._recorder
        calls = recorder.calls
        if calls.replies.pop(call, None) is None:
            return None
        seen.facts, seen.policy, seen.end = facts, recorder.settings.policy, time_ns()
        seen.verdict = judge(facts, seen.policy)
        ancestors = calls.spans.upwards_from(seen.parent_id)
        wait = recorder.wait_for_block(seen, ancestors)
        # Only a reply that was given up can be ending in the finalizer of its last reference.
        later = wait is not None or (in_finalizer() if facts.error_type else collecting())
        span: trace.Span = trace.INVALID_SPAN
        if self._target.has_audience and not later:
            span = self._target.tracer.start_span(OWN_SPAN, self._context, start_time=seen.start)
        seen.trace_id, seen.span_id = ids = ids_of(span, seen.trace_id, seen.parent_id)
        if later and self._target.has_audience:
            seen.origin = LateSpan.planned(self._target.provider, self._context, ids, seen.start)
        try:
            due = calls.tracker.reply_ended(call, wait)
            if (live := sdk.recording(span)) is not None:
                recorder.mark(live, sdk.attributes_of(live), call, True, None)
            recorder.publish(due, None if later else seen, ancestors)
            recorder.keep_time()
        finally:
            span.end(seen.end)
        if seen.scope is None or not stops(seen.scope.on_cut, seen.verdict):
            return None
        scopes.note_cut(seen.scope, record := seen.record())  # in a block, the record itself comes later
        return record

    def drop(self) -> None:
        """Forget a request that has turned out to be no model call."""
        calls = self._recorder.calls
        if calls.replies.pop(self._call, None) is not None:
            self._recorder.publish(calls.tracker.request_dropped(self._call))
            self._recorder.keep_time()
