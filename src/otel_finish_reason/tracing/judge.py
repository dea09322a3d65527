"""Give each call its record and each of its spans the verdict, as they end."""

from __future__ import annotations

import os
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
        self.recorder = Recorder(policy, audit, fsync, self._settled)
        self.runs = Runs(hooks.live)
        self.by_hand: set[int] = set()
        """The spans of open `generation()` blocks."""
        self._truncated_is_error = truncated_is_error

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
        if view.trace_id in self.runs.traces and self._is_root(span):
            with self.recorder.lock:
                self.runs.close(view, attributes)

    def generation(self, span: ReadableSpan | None, view: SpanView, facts: Facts, held: Content | None) -> None:
        """Record a generation. `span` is None where it is not being recorded; `held` is the content on it."""
        recorder = self.recorder
        with recorder.lock:
            call, record = recorder.ledger.sight(view, facts)
            if record is not None:
                if (self.by_hand or record.finish_reason == "unknown") and (wait := self._wait(view, facts, record)):
                    recorder.hold(call, *wait)
                else:
                    recorder.ledger.settle(call, record)
            records = recorder.take()
        if recorder.file is not None:
            recorder.write(records)
        if span is not None:
            self._show(span, view.attributes, call, record is not None, held)

    def take_off(self, call: Call) -> None:
        """Note a request on the wire."""
        with self.recorder.lock:
            self.recorder.ledger.take_off(call)

    def land(self, call: Call, span: ReadableSpan | None) -> None:
        """Record a call from its reply. `span` is its own, about to end, where that is being recorded."""
        with self.recorder.lock:
            self.recorder.ledger.land(call)
            records = self.recorder.take()
        self.recorder.write(records)
        if span is not None:
            self._show(span, sdk.attributes_of(span), call, True, None)
            if self.hooks.downstream is not None and (parent := self.hooks.live(call.parent_id)):
                sdk.disown_child(parent)  # a root is not kept from the quarantine for the sake of our span

    def _show(self, span: ReadableSpan, attributes: Any, call: Call, own: bool, held: Content | None) -> None:
        record = call.record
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
            records = recorder.take()
            if tool and view.failed and view.trace_id in self.runs.traces:
                self.runs.blame(view, self._above(view.parent_id)[0], attributes)
        recorder.write(records)

    def _judged_already(self, span: ReadableSpan, view: SpanView) -> None:
        """Write a span that another processor judged, as an exporter would. Ours are written already."""
        record, audit = sdk.note_on(self.hooks.live(view.span_id) or span) or (None, None)
        if self.recorder.path not in (None, audit):
            self.recorder.write(self.recorder.ended(view, sdk.is_local_root(span), record))

    def _settled(self, call: Call, record: Record) -> None:
        if record.truncated or record.violations or record.tool_call_open or call.trace_id in self.runs.traces:
            own = call.span_id in self.hooks.open
            above, root_id = self._above(call.span_id if own else call.parent_id)
            if own or call.parent_id:
                self.runs.note(call, record, above, root_id)

    def _above(self, span_id: int) -> tuple[list[int], int]:
        """Return the ids of the open spans from this one up, and the local root's id if it is among them."""
        spans = list(self.hooks.ancestors(span_id))
        ids = [span.get_span_context().span_id for span in spans]
        return ids, ids[-1] if spans and sdk.is_local_root(spans[-1]) else 0

    def _is_root(self, span: ReadableSpan) -> bool:
        # Logfire hands a local parent to a stream's span as if it were remote.
        return sdk.is_local_root(span) and not (span.parent and span.parent.span_id in self.hooks.open)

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
