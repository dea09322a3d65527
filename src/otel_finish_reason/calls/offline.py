"""Records from spans that have already ended: in an exporter, or in a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec

from ..contract.facts import Facts, label
from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import MARKERS, SpanView, is_tool, read_span, stored
from ..providers.values import items
from .ledger import Ledger, says_nothing

_NO_ATTRIBUTES: dict[str, object] = {}
_SCALARS = frozenset({str, int, type(None)})
_LONGEST_WAIT = 600 * 10**9  # in the spans' own time


class Seen(SpanView, gc=False):
    """What matters of one span, without its attributes."""

    facts: Facts | None = None
    record: Record | None = None
    """The record that our processor put on it."""
    joined: tuple[int, ...] = ()
    """Earlier spans that the processor found to be this call."""
    pending: bool = False
    tool: bool = False


def sight(span: SpanView) -> Seen:
    """Summarise a span. `generation.*` wins over every dialect."""
    attributes = span.attributes
    seen = Seen(span.trace_id, span.span_id, span.parent_id, "", "", None, span.start, span.end, False, _NO_ATTRIBUTES)
    if MARKERS.isdisjoint(attributes):
        return seen
    verdict = attributes.get(stored.CONTRACT)
    if verdict is None or verdict == stored.PENDING:
        seen.facts, seen.pending = read_span(span), verdict is not None
        seen.tool = seen.facts is None and is_tool(span.name, attributes)
    elif stored.SPAN_TYPE in attributes and (record := stored.read_record(span)) is not None:
        seen.record, seen.span_id = record, int(record.span_id, 16)
    elif stored.SPAN_TYPE in attributes or stored.JUDGED_BY in attributes:
        seen.facts = stored.read_fields(attributes, "generation.")
        if verdict == stored.NOT_JUDGED:
            seen.facts.native = stored.NOT_JUDGED
    seen.joined = joined_spans(attributes.get(stored.JOINED))
    if seen.facts is not None:
        if not _SCALARS.issuperset(map(type, reasons := seen.facts.reasons)):
            # Any list or object reads as an unrecognised reason, and this one may be too deep to pickle.
            seen.facts.reasons = [() if isinstance(each, (dict, list, tuple)) else each for each in reasons]
        seen.name, seen.scope, seen.service = span.name, span.scope, label(span.service)
    return seen


def joined_spans(value: object) -> tuple[int, ...]:
    """Read the attribute that names earlier spans of a call."""
    try:
        return tuple(int(span_id, 16) for span_id in items(value))
    except (TypeError, ValueError):
        return ()


def join(spans: Iterable[Seen], policy: Policy | None = None) -> Iterator[Record]:
    """Give one record for each call among spans in any order. A span that lies twice counts once."""
    unique: dict[int, Seen] = {}
    for seen in spans:
        if (key := _wide(seen, seen.span_id)) not in unique or seen.record:
            unique[key] = seen
    covered = {span_id for seen in unique.values() if seen.record for span_id in seen.joined}
    ledger = Ledger(policy or Policy())
    next_release = 0
    for seen in _in_ending_order(unique):
        span_id, parent_id = _wide(seen, seen.span_id), _wide(seen, seen.parent_id)
        if seen.record is not None:
            yield seen.record
        if seen.facts is None and span_id not in ledger.beneath:
            continue
        wide = msgspec.structs.replace(seen, span_id=span_id, parent_id=parent_id)
        if seen.facts is None or seen.span_id in covered:
            ledger.passed(wide, seen.tool)
            continue
        call, record = ledger.sight(wide, seen.facts)
        if record is not None and says_nothing(record):
            ledger.hold(call, 0, seen.end + _LONGEST_WAIT)
        elif record is not None:
            ledger.settle(call, record)
        if seen.end >= next_release:
            ledger.release(seen.end)
            next_release = seen.end + _LONGEST_WAIT
        yield from ledger.take()
    ledger.release()
    yield from ledger.take()


def _in_ending_order(spans: dict[int, Seen]) -> list[Seen]:
    """Sort as the spans ended. Where a coarse clock gives two the same end, the inner one was first."""
    order = sorted(spans.values(), key=attrgetter("span_id"))
    order.sort(key=attrgetter("start"), reverse=True)
    order.sort(key=attrgetter("end"))
    return order


def _wide(seen: Seen, span_id: int) -> int:
    """A span id is unique only within its trace."""
    return span_id and seen.trace_id << 64 | span_id
