"""Records from spans that have already ended: in an exporter, or in a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import msgspec

from ..contract.derive import judge, make_record
from ..contract.facts import Facts, as_name
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import ORDINARY, SpanView, Traits, is_tool, may_matter, own_attributes, read_span, semconv
from ..providers.values import items
from .call import Observation, Wait
from .tracker import Due, Tracker

_LONGEST_WAIT = 600 * 10**9  # in the spans' own time
_REMEMBERED = 16384
"""A file may hold a whole fleet's calls, many at a time. The tracker files each under every library, so they share."""


class SpanSummary(msgspec.Struct, array_like=True, gc=False):
    """What matters of one span, in a form that MessagePack holds. The fields that `SpanView` has are as there."""

    trace_id: bytes
    span_id: int
    parent_id: int
    start: int
    end: int
    service: str | None
    number: int
    """Its position among the spans of a file."""
    place: int
    tool: bool = False
    facts: Facts | None = None
    name: str = ""
    scope: str = ""
    traits: Traits | None = None
    """None stands for the ordinary ones."""
    record: Record | None = None
    """The record that our processor put on it."""
    joined: Sequence[int] = ()
    """Earlier spans that the processor found to be this call."""
    pending: bool = False
    labels: dict[str, str] | None = None


def summarise(span: SpanView, number: int = 0, place: int = 0) -> SpanSummary:
    """Summarise a span. `generation.*` wins over every dialect."""
    attributes, trace_id = span.attributes, span.trace_id.to_bytes(16, "big")
    summary = SpanSummary(trace_id, span.span_id, span.parent_id, span.start, span.end, span.service, number, place)
    if not may_matter(span.name, attributes):
        return summary
    facts, verdict = None, attributes.get(own_attributes.CONTRACT)
    if verdict is None or verdict == own_attributes.PENDING:
        if (found := read_span(span)) is None:
            summary.tool = is_tool(span.name, attributes)
        else:
            facts, traits = found
            if traits is not ORDINARY:
                summary.traits = traits
            if verdict is not None:
                facts.labels = own_attributes.read_labels(attributes)
    elif own_attributes.SPAN_TYPE in attributes and (record := own_attributes.read_record(span)) is not None:
        summary.record, summary.span_id = record, int(record.span_id, 16)
    elif own_attributes.SPAN_TYPE in attributes or own_attributes.JUDGED_BY in attributes:
        facts = own_attributes.read_fields(attributes, own_attributes.PREFIX)
        if verdict == own_attributes.NOT_JUDGED:
            facts.native = own_attributes.NOT_JUDGED
    if verdict is not None:
        summary.pending = verdict == own_attributes.PENDING
        summary.joined = _joined_spans(attributes.get(own_attributes.JOINED))
    if facts is not None:
        if len(reasons := facts.reasons) != 1 or type(reasons[0]) is not str:
            # Any list or object reads as an unrecognised reason, and this one may be too deep to pickle.
            facts.reasons = [() if isinstance(each, (dict, list, tuple)) else each for each in reasons]
        summary.facts, summary.name, summary.scope, summary.service = (
            facts,
            span.name,
            span.scope,
            as_name(span.service),
        )
    return summary


def track(tracker: Tracker, summary: SpanSummary, policy: Policy, wait: Wait | None) -> Due:
    """Tell the tracker of a span that has ended. `wait` applies where it does not say how its call ended."""
    if summary.facts is None:
        if summary.span_id not in tracker.watched_spans:
            return []
        return tracker.other_span_ended(summary.span_id, summary.parent_id, summary.start if summary.tool else None)
    seen = Observation(
        kind="span",
        trace_id=int.from_bytes(summary.trace_id, "big"),
        span_id=summary.span_id,
        parent_id=summary.parent_id,
        name=summary.name,
        library=summary.scope,
        service=summary.service,
        start=summary.start,
        end=summary.end,
        facts=summary.facts,
        traits=summary.traits or ORDINARY,
        verdict=judge(summary.facts, policy),
        policy=policy,
        summary=summary,
    )
    if wait is not None and summary.name in semconv.DIALECT.events:
        # A log event waits for the span that it was sent under, which has the call's id and often its cap.
        wait = Wait(summary.parent_id, wait.deadline, only_if_silent=False)
    if wait is not None and wait.only_if_silent and not seen.is_silent:
        wait = None  # Nothing is in flight here, so it would not wait, and the tracker has a shorter way for that.
    return tracker.span_ended(seen, wait)[1]


def _joined_spans(value: object) -> tuple[int, ...]:
    """Read the attribute that names earlier spans of a call."""
    try:
        return tuple(int(span_id, 16) for span_id in items(value))
    except (TypeError, ValueError):
        return ()


