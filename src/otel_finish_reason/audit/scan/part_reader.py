"""Read one part of the input. This is the work that runs on every core, or on every machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

import msgspec

from ...contract.facts import Facts
from ...contract.policy import Policy
from ...contract.record import Record, encode_lines
from ..input.batch import Batch, Rest
from ..input.decode import decode_block, decode_text
from ..input.errors import Damaged, Refused, describe
from ..input.parts import Part, blocks
from .selection import Selection
from .spill import Spill
from .workers import stop_if_asked

PLACE_BITS = 40
"""A place is one integer: a part's number above these bits, and in them a line within the part, from 0."""
DAMAGE_LISTED = 20

T = TypeVar("T", bound="Tally")


class Tally(Protocol):
    """What a command keeps of the records. Each part fills one of its own, and they are merged in order."""

    def add(self, batch: Batch) -> object: ...

    def merge(self: T, later: T) -> None: ...


class Job(msgspec.Struct, frozen=True):
    """What a worker needs to know of the source."""

    select: Selection
    policy: Policy
    requests: Mapping[str, Facts] | None
    scratch: str | None
    """A folder for spans that wait to be joined, where the worker shares one with the caller."""


class Notes(msgspec.Struct):
    """All that a part gave besides its records and its spans."""

    lines: int = 0
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    damage: list[tuple[int, str]] = []
    refusal: tuple[int | None, str] | None = None
    """Where reading stopped, if it had begun, and why."""


def tally_part(make_tally: Callable[[], T], part: Part, number: int, job: Job) -> tuple[T, Notes, Spill]:
    tally, notes, spill = make_tally(), Notes(), Spill(job.scratch)
    for batch in read_part(part, number, job, notes, spill, lambda _size: stop_if_asked()):
        tally.add(batch)
    return tally, notes, spill


def read_part(
    part: Part,
    number: int,
    job: Job,
    notes: Notes,
    spill: Spill | None,
    advance: Callable[[int], None] | None = None,
    *,
    follow: bool = False,
) -> Iterator[Batch]:
    """Yield the selected records of each block, which may be none. Raw spans go to `spill`, and all else to `notes`."""
    first = number << PLACE_BITS
    for batch, rest in _with_transcript(_decoded(part, first, notes, advance, follow=follow)):
        notes.counts["stored"] += len(batch.rows)
        if rest.spans and spill is not None:
            from .summarising import spill_spans  # The dialects load only for input that has spans.

            spill_spans(rest, first + notes.counts["spans"], job.policy, spill, notes.counts)
        if rest.calls:
            yield selected(_logged_calls(rest, job, notes.counts), job.select, notes.counts)
        _take(rest, notes)
        yield selected(batch, job.select, notes.counts)


def selected(batch: Batch, selection: Selection, counts: Counter[str]) -> Batch:
    """Return those records of a batch that the filters select, and count them."""
    counts["records"] += len(batch.rows)
    if batch.has_links:  # A cut was made good even where a filter leaves out the call that did it.
        batch.made_good = [
            (span_id, None if index else row.output)
            for row in batch.rows
            if row.recovers
            for index, span_id in enumerate(row.recovers)
        ]
    batch, undated = selection.apply(batch)
    counts["selected"] += len(batch.rows)
    counts["undated"] += undated
    # Finding no cut is a result, and not empty input, so this filter comes after the count.
    return selection.narrow_to_cuts(batch)


def as_batch(records: Sequence[Record], places: Sequence[int]) -> Batch:
    """Return records as if they had been read from a file."""
    return decode_text(encode_lines(records).splitlines(), places, Rest()) if records else Batch([], [], [])


def _decoded(
    part: Part, first: int, notes: Notes, advance: Callable[[int], None] | None, *, follow: bool
) -> Iterator[tuple[Batch, Rest]]:
    try:
        for layout, block in blocks(part, first, advance, follow=follow):
            yield from decode_block(layout, block)
            notes.lines = block.next - first
    except Damaged as error:
        _take(Rest(damage=[(first + notes.lines, str(error))]), notes)
    except Refused as error:
        notes.refusal = (first + notes.lines if notes.lines or part.start else None, str(error))
    except OSError as error:
        notes.refusal = (None, describe(error))


def _with_transcript(decoded: Iterator[tuple[Batch, Rest]]) -> Iterator[tuple[Batch, Rest]]:
    """Turn the lines of a transcript into spans. Those of its last messages follow the last block."""
    transcript = None
    for batch, rest in decoded:
        if rest.transcript:
            from ..input.exports.claude_code import Transcript

            (transcript := transcript or Transcript()).read(rest)
        yield batch, rest
    if transcript:
        transcript.release(rest := Rest())
        yield Batch([], [], []), rest


def _logged_calls(rest: Rest, job: Job, counts: Counter[str]) -> Batch:
    from ..input.replies import facts_of, record_of

    records, places = [], []
    for place, call in rest.calls:
        asked = job.requests.get(call.job_id or "") if job.requests else None
        try:
            records.append(record_of(call, facts := facts_of(call, asked), job.policy))
        except RecursionError:
            rest.damage.append((place, "the reply is nested too deeply"))
            continue
        places.append(place)
        counts["no_request"] += job.requests is not None and asked is None and call.request is None
        counts["model_names"] += facts.model is not None
    return as_batch(records, places)


def _take(rest: Rest, notes: Notes) -> None:
    notes.counts.update(rest.ignored, damaged=len(rest.damage))
    notes.damage += rest.damage[: DAMAGE_LISTED - len(notes.damage)]
