"""The one entrance for spans, replies and blocks.

It builds the observation, chooses the wait, calls the tracker, and gives each call that is due to the sinks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic, time_ns
from typing import Any, Protocol
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context

from ..calls.call import IN_FLIGHT, RECORDED, Call, Kind, Observation, Wait
from ..calls.tracker import Due, Tracker
from ..calls.waiting import wait_for
from ..contract.derive import judge
from ..contract.facts import Content, Facts
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import ORDINARY, SpanView, Traits
from ..dialects.semconv import REQUEST_MODEL
from ..otel import sdk
from ..otel.open_spans import OpenSpans, id_of
from ..otel.own_spans import OWN_SCOPE, OWN_SPAN, LateSpan, Tracing, ids_of
from ..runtime import forks
from ..runtime.faults import logger, report
from ..runtime.interrupts import pass_on_interrupt
from ..runtime.worker import Run, worker
from ..sinks.audit_file import AuditFile
from ..sinks.metrics import metrics_on
from ..sinks.runs import Runs
from ..sinks.spans import SpanMarker
from .entries import Entry
from .guard import Cut
from .labels import Labeller
from .options import Options, policy_of
from .recovery import settle, take_up_pause

Sink = Callable[[Call, Run], None]
"""Takes a call that has its record. That may be inside a finalizer, so other people's code is called through `Run`."""

recorders: WeakSet[Recorder] = WeakSet()
"""Those of the processors that have been made and not shut down. Without one, no cut would ever be seen."""

listeners: list[Sink] = []
"""Sinks of every processor in this process."""

_NO_VERDICT_YET = judge(Facts(), Policy())
_FLUSH_PATIENCE = 5.0


