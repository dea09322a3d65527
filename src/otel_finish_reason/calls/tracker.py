"""Follow each call from the first observation of it to its record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from functools import partial, wraps

from .call import DROPPED, IN_FLIGHT, MOST_OBSERVATIONS, RECORDED, WAITING, Call, Observation, Wait
from .evidence import disproved_guesses, must_be_kept, unconfirmed, with_their_wrappers
from .index import FEWEST_REMEMBERED, Index
from .matching import find_call
from .merging import absorb

MOST_WAITING = 65536

Due = list[Call]
"""The calls that have just become RECORDED. Whoever is given them writes their records."""


def _in_turn(step: Callable[..., None]) -> Callable[..., Due]:
    """Run a method under the lock, and return what is then due. One that interrupts another is postponed."""

    @wraps(step)
    def change(self: Tracker, *args: object) -> Due:
        with self._lock:
            if self._busy:
                self._postponed.append(partial(step, self, *args))
                return []
            try:
                self._busy = True
                while self._postponed:
                    self._postponed.pop(0)()
                step(self, *args)
                due, self._due = self._due, []
            finally:
                self._busy = False
        return due

    return change


class Tracker:
    """Thread-safe. It does no I/O, has no clock and calls nothing back: each method returns what is now due."""

    def __init__(self) -> None:
        self._index = Index()
        self.watched_spans = self._index.beneath
        """The open spans whose end the tracker must be told of. It may be read without the lock."""
        self._due: Due = []
        self._waiting: dict[Call, None] = {}
        """The calls that have a `wait`."""
        self._waiting_for_span: dict[int, dict[Call, None]] = {}
        self._lock = threading.RLock()
        self._busy = False
        """A finalizer or a signal handler can call in while this same thread is in the middle of a change."""
        self._postponed: list[Callable[[], object]] = []

    @property
    def has_unfinished_work(self) -> bool:
        """Whether `expire` should be called again."""
        return bool(self._waiting or self._postponed or self._due)

    def make_room(self, open_spans: int) -> None:
        """Remember enough calls for this many spans to end later and still find theirs."""
        self._index.capacity = max(FEWEST_REMEMBERED, open_spans)

    def span_ended(self, seen: Observation, wait: Wait | None = None) -> tuple[Call, Due]:
        """Place a generation's span or a block, and return its call.

        `wait` is how long it may be kept back: for another observation, or for a reply in flight to confirm it.
        """
        with self._lock:
            if self._busy:
                call = Call(seen, RECORDED)  # unmatched, which at worst counts it twice
                return call, [call]
            try:
                self._busy = True
                index = self._index
                if index.is_surely_new(seen) and wait is None:  # the usual case, by the shortest way
                    due = [call := Call(seen, RECORDED)]
                    index.note(call, seen)
                    index.remember(call)
                else:
                    call = self._place(seen, wait)
                    self._leave_span(seen.span_id, seen.parent_id, None)
                    due, self._due = self._due, []
                if seen.parent_id:
                    index.put_beneath(seen.parent_id, (call,))
            finally:
                self._busy = False
        return call, due

    @_in_turn
    def other_span_ended(self, span_id: int, parent_id: int, tool_start: int | None = None) -> None:
        """Note the end of a span that is no generation. `tool_start` is its start where it is a tool's."""
        self._leave_span(span_id, parent_id, tool_start)

    @_in_turn
    def request_started(self, call: Call) -> None:
        """Note a call that is IN_FLIGHT. Its facts may go on being filled in until `reply_ended`."""
        self._index.note_request(call)
        if call.main.parent_id:
            self._index.put_beneath(call.main.parent_id, (call,))

    @_in_turn
    def reply_ended(self, call: Call, wait: Wait | None = None) -> None:
        """Note that a call's reply is over, and that `call.main` has its final facts and verdict."""
        time_left = call.wait
        self._record_or_wait(call, wait)
        self._index.note(call, call.main)
        if call.others:
            self._place_again(call, unconfirmed(call), time_left)

    @_in_turn
    def request_dropped(self, call: Call) -> None:
        """Note that a request has turned out to be no model call."""
        time_left = call.wait
        self._drop(call)
        self._place_again(call, list(call.others), time_left)

    @_in_turn
    def expire(self, now: float = float("inf")) -> None:
        """End the waits whose deadline has come; by default, all."""
        for call in list(self._waiting):
            if call.wait is not None and call.wait.deadline <= now:
                self._end_wait(call)

    def withdraw(self, span_ids: Collection[int]) -> bool:
        """Drop the calls of these spans, whose record has come from elsewhere. False: one is recorded already."""
        with self._lock:
            found = filter(None, map(self._index.by_span_id.get, span_ids))
            calls = [call for call in found if call.main.span_id in span_ids]
            for call in calls:
                if call.state is WAITING:
                    self._drop(call)
            return all(call.state is not RECORDED for call in calls)

    def after_fork(self) -> None:
        """The calls that were open are the parent's to record, and its other threads are gone."""
        self._lock, self._busy = threading.RLock(), False
        for each in (self._due, self._waiting, self._waiting_for_span, self._postponed, self._index):
            each.clear()

    def _place(self, seen: Observation, wait: Wait | None) -> Call:
        """Join an observation to its call, or make it a new one."""
        call = find_call(self._index, seen)
        if call is not None and call.state is IN_FLIGHT and must_be_kept(seen):
            # The reply may never be read, so this is joined to it only for a time.
            if wait is None:
                call = None
            elif call.wait is None:
                self._start_wait(call, Wait(0, wait.deadline))
        if call is None:
            call = Call(seen, WAITING)
            self._index.note(call, seen)
            self._record_or_wait(call, wait)
        else:
            self._join(call, seen, wait)
        return call

    def _join(self, call: Call, seen: Observation, wait: Wait | None) -> None:
        lookalikes = disproved_guesses(call, seen)
        if call.gives_way_to(seen):
            absorb(seen, call.main)
            call.main, call.others = seen, (*call.others[-MOST_OBSERVATIONS:], call.main)
            self._record_or_wait(call, wait)
        else:
            call.others = (*call.others[-MOST_OBSERVATIONS:], seen)
        self._index.note(call, seen)
        self._place_again(call, lookalikes, None)

    def _place_again(self, call: Call, mistaken: list[Observation], wait: Wait | None) -> None:
        """Take observations out of a call that is not theirs, and find each another or make it one."""
        if not mistaken:
            return
        mistaken = with_their_wrappers(call, mistaken)
        self._index.take_out(call, mistaken)
        leaving = {seen.span_id for seen in mistaken}
        for seen in mistaken:
            found = self._place(seen, wait if must_be_kept(seen) else None)
            leaving.discard(seen.span_id)
            self._index.beneath.pop(seen.span_id, None)
            if seen.parent_id in self.watched_spans or seen.parent_id in leaving:
                self._index.put_beneath(seen.parent_id, (found,))

    def _record_or_wait(self, call: Call, wait: Wait | None) -> None:
        if wait is not None and (call.main.is_silent or not wait.only_if_silent):
            call.state = WAITING
            self._index.unrecorded[call] = None
            self._start_wait(call, wait)
            if len(self._waiting) > MOST_WAITING:
                self._end_wait(next(iter(self._waiting)))
            return
        self._due.append(call)
        call.state = RECORDED
        if call.wait is not None:
            self._cancel_wait(call)
        self._index.unrecorded.pop(call, None)
        self._index.remember(call)

    def _drop(self, call: Call) -> None:
        call.state, call.forgotten = DROPPED, True
        self._cancel_wait(call)
        self._index.discard(call)

    def _start_wait(self, call: Call, wait: Wait) -> None:
        self._cancel_wait(call)
        call.wait = wait
        self._waiting[call] = None
        if wait.span_id:
            self._waiting_for_span.setdefault(wait.span_id, {})[call] = None
            self._index.put_beneath(wait.span_id, ())

    def _cancel_wait(self, call: Call) -> None:
        wait, call.wait = call.wait, None
        self._waiting.pop(call, None)
        if wait is not None and (calls := self._waiting_for_span.get(wait.span_id)) is not None:
            calls.pop(call, None)
            if not calls:
                del self._waiting_for_span[wait.span_id]

    def _end_wait(self, call: Call) -> None:
        if call.state is IN_FLIGHT:
            self._cancel_wait(call)
            self._place_again(call, list(filter(must_be_kept, call.others)), None)
        else:
            self._record_or_wait(call, None)

    def _leave_span(self, span_id: int, parent_id: int, tool_start: int | None) -> None:
        """A span has ended. The calls under it are now under its parent, unless they are a tool's own."""
        for call in list(self._waiting_for_span.get(span_id, ())):
            self._record_or_wait(call, None)
        calls = self._index.beneath.pop(span_id, ())
        if tool_start is not None:
            for call in calls:
                call.not_before = tool_start
        elif parent_id and calls:
            self._index.put_beneath(parent_id, calls)
