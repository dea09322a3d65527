"""Read a source: into a tally on many workers, or batch by batch in this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from math import ceil
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from ...contract.facts import Facts
from ...contract.policy import Policy
from ..input.batch import Batch
from ..input.files import Found
from ..input.parts import STDIN, Part, divide
from .part_reader import Job, Notes, T, read_part, tally_part
from .reading import Reading
from .recovery import Recoveries, Recovering
from .source import Source
from .spill import Spill
from .workers import Workers, cores

if TYPE_CHECKING:
    from .joining import Joiner

_SMALLEST_PART, _LARGEST_PART = 2 << 20, 64 << 20
_PARTS_A_JOB = 4
_ALWAYS_FITS = 1 << 18
"""Bytes on disk, compressed or not, whose spans need no folder to wait in."""


def scan(source: Source, make_tally: Callable[[], T]) -> tuple[T, Reading]:
    """Fill a tally with each selected generation. `make_tally` and its results must pickle."""
    reading = Reading(source)
    with ExitStack() as resources:
        tally = _Scan(source, reading, resources).tally(make_tally)
    reading.conclude()
    return tally, reading


def batches(source: Source, reading: Reading) -> Iterator[Batch]:
    """Yield the selected generations: the records in the order in which they lie, and then those of raw spans."""
    with ExitStack() as resources:
        reader = _Scan(source, reading, resources)
        found = reader.lost_cuts() if source.select.cuts_only else reader.batches()
        yield from (batch for batch in found if batch.rows)
    reading.conclude()


class _Scan:
    def __init__(self, source: Source, reading: Reading, resources: ExitStack) -> None:
        self._source, self._reading = source, reading
        found = Found(source.paths)
        reading.note_files(found)
        jobs = cores() if source.jobs is None else source.jobs
        if jobs < 1 or (source.part_bytes is not None and source.part_bytes < 1):
            raise ValueError("jobs and part_bytes must be at least 1")
        size = sum(file.size or 0 for file in found.files)
        part_bytes = source.part_bytes or _part_size(size, jobs)
        self._parts = [part for file in found.files for part in divide(file, part_bytes)]
        self._is_large = size > part_bytes and len(self._parts) > 1
        self._total = None if any(part.size is None for part in self._parts) else size
        self._done = 0

        scratch = None if self._total is not None and size < _ALWAYS_FITS else _scratch_folder(resources)
        self._job = Job(source.select, source.policy or Policy(), self._requests(), scratch)
        self._workers = resources.enter_context(closing(Workers(source.executor, jobs, scratch)))
        self._spans = Spill(scratch)
        self._with_records: list[Part] = []

    def lost_cuts(self) -> Iterator[Batch]:
        """Leave out the cuts that were recovered, unless someone is watching a stream that may have no end."""
        if any(part.path == STDIN for part in self._parts):
            yield from self.batches()
            return
        recoveries = Recoveries(self._job.scratch)
        yield from map(recoveries.hold, self.batches())
        yield from (batch.only([not row.recovered for row in batch.rows]) for batch in recoveries.released())

    def tally(self, make_plain_tally: Callable[[], T]) -> T:
        apart = self._workers.are_worth_using(large=self._is_large)
        job = self._job if self._workers.are_local else msgspec.structs.replace(self._job, scratch=None)
        make_tally = partial(Recovering, make_plain_tally, job.scratch)
        tally = Recovering(make_plain_tally, self._job.scratch)
        # A pipe can be read only by this process.
        tasks = ((make_tally, part, number, job) for number, part in enumerate(self._parts) if part.size is not None)
        with closing(self._workers.map(tally_part, tasks)) as results:
            for number, part in enumerate(self._parts):
                wanted = self._reading.begin_part(part)
                if apart and part.size is not None:
                    later, notes, spans = next(results)
                    if wanted:
                        tally.merge(later)
                        self._spans.merge(spans)
                        self._advance(part.size)
                        self._end_part(part, notes)
                elif wanted:
                    for batch in self._read_here(part, number):
                        tally.add(batch)
        if self._reading.counts["spans"]:
            self._joiner().fill(tally, make_tally)
        return tally.finished()

    def batches(self) -> Iterator[Batch]:
        for number, part in enumerate(self._parts):
            if not self._reading.begin_part(part):
                continue
            follow = part.path == STDIN
            # Someone who watches for cuts cannot wait for the end of a stream that has none.
            pause = _Pause() if follow and self._source.select.cuts_only else None
            for batch in self._read_here(part, number, follow=follow):
                yield batch
                if pause and self._spans.size() and pause.has_come():
                    yield from self._joiner().batches()
                    self._spans.clear()
        if self._spans.size():
            yield from self._joiner().batches()

    def _read_here(self, part: Part, number: int, *, follow: bool = False) -> Iterator[Batch]:
        notes = Notes()
        yield from read_part(part, number, self._job, notes, self._spans, self._advance, follow=follow)
        self._end_part(part, notes)

    def _end_part(self, part: Part, notes: Notes) -> None:
        self._reading.end_part(part, notes)
        if notes.counts["stored"] and part.size is not None:
            self._with_records.append(part)

    def _joiner(self) -> Joiner:
        from .joining import Joiner  # The dialects load only for input that has spans.

        return Joiner(self._spans, self._with_records, self._job, self._workers, self._reading.counts)

    def _requests(self) -> dict[str, Facts] | None:
        if not self._source.requests:
            return None
        from .requests import read_requests

        requests, problems = read_requests(self._source.requests)
        self._reading.problems += problems
        return requests

    def _advance(self, size: int) -> None:
        self._done += size
        if self._source.progress:
            self._source.progress(self._done, self._total)


class _Pause:
    """Tells when the writer to standard input has stopped for now, so that the spans so far can be joined."""

    _QUIET, _LONGEST_DELAY = 0.3, 2  # seconds

    def __init__(self) -> None:
        self._last = monotonic()

    def has_come(self) -> bool:
        from select import select

        # A busy service never falls quiet, so after a while it is enough to have caught up with it.
        patience = 0 if monotonic() - self._last > self._LONGEST_DELAY else self._QUIET
        if os.name == "posix" and select([0], [], [], patience)[0]:  # Windows cannot ask this of a pipe.
            return False
        self._last = monotonic()
        return True


def _part_size(size: int, jobs: int) -> int:
    """Give each job the same number of parts, so that none is left working alone at the end."""
    parts_a_job = max(_PARTS_A_JOB, ceil(size / jobs / _LARGEST_PART))
    return max(ceil(size / jobs / parts_a_job), _SMALLEST_PART)


def _scratch_folder(resources: ExitStack) -> str | None:
    """Return a private folder that goes when the scan ends. With nowhere to write, spans wait in memory."""
    from tempfile import TemporaryDirectory

    with suppress(OSError):
        return resources.enter_context(TemporaryDirectory(prefix="finish-reason-"))
    return None
