"""Give each call its record and each of its spans the verdict, as they end."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from ..calls.call import Call
from ..calls.ledger import says_nothing
from ..contract.facts import Content, Facts
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import SpanView, is_tool, read_span, stored
from . import scope as scopes
from . import sdk
from .expectation import expectation
from .recorder import STREAM_WAIT, Recorder
from .runs import Runs


class Judge:
    """The work of one processor, under one set of options."""

    def __init__(
        self,
        hooks: sdk.SpanHooks,
        policy: Policy,
        audit: str | os.PathLike[str] | None,
        fsync: bool,
        truncated_is_error: bool,
    ) -> None:
        self.hooks = hooks
        self.recorder = Recorder(policy, audit, fsync, self._settled, self._carry_late)
        self.runs = Runs(hooks.live)
        self.by_hand: set[int] = set()
        """The spans of open `generation()` blocks."""
        self._truncated_is_error = truncated_is_error
        self._stand_ins: dict[Call, Callable[[], ReadableSpan]] = {}
        """For each waiting call, what starts the span that will carry its record if no other comes."""
        self._late: list[tuple[Call, Callable[[], ReadableSpan]]] = []

    def ending(self, span: ReadableSpan, attributes: dict[str, Any]) -> None:
        """Handle any span that may matter."""
        view = sdk.view_of(span, attributes)
        if stored.CONTRACT in attributes:
            self._judged_already(span, view)
        elif (facts := read_span(view)) is not None:
            if facts.habit == "writes_on_parent":
                facts = self._from_parent(view, facts)
            if scopes.in_use:
                self._apply_scope(view, facts)
            self.generation(span, view, facts, facts.content)
        else:
            self._other(view, attributes)
        if self._late:
            self._carry_late()
        # Logfire hands a local parent to a stream's span as if it were remote.
        if view.trace_id in self.runs.traces and view.parent_id not in self.hooks.open and sdk.is_local_root(span):
            with self.recorder.lock:
                self.runs.close(view, attributes)

    def generation(self, span: ReadableSpan | None, view: SpanView, facts: Facts, held: Content | None) -> None:
        """Record a generation. `span` is None where it is not being recorded; `held` is the content on it."""
        recorder = self.recorder
        with recorder.lock:
            call, record = recorder.ledger.sight(view, facts)
            if record is not None:
                if self._stand_ins:
                    self._stand_ins.pop(call, None)
                if (self.by_hand or record.finish_reason == "unknown") and (wait := self._wait(view, facts, record)):
                    if live := self.hooks.live(view.span_id):
                        self._stand_ins[call] = sdk.stand_in_for(live)
                    recorder.hold(call, *wait)
                else:
                    recorder.ledger.settle(call, record)
            records, shown = recorder.ledger.take(), call.record
        if recorder.file is not None:
            recorder.write(records)
        if span is not None:
            self._show(span, view.attributes, call, shown, record is not None, held)

    def take_off(self, call: Call) -> None:
        """Note a request on the wire."""
        with self.recorder.lock:
            self.recorder.ledger.take_off(call)

    def land(self, call: Call, span: ReadableSpan | None) -> None:
        """Record a call from its reply. `span` is its own, about to end, where that is being recorded."""
        with self.recorder.lock:
            self.recorder.ledger.land(call)
            records = self.recorder.ledger.take()
        self.recorder.write(records)
        if span is not None:
            self._show(span, sdk.attributes_of(span), call, call.record, True, None)
            if self.hooks.downstream is not None and (parent := self.hooks.live(call.parent_id)):
                sdk.disown_child(parent)  # a root is not kept from the quarantine for the sake of our span

    def _show(
        self, span: ReadableSpan, attributes: Any, call: Call, record: Record | None, own: bool, held: Content | None
    ) -> None:
        if record is None:
            slot = call.facts.slot or self.recorder.policy.slot_of(call.facts.model)
            stored.write_unsettled(
                stored.DEFERRED if call.captured else stored.PENDING, call.facts.run_id, slot, attributes
            )
        else:
            stored.write(record, attributes, own, held)
            if own and call.others and not call.captured:
                attributes[stored.JOINED] = tuple(f"{span_id:016x}" for span_id, _, _ in call.others)
            if record.truncated and self._truncated_is_error:
                sdk.mark_failed(span, "the reply was truncated")
        sdk.leave_note(span, record if own else None, self.recorder.path)

    def _wait(self, view: SpanView, facts: Facts, record: Record) -> tuple[int, float] | None:
        if view.span_id in self.by_hand:
            return None
        if self.by_hand and record.error_type is None:
            # The reply that the user hands to `generation()` wins over this span.
            for ancestor in self.hooks.ancestors(view.parent_id):
                if (span_id := ancestor.get_span_context().span_id) in self.by_hand:
                    return span_id, STREAM_WAIT
        return expectation(self.hooks, view, facts) if says_nothing(record) else None

    def _other(self, view: SpanView, attributes: dict[str, Any]) -> None:
        recorder = self.recorder
        if view.span_id not in recorder.ledger.beneath and not view.failed:
            return
        tool = is_tool(view.name, attributes)
        with recorder.lock:
            recorder.ledger.passed(view, tool)
            records = recorder.ledger.take()
            if tool and view.failed and view.trace_id in self.runs.traces:
                self.runs.blame(view, self.hooks.line_up(view.parent_id)[0], attributes)
        recorder.write(records)

    def _judged_already(self, span: ReadableSpan, view: SpanView) -> None:
        """Write a span that another processor judged, as an exporter would. Ours are written already."""
        record, audit = sdk.note_on(self.hooks.live(view.span_id) or span) or (None, None)
        if self.recorder.path not in (None, audit):
            self.recorder.write(self.recorder.ended(view, sdk.is_local_root(span), record))

    def _carry_late(self) -> None:
        """Put each record that was settled after its span had gone on a span of ours, for the back end to see."""
        with self.recorder.lock:
            late, self._late = self._late, []
        for call, begin in late:
            span: Any = begin()
            attributes = sdk.attributes_of(span)
            self._show(span, attributes, call, call.record, True, None)
            attributes[stored.SPAN_ID] = f"{call.span_id:016x}"
            attributes[stored.JOINED] = (*attributes.get(stored.JOINED, ()), attributes[stored.SPAN_ID])
            span.end(call.end)

    def _settled(self, call: Call, record: Record) -> None:
        if self._stand_ins and (begin := self._stand_ins.pop(call, None)):
            self._late.append((call, begin))
        if record.truncated or record.violations or record.tool_call_open or call.trace_id in self.runs.traces:
            above, root_id = self.hooks.line_up(call.parent_id)
            if not above and (own := self.hooks.live(call.span_id)) and sdk.is_local_root(own):
                root_id = call.span_id
            if root_id or call.parent_id:
                self.runs.note(call, record, above, root_id)

    def _apply_scope(self, view: SpanView, facts: Facts) -> None:
        # A library may start its span on a thread that has the parent and not the context.
        for span in self.hooks.ancestors(view.span_id):
            if found := sdk.scope_of(span):
                facts.run_id, facts.slot = facts.run_id or found.run_id, facts.slot or found.slot
                return

    def _from_parent(self, view: SpanView, facts: Facts) -> Facts:
        """Read this call's facts off the open parent, before the next call overwrites them."""
        parent = self.hooks.live(view.parent_id)
        found = parent and read_span(sdk.view_of(parent, dict(sdk.attributes_of(parent))))
        if not found or not any(found.reasons):
            return facts
        found.max_tokens = facts.max_tokens or found.max_tokens
        return found