class OpenReply(Protocol):
    def flush(self) -> None:
        """End the call now if its ending has been seen."""

    def before_record(self, seen: Observation) -> None:
        """Take the judged call while its facts can still be marked as `recoverable`."""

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
        callback = options.get("on_generation")
        sinks: list[Sink] = [] if file is None else [file.take]
        try:
            sinks.append(metrics_on(options.get("meter_provider")).take)
        except Exception as error:  # someone else's provider is no reason to lose the records
            report("making the metrics", error)
        if callback is not None:
            sinks.append(lambda call, run: run(partial(call_back, callback, call.main.record())))
        self._sinks = sinks
        downstream, quarantine = options.get("downstream"), options.get("quarantine")
        self.route: Callable[[Any], None] | None = None if downstream is None else downstream.on_end
        if options.get("on_violation") == "reject" and downstream is not None and quarantine is not None:
            from ..sinks.rejection import Rejector  # it brings in the SDK's exporters, which slow the start-up

            self.route = Rejector(downstream, quarantine, self.calls.spans).route
        self.downstream = downstream
        if earlier_file is not None:
            earlier_file.close()

    def observe(
        self,
        kind: Kind,
        view: SpanView,
        facts: Facts,
        traits: Traits,
        resource: object,
        scope: Entry | None,
        span: Any = None,
        run: Run = worker.run_now,
        block_id: int = 0,
    ) -> Observation:
        """Take what a source has seen of a call, and add what its surroundings say: its run, slot and labels.

        `span` is the SDK's object for `view`, if it is recording one. A reply is not settled until its `end`.
        """
        calls, labeller = self.calls, self.labeller
        if (service := labeller.service).resource is not resource:
            service = labeller.read_resource(resource)
        ancestors, attributes = calls.spans.upwards_from(view.parent_id) if view.parent_id else (), view.attributes
        if labeller.wants_model:  # every source knows the model, though not all under that name
            attributes = {REQUEST_MODEL: facts.model, **attributes}
        facts.labels = labeller.labels(service, attributes, ancestors)
        if scope is not None:
            scope.describe(facts)
        if calls.blocks and not block_id:
            block_id = next(filter(calls.blocks.__contains__, (view.parent_id, *map(id_of, ancestors))), 0)
        seen = Observation(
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
            verdict=_NO_VERDICT_YET if kind == "reply" else judge(facts, self.policy),
            policy=self.policy,
            block_id=block_id,
            scope=scope,
        )
        if kind != "reply":
            content_on_span = facts.content if kind == "span" else None
            may_wait = block_id or calls.replies or seen.verdict.finish_reason == "unknown"
            call, due = calls.tracker.span_ended(seen, self._wait_for(seen) if may_wait else None)
            if call.main is not seen or call.state is not RECORDED:
                self._note_without_record(seen, call, span, content_on_span)
            elif span is not None:
                self._marker.mark(span, call, seen, content_on_span)
            self.deliver(due, run)
        return seen

    def begin(self, facts: Facts, reply: OpenReply, *, within: Context, tracing: Tracing, scope: Entry | None) -> Call:
        """Take a request that is about to be sent. Its `facts` go on being filled in as the reply is read."""
        parent = trace.get_current_span(within).get_span_context()
        view = SpanView(parent[0], span_id=0, parent_id=parent[1], name=OWN_SPAN, scope=OWN_SCOPE, start=time_ns())
        facts.source = "response"
        call = Call(self.observe("reply", view, facts, ORDINARY, tracing.resource, scope), IN_FLIGHT)
        self.calls.replies[call] = reply
        if facts.resumes is not None:
            take_up_pause(call.main)
        if due := self.calls.tracker.request_started(call):
            self.deliver(due)
        return call

    def end(self, call: Call, facts: Facts | None, *, within: Context, tracing: Tracing, is_abandoned: bool) -> None:
        """Take the final facts of a reply, or None if it was no model's. Only the first end counts.

        The call's span is made only now, so it is never current and no span changes parent. A reply that
        `is_abandoned` may be ending in a finalizer, so its span is made later still.
        """
        seen, tracker, run = call.main, self.calls.tracker, worker.put_off if is_abandoned else worker.run_now
        if (reply := self.calls.replies.pop(call, None)) is None:
            return
        if facts is None:
            if seen.recovery is not None:
                seen.recovery.is_under_way = False
            self.deliver(tracker.request_dropped(call), run)
            self.keep_time()
            return
        seen.facts, seen.policy, seen.end = facts, self.policy, time_ns()
        seen.verdict = judge(facts, seen.policy)
        reply.before_record(seen)
        if seen.recovery is not None or facts.resume_token is not None:
            settle(seen)
        # A later record will name one that is recoverable, so it cannot give way to a block, whose id is another.
        wait = self._wait_for(seen) if seen.block_id and not facts.recoverable else None
        is_late = wait is not None or is_abandoned
        span: trace.Span = trace.INVALID_SPAN
        if tracing.tracer is not None and not is_late:
            span = tracing.tracer.start_span(OWN_SPAN, within, start_time=seen.start)
        seen.trace_id, seen.span_id = ids = ids_of(span, seen.trace_id, seen.parent_id)
        if facts.recoverable:
            seen.recovery.span_ids.append(f"{seen.span_id:016x}")
        if tracing.tracer is not None and is_late:
            seen.late_span = LateSpan.planned(tracing.provider, within, ids)
        try:
            due = tracker.reply_ended(call, wait)
            if (live := sdk.recording(span)) is not None:
                self._marker.mark(live, call, seen, None)
            self.deliver(due, run)
            if call.state is not RECORDED:
                self.keep_time()
        finally:
            span.end(seen.end)

    def _wait_for(self, seen: Observation) -> Wait | None:
        spans = self.calls.spans
        return wait_for(seen, in_open_block=seen.block_id in self.calls.blocks, above=spans.above, beside=spans.beside)

    def _note_without_record(self, seen: Observation, call: Call, span: Any, content_on_span: Content | None) -> None:
        """Deal with a span that does not give its call's record, or not yet."""
        if span is not None:
            # It may yet need a record of its own. `span` may be a vendor's copy of the open one.
            seen.late_span = LateSpan.under(self.calls.spans.get(seen.span_id) or span)
            if call.main is not seen and call.state is not IN_FLIGHT:
                self._marker.mark(span, call, seen, content_on_span)
            else:
                self._marker.mark_unsettled(span, call, seen)
        if call.main is not seen:
            seen.drop_text()
        # A span that has the application's cap looks cut where its reply, under a cap of ours, has passed that.
        is_cut = seen.verdict.truncated and not call.main.facts.cap_raised
        if seen.scope is not None and call.state is not RECORDED and is_cut:
            seen.scope.stop_for(Cut(seen.record()))  # the guarded block may end before the record is settled
        self.keep_time()

    def deliver(self, due: Due, run: Run = worker.run_now) -> None:
        """Give calls that have their records to the sinks: first those that a call has for itself, then the list."""
        for call in due:
            seen, verdict, runs = call.main, call.main.verdict, self.calls.runs
            if seen.scope is not None:
                seen.scope.add(seen.record(), seen.recovery)
            if verdict.truncated or verdict.violations or verdict.tool_call_open or seen.trace_id in runs.traces:
                runs.note(seen)
            if seen.late_span is not None:
                worker.put_off(partial(self._marker.make_late_span, call))
            for sink in (*self._sinks, *listeners) if listeners else self._sinks:
                try:
                    sink(call, run)
                except Exception as error:
                    report("passing a record on", error)
            if seen.facts.content is not None:
                seen.drop_text()

    def keep_time(self) -> None:
        """Make sure that whatever waits now will not wait for ever."""
        if self.calls.tracker.has_unfinished_work and not worker.at_next_tick(self._tick):
            self.deliver(self.calls.tracker.expire())

    def _tick(self) -> None:
        self.deliver(self.calls.tracker.expire(monotonic()))
        self.keep_time()

    def flush(self, is_last: bool = False) -> None:
        """Deliver every call that waits or whose ending has been seen, and whatever has been put off.

        The last flush also takes the calls that are in flight.
        """
        for reply in self.calls.replies.copy().values():
            (reply.abandon if is_last else reply.flush)()
        self.deliver(self.calls.tracker.expire())
        worker.drain(_FLUSH_PATIENCE)


def call_back(callback: Callable[[Record], object], record: Record) -> None:
    """Give a record to the user's `on_generation`."""
    try:
        callback(record)
    except Exception as error:
        pass_on_interrupt(error)
        logger.exception("The on_generation callback raised. The application is not affected.")
