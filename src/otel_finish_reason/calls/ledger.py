"""Decide, as each span ends, whether it is a new call or another view of one."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain

from ..contract.derive import derive
from ..contract.facts import Facts, fill
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import SpanView
from .call import LATE, Call, agreement, ids_differ

REMEMBERED = 4096
"""Calls of each library that a later span can still be matched to. As many again may wait or be in flight."""

_MOST_SCOPES = 32
_MOST_BENEATH = 64
_SPAN_ID = 2**64 - 1


class Ledger:
    """Not thread-safe. Span ids may carry higher bits to keep them apart; a record has the low 64."""

    def __init__(self, policy: Policy, settled: Callable[[Call, Record], None] | None = None) -> None:
        self.policy = policy
        self._settled = settled
        self._ready: list[Record] = []
        self.waiting: dict[Call, None] = {}
        self.beneath: dict[int, list[Call]] = {}
        """For a span that has not ended, the latest calls made under it."""
        self._in_flight: dict[Call, None] = {}
        self._recent: dict[str, list[Call]] = {}
        self._index: dict[int | str, Call] = {}
        """By the id of any of its spans, and by response id."""

    def sight(self, span: SpanView, facts: Facts) -> tuple[Call, Record | None]:
        """Place a generation's span. With its call comes the record that it would give, or None if another does.

        The owner then calls `settle` or `hold`.
        """
        index, call = self._index, None
        if (
            facts.response_id in index
            or span.parent_id in index
            or span.span_id in self.beneath
            or facts.habit is not None
            or self._in_flight
            or len(self._recent) > (span.scope in self._recent)
            or not span.scope  # any of the recent calls may be another library's
        ):
            call = self._match(span, facts)
            if call is not None and call.record is not None and _supersedes(call, facts):
                call = None
        if call is None:
            call = Call(
                span.trace_id,
                span.span_id,
                span.parent_id,
                span.scope,
                span.name,
                span.service,
                span.start,
                span.end,
                facts,
            )
            self._remember(call)
        elif call.captured or call.record is not None:
            call.others = (*call.others[-_MOST_BENEATH:], (span.span_id, span.scope, span.name))
        else:
            self._take_over(call, span, facts)
        if facts.habit is not None:
            call.unfollowed = facts.habit == "reports_later" or (call.unfollowed and facts.habit != "follows_request")
        index[span.span_id] = call
        if span.span_id in self.beneath:
            self.passed(span, keeping=call)
        self._note_beneath(span.parent_id, call)
        if call.captured or call.record is not None:
            return call, None
        if facts.response_id is not None:
            index[facts.response_id] = call
        return call, derive(facts, self.policy, span.trace_id, span.span_id & _SPAN_ID, span.end, span.service)

    def settle(self, call: Call, record: Record | None = None) -> Record:
        """Give a call its record."""
        call.record = record = record or derive(
            call.facts, self.policy, call.trace_id, call.span_id & _SPAN_ID, call.end, call.service
        )
        call.facts.content = None
        if self.waiting:
            self.waiting.pop(call, None)
        self._ready.append(record)
        if self._settled is not None:
            self._settled(call, record)
        return record

    def take(self) -> list[Record]:
        """Return the records that have been settled since the last time."""
        records, self._ready = self._ready, []
        return records

    def hold(self, call: Call, until: int, deadline: float) -> None:
        """Keep a call's record back for a span that may say more."""
        call.until, call.deadline = until, deadline
        self.waiting[call] = None
        if len(self.waiting) > REMEMBERED:
            self.settle(next(iter(self.waiting)))

    def release(self, now: float = float("inf")) -> None:
        """Settle the calls that have waited past their deadline."""
        for call in [call for call in self.waiting if call.deadline <= now]:
            self.settle(call)

    def forget(self, span_ids: tuple[int, ...]) -> bool:
        """Drop the calls of these spans, whose record has come from elsewhere. False is "one has its own already"."""
        calls = [call for span_id in span_ids if (call := self._index.get(span_id)) and call.span_id == span_id]
        for call in calls:
            self.waiting.pop(call, None)
        return all(call.record is None for call in calls)

    def passed(self, span: SpanView, tool: bool = False, keeping: Call | None = None) -> None:
        """Note that a span has ended. The calls under it are now under its parent, unless they are a tool's own."""
        for call in self.beneath.pop(span.span_id, ()):
            if call is not keeping:
                if call.until == span.span_id and call in self.waiting:
                    self.settle(call)
                if tool:
                    call.not_before = span.start
                else:
                    self._note_beneath(span.parent_id, call)

    def take_off(self, call: Call) -> None:
        """Note a request on the wire."""
        self._in_flight[call] = None
        if len(self._in_flight) > REMEMBERED:
            del self._in_flight[next(iter(self._in_flight))]
        self._note_beneath(call.parent_id, call)

    def land(self, call: Call) -> Record:
        """Settle a call whose reply has been read."""
        self._in_flight.pop(call, None)
        self._remember(call)
        if call.facts.response_id is not None:
            self._index[call.facts.response_id] = call
        return self.settle(call)

    def _take_over(self, call: Call, span: SpanView, facts: Facts) -> None:
        """Make this span the one that gives a waiting call's record."""
        fill(facts, call.facts)
        self._index.pop(call.facts.response_id or "", None)
        call.others = (*call.others[-_MOST_BENEATH:], (call.span_id, call.scope, call.name))
        call.trace_id, call.span_id, call.parent_id = span.trace_id, span.span_id, span.parent_id
        call.scope, call.name, call.service, call.facts = span.scope, span.name, span.service, facts
        call.start, call.end = min(call.start, span.start), span.end

    def _match(self, span: SpanView, facts: Facts) -> Call | None:
        follows = facts.habit == "follows_request"
        nested = self.beneath.get(span.span_id, ())
        if (call := self._index.get(facts.response_id or "")) is not None:
            # A cache or a stub server repeats an id, so the same library's second span is a second call.
            related = call in nested or call is self._index.get(span.parent_id)
            repeated = call.has_span_of(span.scope, span.name) and not (related and not call.others)
            if call in nested or (not repeated and (follows or span.start <= call.end + LATE)):
                return call
        for call in reversed(nested):
            if not ids_differ(call.facts, facts) and not _is_earlier_attempt(call, facts):
                return call
        if (call := self._index.get(span.parent_id)) is not None and span.start <= call.end:
            again = any(other[1:] == (span.scope, span.name) for other in call.others)
            if not again and not ids_differ(call.facts, facts):
                return call
        if follows:
            for call in chain(self.waiting.copy(), self._in_flight.copy(), *map(reversed, [*self._recent.values()])):
                related = call.trace_id == span.trace_id or not span.parent_id
                if call.unfollowed and related and agreement(call, span, facts) is not None:
                    return call
        return self._overlapping(span, facts)

    def _overlapping(self, span: SpanView, facts: Facts) -> Call | None:
        """Find the call that fits best among those that ran when this span did."""
        earliest = span.start - LATE if facts.habit == "starts_late" else span.start
        candidates = [*self._in_flight]
        for scope, calls in [*self._recent.items()]:
            if scope != span.scope or not scope:
                for call in reversed(calls):
                    if call.end < earliest:
                        break
                    candidates.append(call)
        best, best_rank = None, (False, 0, 0)
        for call in candidates:
            # With no enclosing span, each library starts a trace of its own.
            if call.trace_id != span.trace_id and call.parent_id and span.parent_id:
                continue
            if call.start > span.end or span.start < call.not_before:
                continue
            free = not call.has_span_of(span.scope, None if span.scope else span.name)
            if (free or call.captured) and (score := agreement(call, span, facts)) is not None:
                # Look-alike calls can take each other's spans. One left over is still no new call.
                if not free and (score < 0 or call.start < span.start):
                    continue
                rank = (free, score, -abs(span.end - (call.end or span.end)) - abs(span.start - call.start))
                if best is None or rank > best_rank:
                    best, best_rank = call, rank
        return best

    def _note_beneath(self, span_id: int, call: Call) -> None:
        if not span_id:
            return
        if (calls := self.beneath.get(span_id)) is None:
            self.beneath[span_id] = [call]
            if len(self.beneath) > 2 * REMEMBERED:
                for stale in [*self.beneath][:REMEMBERED]:
                    self.beneath.pop(stale, None)
        elif calls[-1] is not call:
            calls.append(call)
            if len(calls) > 2 * _MOST_BENEATH:
                calls[:-_MOST_BENEATH] = filter(self.waiting.__contains__, calls[:-_MOST_BENEATH])

    def _remember(self, call: Call) -> None:
        if (calls := self._recent.get(call.scope)) is None:
            calls = self._recent.setdefault(call.scope if len(self._recent) < _MOST_SCOPES else "", [])
        calls.append(call)
        if len(calls) > REMEMBERED + 256:
            forgotten, calls[:256] = calls[:256], []
            pop = self._index.pop
            for old in forgotten:
                pop(old.span_id, None)
                pop(old.facts.response_id or "", None)
                for span_id, _, _ in old.others:
                    pop(span_id, None)
            if len(self._index) > 16 * REMEMBERED * len(self._recent):  # spans that joined calls already forgotten
                self._index.clear()


def says_nothing(record: Record) -> bool:
    """Tell whether a record leaves it open how the call ended."""
    return record.finish_reason == "unknown" and record.error_type is None


def _is_earlier_attempt(call: Call, facts: Facts) -> bool:
    """A refused request under a span that got a reply was retried out of our sight."""
    refused = call.facts.error_type is not None and call.facts.response_id is None and not call.captured
    return refused and facts.error_type is None and any(facts.reasons) and bool(facts.output_tokens)


def _supersedes(call: Call, facts: Facts) -> bool:
    """A span that tells the ending after the wait for it ran out gives a second record, so that no cut is lost."""
    return not call.captured and not any(call.facts.reasons) and call.facts.error_type is None and any(facts.reasons)
