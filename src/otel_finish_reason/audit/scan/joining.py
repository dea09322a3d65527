"""Turn the raw spans of all parts into records, one for each call, in bounded memory.

The spans wait in buckets, by trace. Workers join a few buckets at a time, since the spans of a call nearly always
share a trace. The traces that may share a call with another, and any bucket too large to hold, are instead sorted by
time on the workers, and joined here as one stream.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import merge
from itertools import starmap
from operator import itemgetter
from typing import TypeVar

import msgspec

from ...calls.offline import SpanSummary, ending_order, join, join_in_order
from ...contract.policy import Policy
from ...contract.record import Record
from ..input.batch import Batch, Rest
from ..input.decode import decode_text
from ..input.parts import Part
from .crossing import Crossing, find_crossing
from .part_reader import Job, Notes, T, read_part, selected
from .selection import Selection
from .spill import Spill, framed, put_aside, slices, unpacked
from .summarising import add_labels, restored
from .workers import Workers

SPANS_AT_ONCE = 16_000
"""So many are too few to share out, and are the window in which a stream sorted by time is joined."""
SPANS_A_TASK = 4000
"""Few enough to stay in the processor's cache."""
LARGEST_BUCKET = 80_000
_RECORDS_AT_ONCE = 2000
_ALREADY_STORED = -1
"""The place of a span whose record is to be left out."""

_encode = msgspec.json.Encoder().encode

R = TypeVar("R")
Joined = Iterable[tuple[int, int, bytes]]
"""Each record as JSON, after the number and the place of its span."""


class Joiner:
    def __init__(
        self, spans: Spill, with_records: list[Part], job: Job, workers: Workers, counts: Counter[str]
    ) -> None:
        self._spans, self._with_records = spans, with_records
        self._job, self._counts = msgspec.structs.replace(job, requests=None), counts
        self._is_large = spans.size() > SPANS_AT_ONCE
        self._map = workers.map if self._is_large and workers.are_worth_using(large=True) else starmap
        self._folder = job.scratch if self._is_large else None

    def fill(self, tally: T, make_tally: Callable[[], T]) -> None:
        for later, counts in self._joined(partial(_tallied, make_tally, self._job.select)):
            tally.merge(later)
            self._counts.update(counts)

    def batches(self) -> Iterator[Batch]:
        """Yield the records in the order in which their spans lie."""
        runs = [put_aside(frames, self._folder) for frames in self._joined(framed)]
        return _batches(merge(*runs), self._job.select, self._counts)

    def _joined(self, use: Callable[[Joined], R]) -> Iterator[R]:
        """Yield what `use` makes of the records, some at a time. It runs where they were joined."""
        stored, runs, policy = Spill(self._folder), [], self._job.policy
        for ids in self._map(_stored_ids, ((part, self._job) for part in self._with_records)):
            stored.merge(ids)
        crossing = None
        if self._is_large:
            crossing = find_crossing(self._spans, (task[0] for task in self._tasks()), self._map, self._folder)
        tasks = (
            (pieces, whole, list(stored.pieces(buckets)), crossing and crossing.within(buckets), policy, use)
            for pieces, whole, buckets in self._tasks()
        )
        for result, frames in self._map(_join, tasks):
            runs.append(put_aside(frames, self._folder))
            yield result
        by_time = join_in_order(slices(merge(*runs, key=ending_order), SPANS_AT_ONCE), policy)
        yield from (use(_in_input_order(some)) for some in slices(by_time, SPANS_AT_ONCE))

    def _tasks(self) -> Iterator[tuple[list[bytes], bool, range]]:
        """Yield as many spans as a worker can hold, whether they are whole traces, and the buckets they are from."""
        for buckets in self._spans.ranges(SPANS_A_TASK if self._is_large else SPANS_AT_ONCE):
            if self._spans.size(buckets) <= LARGEST_BUCKET:
                yield list(self._spans.pieces(buckets)), True, buckets
            else:
                yield from (([piece], False, buckets) for piece in self._spans.pieces(buckets))


def _join(
    pieces: list[bytes],
    whole_traces: bool,
    stored_ids: list[bytes],
    crossing: Crossing | None,
    policy: Policy,
    use: Callable[[Joined], R],
) -> tuple[R, list[bytes]]:
    """Use the records of the traces that stand alone, and return the spans of the others as a sorted run."""
    spans = restored(pieces)
    add_labels(spans, whole_traces=whole_traces)
    if stored := set(unpacked(stored_ids)):
        for span in spans:
            if (span.trace_id, span.span_id) in stored:
                # The call is still joined, so that its other spans give no record either.
                span.place = _ALREADY_STORED
    alone, others = ([], spans) if not whole_traces else crossing.divide(spans) if crossing else (spans, [])
    return use(_in_input_order(join(alone, policy))), framed(sorted(others, key=ending_order))


def _in_input_order(joined: Iterable[tuple[SpanSummary, Record]]) -> Joined:
    found = [(span.number, span.place, _encode(record)) for span, record in joined if span.place != _ALREADY_STORED]
    return sorted(found, key=itemgetter(0))


def _batches(joined: Joined, select: Selection, counts: Counter[str]) -> Iterator[Batch]:
    for some in slices(joined, _RECORDS_AT_ONCE):
        _, places, lines = zip(*some, strict=True)
        yield selected(decode_text(list(lines), places, Rest()), select, counts)


def _tallied(make_tally: Callable[[], T], select: Selection, joined: Joined) -> tuple[T, Counter[str]]:
    tally, counts = make_tally(), Counter[str]()
    for batch in _batches(joined, select, counts):
        tally.add(batch)
    return tally, counts


def _stored_ids(part: Part, job: Job) -> Spill:
    """List the calls that a part has records of, as when a folder has both the audit file and the spans."""
    ids = Spill(None)
    for batch in read_part(part, 0, msgspec.structs.replace(job, select=Selection()), Notes(), None):
        for row in batch.rows:
            try:
                trace_id, span_id = int(row.trace_id or "", 16).to_bytes(16, "big"), int(row.span_id or "", 16)
            except (ValueError, OverflowError):
                continue  # It is no span's record.
            ids.add(trace_id, (trace_id, span_id))
    return ids
