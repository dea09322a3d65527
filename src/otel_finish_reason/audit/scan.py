"""Map a tally over the parts of files and merge the results. Every command reads its input this way."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from ..contract.policy import Policy
from .parts import Part, Paths, divide, find
from .reading import DAMAGE_LISTED, PLACE_BITS, Notes, T, offer, read_apart, read_into
from .selection import Selection

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ..calls.offline import Seen

_SMALLEST_PART, _LARGEST_PART = 2 << 20, 32 << 20


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """What to read, and how. `check` documents each option."""

    paths: Paths
    select: Selection = Selection()
    policy: Policy | None = None
    skip_damaged: bool = False
    executor: Executor | None = None
    jobs: int | None = None
    part_bytes: int | None = None
    progress: Callable[[int, int | None], None] | None = None


class Problem(msgspec.Struct, frozen=True):
    """Something wrong with the input. `line` is a message's number in a length-prefixed file."""

    file: str | None
    line: int | None
    message: str
    fatal: bool = True
    """It keeps the command from giving a verdict."""


class Reading:
    """What a scan met on its way."""

    def __init__(self) -> None:
        self.files = 0
        self.counts: Counter[str] = Counter()
        self.problems: list[Problem] = []
        self.origins: list[tuple[str, int]] = []
        """Each part's file, and the number there of its first line."""

    @property
    def complete(self) -> bool:
        return not any(problem.fatal for problem in self.problems)

    def locate(self, place: int) -> tuple[str, int]:
        """Return the file and the line of a place."""
        number, line = divmod(place, 1 << PLACE_BITS)
        name, first = self.origins[number]
        return name, first + line


def scan(source: Source, make_tally: Callable[[], T]) -> tuple[T, Reading]:
    """Fill a tally with each selected generation. `make_tally` and its results must pickle."""
    reading, tally = Reading(), make_tally()
    found = find(source.paths)
    reading.files = len(found.files)
    reading.problems += [Problem(name, None, message) for name, message in found.unreadable]
    if found.passed_over:
        message = f"passed over, as its name is not a trace file's ({len(found.passed_over)} such in all)"
        reading.problems.append(Problem(found.passed_over[0], None, message, fatal=False))

    jobs = _cores() if source.jobs is None else source.jobs
    size = sum(file.size or 0 for file in found.files)
    part_bytes = source.part_bytes or min(max(size // (jobs * 8), _SMALLEST_PART), _LARGEST_PART)
    if jobs < 1 or part_bytes < 1:
        raise ValueError("jobs and part_bytes must be at least 1")
    parts = [part for file in found.files for part in divide(file, part_bytes)]

    spans: list[Seen] = []
    span_places: list[int] = []
    with_records: list[Part] = []
    with _executor(source, min(jobs, len(parts)) if size > part_bytes else 1) as executor:
        for part, notes in _results(parts, source, executor, tally, make_tally, reading):
            _take_notes(part, notes, reading, skip_damaged=source.skip_damaged)
            spans += notes.spans
            span_places += notes.span_places
            if notes.counts["records"] and part.size is not None:
                with_records.append(part)
    if spans:
        from .joining import joined

        reading.counts["spans"] = len(spans)
        for batch in joined(spans, span_places, with_records, source.policy):
            reading.counts["records"] += len(batch.rows)
            offer(tally.add, batch, source.select, reading.counts)
    _conclude(reading, skip_damaged=source.skip_damaged)
    return tally, reading


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _executor(source: Source, workers: int) -> Iterator[Executor | None]:
    if source.executor is not None or workers < 2:
        yield source.executor
        return
    import signal
    from concurrent.futures import ProcessPoolExecutor

    # Ctrl-C reaches the whole process group, and is this process's to handle. Windows takes 61 workers at most.
    workers = min(workers, 61) if os.name == "nt" else workers
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _results(
    parts: list[Part],
    source: Source,
    executor: Executor | None,
    tally: T,
    make_tally: Callable[[], T],
    reading: Reading,
) -> Iterator[tuple[Part, Notes]]:
    """Read the parts into `tally`, and yield their notes in order."""
    done, line, refused = 0, 1, False
    total = None if any(part.size is None for part in parts) else sum(part.size or 0 for part in parts)

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if source.progress:
            source.progress(done, total)

    futures = deque(
        executor.submit(read_apart, make_tally, part, number, source.select)
        if executor is not None and part.size is not None
        else None
        for number, part in enumerate(parts)
    )
    try:
        for number, part in enumerate(parts):
            future = futures.popleft()
            if part.start == 0:
                line, refused = 1, False
            reading.origins.append((part.name, line))
            if refused:
                continue
            if future is None:
                notes = read_into(tally.add, part, number, source.select, advance)
            else:
                later, notes = future.result()
                tally.merge(later)
                advance(part.size or 0)
            line, refused = line + notes.lines, notes.refusal is not None
            yield part, notes
    finally:
        for future in filter(None, futures):
            future.cancel()


def _take_notes(part: Part, notes: Notes, reading: Reading, *, skip_damaged: bool) -> None:
    for place, message in notes.damage[: max(DAMAGE_LISTED - reading.counts["damaged"], 0)]:
        reading.problems.append(Problem(*reading.locate(place), f"damaged: {message}", fatal=not skip_damaged))
    if notes.first_lookalike is not None and not reading.counts["lookalikes"]:
        message = 'ignored, like any later such line: it has a finish_reason, but its span_type is not "generation"'
        reading.problems.append(Problem(*reading.locate(notes.first_lookalike), message, fatal=False))
    reading.counts.update(notes.counts)
    if notes.refusal:
        stopped, message = notes.refusal
        reading.problems.append(Problem(part.name, None if stopped is None else reading.locate(stopped)[1], message))
    elif part.layout is None and not notes.spans and not any(notes.counts.values()):
        # In a folder it is most likely a file that was just rotated.
        reading.problems.append(Problem(part.name, None, "the file is empty", fatal=part.named))


def _conclude(reading: Reading, *, skip_damaged: bool) -> None:
    counts = reading.counts

    def say(message: str, *, fatal: bool) -> None:
        reading.problems.append(Problem(None, None, message, fatal))

    if counts["damaged"] > DAMAGE_LISTED:
        say(f"and {counts['damaged'] - DAMAGE_LISTED} more damaged lines", fatal=not skip_damaged)
    if counts["undated"]:
        say(f"the time filter left out {counts['undated']} records with no RFC 3339 ended_at", fatal=False)
    if counts["selected"]:
        return
    causes = {
        "records": "generations, none of which match the filters",
        "spans": "raw spans, none of them a model call in a known dialect",
        "other_span_types": 'lines whose span_type is not "generation"',
        "other_json": "JSON objects that have no span_type and are neither OTLP nor console spans",
    }
    held = [f"{counts[key]} {what}" for key, what in causes.items() if counts[key]][: 1 if counts["records"] else None]
    cause = f": the input has {'; '.join(held)}" if held else "" if reading.files else ": no file was read"
    say(f"no generation spans{cause}", fatal=True)
