"""The one entrance for spans, replies and blocks.

It builds the observation, chooses the wait, calls the tracker, and gives each call that is due to the sinks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import monotonic, time_ns
from typing import Any, Literal, Protocol
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context

from ..calls.call import IN_FLIGHT, RECORDED, Call, Observation, Wait
from ..calls.tracker import Due, Tracker
from ..calls.waiting import wait_for
from ..contract.derive import judge
from ..contract.facts import Facts
from ..contract.labels import bounded
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import ORDINARY, SpanView, Traits
from ..otel import sdk
from ..otel.open_spans import OpenSpans, id_of
from ..otel.own_spans import OWN_SCOPE, OWN_SPAN, LateSpan, ids_of
from ..runtime import forks
from ..runtime.faults import logger, report
from ..runtime.interrupts import pass_on_interrupt
from ..runtime.worker import Run, worker
from ..sinks.audit_file import AuditFile
from ..sinks.metrics import metrics_on
from ..sinks.runs import Runs
from ..sinks.spans import SpanMarker
from .entries import Entry
from .labels import Labeller
from .options import Options, policy_of

Sink = Callable[[Call, Run], None]
"""Takes a call that has its record. That may be inside a finalizer, so other people's code is called through `Run`."""

recorders: WeakSet[Recorder] = WeakSet()
"""Those of the processors that have been made and not shut down. Without one, no cut would ever be seen."""

listeners: list[Callable[[Record], object]] = []
"""Given every record that any processor in this process makes."""

_NO_VERDICT_YET = judge(Facts(), Policy())
_MOST_SIBLINGS = 64
_FLUSH_PATIENCE = 5.0


class OpenReply(Protocol):
    def flush(self) -> None:
        """End the call now if its ending has been seen."""

    def abandon(self) -> None:
        """End the call now, however much has been read."""