def ending_order(span: SpanSummary) -> tuple[int, int, int, int]:
    """Sort as the spans ended. Where a coarse clock gives two the same end, the inner one was first."""
    return span.end, -span.start, span.span_id, span.number


def join(spans: list[SpanSummary], policy: Policy) -> Iterable[tuple[SpanSummary, Record]]:
    """Join spans that are all at hand, in any order. Give each record with its span."""
    if _may_share_calls(spans):
        return join_in_order([sorted(spans, key=ending_order)], policy)
    return ((span, _own_record(span, span.facts, policy)) for span in spans if span.facts is not None)


def _own_record(span: SpanSummary, facts: Facts, policy: Policy) -> Record:
    verdict, trace, service = judge(facts, policy), int.from_bytes(span.trace_id, "big"), span.service
    return make_record(facts, verdict, policy, trace_id=trace, span_id=span.span_id, end_time=span.end, service=service)


def _may_share_calls(spans: list[SpanSummary]) -> bool:
    """Tell whether two spans could be one call. It allows for each test in `matching` that one library can pass."""
    calls = [span for span in spans if span.facts is not None]
    libraries = {call.scope for call in calls}
    if len(libraries) != 1 or "" in libraries:  # A span that names no library may be anyone's.
        return True
    if [span for span in spans if span.record or (span.traits and span.traits.part != "whole")]:
        return True
    ids = {call.span_id for call in calls}
    has_copies = len(ids) < len(calls) and len({(call.trace_id, call.span_id) for call in calls}) < len(calls)
    # A span inside a call, such as that of its HTTP request, is harmless where it is no call and has none inside it.
    inside = {span.span_id for span in spans if span.parent_id in ids}
    may_nest = not inside.isdisjoint(ids) or any(span.parent_id in inside for span in spans)
    named = {(call.facts.response_id, call.name) for call in calls if call.facts and call.facts.response_id}
    return has_copies or may_nest or len(dict(named)) < len(named)


def join_in_order(chunks: Iterable[list[SpanSummary]], policy: Policy) -> Iterator[tuple[SpanSummary, Record]]:
    """Join spans that come in `ending_order`, holding a few chunks at a time. Yield each record with its span.

    The spans are used up: their ids are widened in place.
    """
    tracker = Tracker()
    libraries: set[str] = set()
    watched, wait, next_expiry = tracker.watched_spans, Wait(0, 0), 0
    for spans in _each_once(chunks):
        libraries.update([span.scope for span in spans if span.facts is not None])
        tracker.make_room(_REMEMBERED // (len(libraries) or 1))
        for span in spans:
            if span.record is not None:
                yield span, span.record
            if span.facts is None and span.span_id not in watched:
                continue
            # Waits end only at an expiry, so the spans between two expiries can share one: until the second.
            if span.end >= next_expiry:
                due = tracker.expire(span.end)
                next_expiry, wait = span.end + _LONGEST_WAIT, Wait(0, span.end + 2 * _LONGEST_WAIT)
                yield from ((call.main.summary, call.main.record()) for call in due)
            for call in track(tracker, span, policy, wait):
                yield call.main.summary, call.main.record()
    yield from ((call.main.summary, call.main.record()) for call in tracker.expire())


def _each_once(chunks: Iterable[list[SpanSummary]]) -> Iterator[list[SpanSummary]]:
    """Leave out the copies of a span, and the facts of one whose call has its record on another. Widen the ids.

    It looks one chunk ahead and one behind. A span further than that from its copy, or from its call's record, gives
    a record too many and loses none.
    """
    earlier: set[int] = set()
    earlier_records: list[SpanSummary] = []
    for chunk, following in pairwise(chain(chunks, [[]])):
        records = [span for span in chunk if span.record is not None]
        nearby = earlier_records + records + [span for span in following if span.record is not None]
        # A record may lie on a child span, under the id of a span that ended without one.
        recorded = {int.from_bytes(span.trace_id, "big") << 64 | span.span_id for span in nearby}
        covered = {span_id for span in nearby for span_id in span.joined}
        given: set[int] = set()
        kept = []
        for span in chunk:
            trace = int.from_bytes(span.trace_id, "big") << 64  # A span id is unique only within its trace.
            span_id = trace | span.span_id
            mark = span_id if span.record is None else ~span_id  # A record is no copy of the bare span of its id.
            if mark not in given and mark not in earlier and mark not in recorded:
                given.add(mark)
                if span.span_id in covered:
                    span.facts = None
                span.span_id, span.parent_id = span_id, span.parent_id and trace | span.parent_id
                kept.append(span)
        yield kept
        earlier, earlier_records = given, records
