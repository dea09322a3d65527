"""Turn the raw spans of all parts into records, one for each call."""

from __future__ import annotations

from collections.abc import Iterator

from ..calls.offline import Seen, join
from ..contract.policy import Policy
from ..contract.record import Record, encode_lines
from .decode import Batch, Rest, decode_text
from .parts import Part
from .reading import read_into
from .selection import Selection

_RECORDS_AT_ONCE = 2000


def joined(spans: list[Seen], places: list[int], with_records: list[Part], policy: Policy | None) -> Iterator[Batch]:
    """Yield the records in the order in which their spans lie, as if they had been read from a file."""
    records = list(join(spans, policy))
    if with_records:
        records = _not_stored(records, with_records)
    first_seen = {spans[i].trace_id << 64 | spans[i].span_id: i for i in reversed(range(len(spans)))}
    indices = [first_seen[int(f"{record.trace_id}{record.span_id}", 16)] for record in records]
    order = sorted(range(len(records)), key=indices.__getitem__)
    for start in range(0, len(order), _RECORDS_AT_ONCE):
        some = order[start : start + _RECORDS_AT_ONCE]
        lines = encode_lines([records[i] for i in some]).splitlines()
        yield decode_text(lines, [places[indices[i]] for i in some], Rest())


def _not_stored(records: list[Record], parts: list[Part]) -> list[Record]:
    """Leave out the calls whose records the input also holds, as when a folder has both the audit and the spans."""
    left = {(record.trace_id, record.span_id): record for record in records}

    def strike(batch: Batch) -> None:
        for row in batch.rows:
            left.pop((row.trace_id, row.span_id), None)

    for part in parts:
        read_into(strike, part, 0, Selection())
    return list(left.values())