class OpenCalls:
    """All that is known of calls and spans that have not ended. Processors that write one file share one."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self.spans = OpenSpans()
        self.runs = Runs(self.spans)
        self.blocks: set[int] = set()
        """The spans of open `generation()` blocks."""
        self.replies: dict[Call, OpenReply] = {}
        forks.watched.add(self)

    def after_fork(self) -> None:
        self.tracker.after_fork()
        self.replies.clear()  # they are the parent's to record


class Recorder:
    """The work of one processor."""

    def __init__(self, options: Options) -> None:
        self.calls = OpenCalls()
        self.file: AuditFile | None = None
        self.configure(options)

    def configure(self, options: Options) -> None:
        """Take other options, and keep the calls that are open. If the options are wrong, nothing changes."""
        policy, labeller, earlier_file = policy_of(options), Labeller(options.get("labels", ())), self.file
        file = None if (path := options.get("audit")) is None else AuditFile(path, fsync=options.get("fsync", False))
        self.options, self.policy, self.labeller, self.file = options, policy, labeller, file
        self.path = file.pattern if file else None
        is_error = options.get("truncated_is_error", False)
        self._marker = SpanMarker(judge=self.calls, audit=self.path, truncated_is_error=is_error)
        sinks: list[Sink] = [file.take] if file else []
        sinks += [self._tell_the_user, self.calls.runs.take, self._marker.take]
        try:
            sinks.append(metrics_on(options.get("meter_provider")).take)
        except Exception as error:  # someone else's provider is no reason to lose the records
            report("making the metrics", error)
        self._sinks = sinks
        if earlier_file is not None:
            earlier_file.close()

    # Coming in

    def observe(
        self,
        kind: Literal["span", "block"],
        view: SpanView,
        facts: Facts,
        traits: Traits,
        *,
        resource: object,
        scope: Entry | None,
        span: Any,
        block_id: int = 0,
        run: Run = worker.run_now,
    ) -> None:
        """Take a library's span, or one call of a block. `span` is the SDK's own, or None where it records none."""
        seen = self._observation(kind, view, facts, traits, resource=resource, scope=scope)
        seen.verdict, seen.block_id = judge(facts, seen.policy), block_id or seen.block_id
        content_on_span = facts.content if kind == "span" else None
        call, due = self.calls.tracker.span_ended(seen, self._wait_for(seen))
        self._settle(seen, call, due, span=span, content_on_span=content_on_span, run=run)

    def begin(self, facts: Facts, reply: OpenReply, *, within: Context, resource: object, scope: Entry | None) -> Call:
        """Take a request that is about to be sent. Its `facts` go on being filled in as the reply is read."""
        parent = trace.get_current_span(within).get_span_context()
        view = SpanView(
            trace_id=parent.trace_id,
            span_id=0,
            parent_id=parent.span_id,
            name=OWN_SPAN,
            scope=OWN_SCOPE,
            service=None,
            start=time_ns(),
            end=0,
            failed=False,
            attributes={},
        )
        facts.source = "response"
        call = Call(self._observation("reply", view, facts, ORDINARY, resource=resource, scope=scope), IN_FLIGHT)
        self.calls.replies[call] = reply
        if due := self.calls.tracker.request_started(call):
            self.deliver(due)
        return call

    def end(
        self,
        call: Call,
        facts: Facts | None,
        *,
        within: Context,
        provider: object,
        tracer: trace.Tracer | None,
        is_abandoned: bool,
    ) -> None:
        """Take the final facts of a reply, or None if it was no model's. Only the first end counts.

        The call's span is made only now, so it is never current and no span changes parent. Without a `tracer`,
        nothing would see one. A reply that `is_abandoned` may be ending in a finalizer, so its span is made later.
        """
        seen, tracker, run = call.main, self.calls.tracker, worker.put_off if is_abandoned else worker.run_now
        if self.calls.replies.pop(call, None) is None:
            return
        if facts is None:
            self.deliver(tracker.request_dropped(call), run)
            self.keep_time()
            return
        seen.facts, seen.policy, seen.end = facts, self.policy, time_ns()
        seen.verdict = judge(facts, seen.policy)
        wait = self._wait_for(seen)
        is_late = wait is not None or is_abandoned
        span: trace.Span = trace.INVALID_SPAN
        if tracer is not None and not is_late:
            span = tracer.start_span(OWN_SPAN, within, start_time=seen.start)
        seen.trace_id, seen.span_id = ids = ids_of(span, seen.trace_id, seen.parent_id)
        if tracer is not None and is_late:
            seen.late_span = LateSpan.planned(provider, within, ids)
        try:
            due = tracker.reply_ended(call, wait)
            self._settle(seen, call, due, span=sdk.recording(span), content_on_span=None, run=run)
        finally:
            span.end(seen.end)

    def _observation(
        self,
        kind: Literal["span", "reply", "block"],
        view: SpanView,
        facts: Facts,
        traits: Traits,
        *,
        resource: object,
        scope: Entry | None,
    ) -> Observation:
        """Add to a call's facts what its surroundings say. It has no verdict yet."""
        labeller, blocks = self.labeller, self.calls.blocks
        if (service := labeller.service).resource is not resource:
            service = labeller.read_resource(resource)
        ancestors = self.calls.spans.upwards_from(view.parent_id) if view.parent_id else ()
        facts.labels = labeller.labels(service, view.attributes, ancestors, facts.model)
        if scope is not None:
            facts.run_id, facts.slot = facts.run_id or scope.run_id, facts.slot or scope.slot
            facts.expects_cut |= scope.expect_cut
            if scope.labels:
                facts.labels = bounded(facts.labels | scope.labels)
        return Observation(
            kind=kind,
            trace_id=view.trace_id,
            span_id=view.span_id,
            parent_id=view.parent_id,
            name=view.name,
            library=view.scope,
            service=service.name,
            start=view.start,
            end=view.end,
            facts=facts,
            traits=traits,
            verdict=_NO_VERDICT_YET,
            policy=self.policy,
            scope=scope,
            block_id=next(filter(blocks.__contains__, (view.parent_id, *map(id_of, ancestors))), 0) if blocks else 0,
        )

    def _wait_for(self, seen: Observation) -> Wait | None:
        calls = self.calls
        if not (seen.block_id or (seen.kind != "reply" and (calls.replies or seen.verdict.finish_reason == "unknown"))):
            return None  # there is nothing to wait for
        ancestors = calls.spans.upwards_from(seen.parent_id)
        return wait_for(
            seen,
            in_open_block=seen.block_id in calls.blocks,
            above=(sdk.view_of(span, sdk.attributes_of(span)) for span in ancestors),
            beside=self._newest_spans(but=ancestors),
        )

    def _newest_spans(self, but: Sequence[Any]) -> Iterator[SpanView]:
        for span in self.calls.spans.newest(_MOST_SIBLINGS):
            if span not in but:
                yield sdk.view_of(span, sdk.attributes_of(span))

    # Going out

    def _settle(self, seen: Observation, call: Call, due: Due, *, span: Any, content_on_span: Any, run: Run) -> None:
        """Mark the span of an observation that the tracker has placed, and deliver what that has made due."""
        if call.main is seen and call.state is RECORDED:
            if span is not None:
                self._marker.mark(span, call, gives_record=True, content_on_span=content_on_span)
            self.deliver(due, run)
            return
        if span is not None:
            # It may yet need a record of its own. `span` may be a vendor's copy of the open one.
            seen.late_span = LateSpan.under(self.calls.spans.get(seen.span_id) or span)
            if call.main is not seen and call.state is not IN_FLIGHT:
                self._marker.mark(span, call, gives_record=False, content_on_span=content_on_span)
            else:
                self._marker.mark_unsettled(span, call, seen)
        if call.main is not seen:
            _drop_text(seen)
        if seen.scope is not None and call.state is not RECORDED and seen.verdict.truncated:
            seen.scope.stop_for(seen.record())  # the guarded block may end before the record is settled
        self.deliver(due, run)
        self.keep_time()

    def deliver(self, due: Due, run: Run = worker.run_now) -> None:
        """Give calls that have their records to the sinks."""
        for call in due:
            for sink in self._sinks:
                try:
                    sink(call, run)
                except Exception as error:
                    report("passing a record on", error)
            if call.main.facts.content is not None:
                _drop_text(call.main)

    def _tell_the_user(self, call: Call, run: Run) -> None:
        seen, callback = call.main, self.options.get("on_generation")
        if seen.scope is not None or callback is not None or listeners:
            record = seen.record()
            if seen.scope is not None:
                seen.scope.add(record)
            for listener in listeners:
                listener(record)
            if callback is not None:
                run(partial(call_back, callback, record))

    # Ending waits

    def keep_time(self) -> None:
        """Make sure that whatever waits now will not wait for ever."""
        if self.calls.tracker.has_unfinished_work and not worker.at_next_tick(self._tick):
            self.deliver(self.calls.tracker.expire())

    def _tick(self) -> None:
        self.deliver(self.calls.tracker.expire(monotonic()))
        self.keep_time()

    def flush(self) -> None:
        """Deliver every call that waits or whose ending has been seen, and whatever has been put off."""
        for reply in self.calls.replies.copy().values():
            reply.flush()
        self.deliver(self.calls.tracker.expire())
        worker.drain(_FLUSH_PATIENCE)

    def abandon_replies(self) -> None:
        for reply in self.calls.replies.copy().values():
            reply.abandon()


def call_back(callback: Callable[[Record], object], record: Record) -> None:
    """Give a record to the user's `on_generation`."""
    try:
        callback(record)
    except Exception as error:
        pass_on_interrupt(error)
        logger.exception("The on_generation callback raised. The application is not affected.")


def _drop_text(seen: Observation) -> None:
    """Let go of a judged reply's words. Its call is remembered for a while, and only the digests are needed."""
    if (content := seen.facts.content) is not None:
        content.tail = None
        if not seen.policy.keep_text:
            content.head = None
