"""`check`: hold files to the contract."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from ..contract.policy import Policy
from ..contract.rules import required_gaps
from ..contract.stored_rules import DUPLICATE_RECORD, words
from .parts import Paths
from .result import Failure, Result, Slot, count
from .scan import Reading, Source, scan
from .selection import Selection
from .shapes import Profile
from .summary import Failed, Summary

if TYPE_CHECKING:
    from concurrent.futures import Executor

FAILURES_LISTED = 20


def check(
    paths: Paths,
    *,
    require: Iterable[str] | str = (),
    max_truncated: float | None = None,
    duplicates: bool = False,
    max_failures: int = FAILURES_LISTED,
    select: Selection | None = None,
    policy: Policy | None = None,
    skip_damaged: bool = False,
    executor: Executor | None = None,
    jobs: int | None = None,
    part_bytes: int | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> Result:
    """Check records and raw spans against the contract. Faults in the input are in the result, never raised.

    Args:
        paths: Files and folders; `-` is standard input.
        require: Facts whose absence is a violation: `finish_reason`, `output_tokens`, `max_tokens`.
        max_truncated: Fail where more than this share of the generations, from 0 to 1, is truncated.
        duplicates: Make a record that is stored twice a violation.
        max_failures: How many failures to list. All are counted.
        select: Look only at these records.
        policy: The slots and extra native reasons with which to read raw spans.
        skip_damaged: Give a verdict even though some lines are damaged.
        executor: Where to read the parts. Its workers must see the files at the same paths.
        jobs: Without an executor, how many processes to read large input with. The default is one for each core.
        part_bytes: The size of the parts into which plain files are cut.
        progress: Called with the bytes read so far, and the total where it is known.
    """
    if max_truncated is not None and not 0 <= max_truncated <= 1:
        raise ValueError("max_truncated is a share from 0 to 1")
    source = Source(
        paths=paths,
        select=select or Selection(),
        policy=policy,
        skip_damaged=skip_damaged,
        executor=executor,
        jobs=jobs,
        part_bytes=part_bytes,
        progress=progress,
    )
    summary, reading = scan(source, partial(Summary, required_gaps(require), max_failures, duplicates=duplicates))
    return judge(summary, reading, max_truncated)


def judge(summary: Summary, reading: Reading, max_truncated: float | None = None) -> Result:
    """Turn the merged summary into the result."""
    summary.trim()
    failed, repeated = summary.failures, 0
    if summary.identities:
        repeats = summary.identities.repeats()
        message = words(DUPLICATE_RECORD)
        listed = [Failed(*repeat, DUPLICATE_RECORD, message) for repeat in islice(repeats, summary.listed)]
        failed, repeated = failed + listed, len(listed) + sum(1 for _ in repeats)
    failed = sorted(failed, key=lambda failure: failure.place)[: summary.listed]

    by_slot: defaultdict[str, list[tuple[Profile, int]]] = defaultdict(list)
    for profile, times in summary.profiles.items():
        by_slot[profile.slot].append((profile, times))
    totals = count(summary.profiles.items(), {DUPLICATE_RECORD: repeated})
    over = max_truncated is not None and (totals.truncation_rate or 0) > max_truncated
    return Result(
        **asdict(totals),
        status="cannot_judge" if not reading.complete else "failed" if totals.violations or over else "ok",
        max_truncated=max_truncated,
        over_max_truncated=over,
        failures=[Failure(item.span_id, item.code, item.message, *reading.locate(item.place)) for item in failed],
        slots={
            slot: Slot(**asdict(count(by_slot[slot])), cut_caps=summary.cut_caps.get(slot)) for slot in sorted(by_slot)
        },
        first_cut_run=summary.cut_run,
        problems=reading.problems,
        damaged=reading.counts["damaged"],
        ignored=reading.counts["other_span_types"] + reading.counts["other_json"],
    )
