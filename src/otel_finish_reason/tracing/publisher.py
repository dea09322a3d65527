"""Send each call's record to everything that takes it: spans, the file, scopes, metrics and the callback."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, NamedTuple
from weakref import ref

from ..calls.call import IN_FLIGHT, Call, Observation
from ..calls.tracker import Due, Tracker
from ..contract.facts import Content
from ..contract.record import Record, encode_lines
from ..dialects import own_attributes
from ..interrupts import pass_on_interrupt
from . import forks, sdk
from . import scope as scopes
from .clock import Clock
from .faults import logger, report
from .finalizers import collecting, in_finalizer
from .open_spans import OpenSpans
from .options import Settings
from .runs import Runs

listeners: list[Callable[[Record], object]] = []
"""Given every record that any processor in this process makes."""


class OpenCalls:
    """All that is known of calls and spans that have not ended. It outlives any change of options."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self.spans = OpenSpans()
        self.runs = Runs(self.spans)
        self.blocks: set[int] = set()
        """The spans of open `generation()` blocks."""
        self.replies: dict[Call, ref[Any]] = {}
        """The calls in flight, each with what reads its reply."""
        forks.watched.add(self)

    def readers(self) -> list[Any]:
        return [reader for reference in list(self.replies.values()) if (reader := reference()) is not None]

    def left_note(self, note: tuple[object, ...] | None) -> bool:
        """Tell whether a span's `Note` is from a processor that keeps its calls here."""
        return note is not None and note[-1] is self

    def after_fork(self) -> None:
        self.tracker.after_fork()
        self.replies.clear()  # they are the parent's to record


class Note(NamedTuple):
    """Left on a span that we have judged, for exporters and processors in this process."""

    seen: Observation | None
    """Where this span gave the record, what it is made from."""
    audit: str | None
    """The file that takes its call."""
    judge: OpenCalls


class Publisher:
    def __init__(self, settings: Settings, calls: OpenCalls) -> None:
        self.settings = settings
        self.calls = calls
        self._put_off: deque[Callable[[], object]] = deque()
        """Work that could not be done inside a finalizer."""
        self._clock = Clock(self._tick, lambda: bool(self._put_off) or self.calls.tracker.has_unfinished_work)
        forks.watched.add(self)

    def publish(self, due: Due, current: Observation | None = None, ancestors: Sequence[Any] = ()) -> None:
        """Send out the calls that are due. `current` has a span that is still in hand, under `ancestors`."""
        settings, runs = self.settings, self.calls.runs
        for call in due:
            seen = call.main
            verdict = seen.verdict
            record = self._write(seen) if settings.takes_records or seen.scope or listeners else None
            if verdict.truncated or verdict.violations or verdict.tool_call_open or seen.trace_id in runs.traces:
                runs.note(seen, ancestors if seen is current else self.calls.spans.upwards_from(seen.parent_id))
            if seen.facts.content is not None:
                drop_text(seen)
            if seen.origin or settings.on_generation or (settings.metrics and settings.metrics.is_collected()):
                if collecting() or (seen is not current and in_finalizer()):
                    self.put_off(partial(self._announce, call, record))
                else:
                    self._announce(call, record)

    def mark(self, span: Any, attributes: dict[str, Any], call: Call, own: bool, held: Content | None) -> None:
        """Put a call's verdict on one of its spans. `own`: it gave the record. `held` is the content on it."""
        main, settings = call.main, self.settings
        own_attributes.write(attributes, main.facts, main.verdict, main.policy, main.trace_id, main.service, own)
        if held is not None and main.facts.content is not None:
            own_attributes.write_digests(attributes, main.facts.content, held)
        if own and call.others and main.kind != "reply":
            attributes[own_attributes.JOINED] = tuple(
                f"{seen.span_id:016x}" for seen in call.others if seen.kind != "reply"
            )
        if settings.truncated_is_error and main.verdict.truncated and not main.verdict.expected:
            sdk.mark_failed(span, "the reply was truncated")
        sdk.leave_note(span, (main if own else None, settings.path, self.calls))

    def mark_unsettled(self, span: Any, attributes: dict[str, Any], call: Call, seen: Observation) -> None:
        """Mark a span that ends before its call has a verdict."""
        state = own_attributes.DEFERRED if call.state is IN_FLIGHT else own_attributes.PENDING
        own_attributes.write_unsettled(attributes, state, seen.facts, seen.policy)
        sdk.leave_note(span, (None, self.settings.path, self.calls))

    def put_off(self, step: Callable[[], object]) -> None:
        """Run a step that is not safe in a finalizer soon, on the clock's thread, or at the next flush."""
        self._put_off.append(step)
        self._clock.start()

    def keep_time(self) -> None:
        """Make sure that whatever waits now will not wait for ever."""
        if self.calls.tracker.has_unfinished_work and not self._clock.start():
            self.flush()

    def flush(self, now: float = float("inf")) -> None:
        """Send out the calls that have waited until `now`; by default, all."""
        self.publish(self.calls.tracker.expire(now))
        while self._put_off and not collecting():
            try:
                step = self._put_off.popleft()
            except IndexError:  # another thread took the last
                return
            step()

    def tell(self, record: Record) -> None:
        """Give a record to the user's callback."""
        try:
            if (callback := self.settings.on_generation) is not None:
                callback(record)
        except Exception as error:
            pass_on_interrupt(error)
            logger.exception("The on_generation callback raised. The application is not affected.")

    def after_fork(self) -> None:
        self._put_off.clear()

    def _tick(self) -> None:
        self.flush(monotonic())

    def _write(self, seen: Observation) -> Record:
        """Do the part that is safe anywhere, and that must not be lost if the process dies next."""
        record = seen.record()
        if (file := self.settings.file) is not None:
            file.append(encode_lines((record,)))
        if seen.scope is not None:
            scopes.add_record(seen.scope, record)
        for listener in listeners:
            listener(record)
        return record

    def _announce(self, call: Call, record: Record | None) -> None:
        """Do the part that runs other people's code."""
        try:
            if call.main.origin is not None:
                self._make_late_span(call)
            if (metrics := self.settings.metrics) is not None:
                metrics.count(call.main)
        except Exception as error:
            report("counting a call, or making its span", error)
        if record is not None:
            self.tell(record)

    def _make_late_span(self, call: Call) -> None:
        """Put a record that was settled with no span in hand on a span of ours, for the back end to see."""
        seen = call.main
        planned, seen.origin = seen.origin, None
        span = planned.start()
        attributes = sdk.attributes_of(span)
        self.mark(span, attributes, call, True, None)
        if planned.stands_in:
            attributes[own_attributes.SPAN_ID] = f"{seen.span_id:016x}"
            attributes[own_attributes.JOINED] = (
                *attributes.get(own_attributes.JOINED, ()),
                attributes[own_attributes.SPAN_ID],
            )
        span.end(seen.end)


def drop_text(seen: Observation) -> None:
    """Let go of a judged reply's words. Its call is remembered for a while, and only the digests are needed."""
    if (content := seen.facts.content) is not None:
        content.tail = None
        if not seen.policy.keep_text:
            content.head = None
