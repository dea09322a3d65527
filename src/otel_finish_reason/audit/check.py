"""`check`: hold files to the contract."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from ..contract.file_rules import DUPLICATE_RECORD, allowed_codes, words
from ..contract.policy import Policy
from ..contract.rules import required_gaps
from .counting import groups_of, slots_of, totals_of
from .gate import FAILURES_LISTED, Gate
from .input.files import Paths
from .result import Failure, Result, Slot, SlotLimit
from .scan.reading import Reading
from .scan.scanner import scan
from .scan.selection import Selection
from .scan.source import Source
from .stats.cap import DEFAULT_TARGET
from .tally.groups import Summaries, group_keys
from .tally.summary import Failed, Summary

if TYPE_CHECKING:
    from concurrent.futures import Executor


def check(
    paths: Paths,
    *,
    require: Iterable[str] | str = (),
    allow: Iterable[str] | str = (),
    max_truncated: float | None = None,
    slot_limits: Mapping[str, float] | None = None,
    duplicates: bool = False,
    max_failures: int = FAILURES_LISTED,
    by: Iterable[str] | str = (),
    select: Selection | None = None,
    policy: Policy | None = None,
    requests: Paths = (),
    skip_damaged: bool = False,
    allow_empty: bool = False,
    executor: Executor | None = None,
    jobs: int | None = None,
    part_bytes: int | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> Result:
    """Check records and raw spans against the contract. Faults in the input are in the result, never raised.

    Args:
        paths: Files and folders, where `-` is standard input; or rows, or a dataframe, as a back end's client
            gives them.
        require: Facts whose absence is a violation: `finish_reason`, `output_tokens`, `max_tokens`.
        allow: Codes of violations that are counted but fail nothing, such as `cap_without_length`.
        max_truncated: Fail where more than this share of the generations, from 0 to 1, is truncated.
        slot_limits: The same for single slots, by name.
        duplicates: Make a record that is stored twice a violation.
        max_failures: How many failures to list. All are counted.
        by: Also count by these keys: `slot`, `service` or any label.
        select: Look only at these records.
        policy: The slots and extra native reasons with which to read raw spans and replies.
        requests: A batch job's requests, which supply the caps for its results.
        skip_damaged: Give a verdict even though some lines are damaged.
        allow_empty: Pass input that has no generations.
        executor: Where to read the parts. Its workers must see the files at the same paths.
        jobs: Without an executor, how many processes to read large input with. The default is one for each core.
        part_bytes: The size of the parts into which plain files are cut.
        progress: Called with the bytes read so far, and the total where it is known.
    """
    gate = Gate(
        require=required_gaps(require),
        allow=allowed_codes(allow),
        max_truncated=max_truncated,
        slot_limits=dict(slot_limits or {}),
        duplicates=duplicates,
        max_failures=max_failures,
    )
    source = Source(
        paths=paths,
        select=select or Selection(),
        policy=policy,
        requests=requests,
        skip_damaged=skip_damaged,
        allow_empty=allow_empty,
        executor=executor,
        jobs=jobs,
        part_bytes=part_bytes,
        progress=progress,
    )
    return check_source(source, gate, by)


def check_source(source: Source, gate: Gate, by: Iterable[str] | str = ()) -> Result:
    summaries, reading = scan(source, partial(Summaries, group_keys(by), gate))
    return judge(summaries, reading, gate, allow_empty=source.allow_empty)


def judge(summaries: Summaries, reading: Reading, gate: Gate, *, allow_empty: bool = False) -> Result:
    """Turn the merged summaries into the result."""
    # A cap is suggested for the usual target, or for the gate's own limit where that is stricter.
    target = min(gate.max_truncated or 1, DEFAULT_TARGET)
    slots = slots_of(summaries.slots, target, {name: min(limit, target) for name, limit in gate.slot_limits.items()})
    groups = groups_of(summaries, reading, target)
    failed, repeated = _failures(summaries.slots, gate)
    totals = totals_of(summaries.slots, slots, repeated)
    over = totals.is_over(gate.max_truncated)
    limits = _slot_limits(gate, slots, reading, allow_empty=allow_empty)
    fails = totals.violations.keys() - gate.allow or over or any(limit.over_max_truncated for limit in limits.values())
    return Result(
        **msgspec.structs.asdict(totals),
        status="cannot_judge" if not reading.complete else "failed" if fails else "ok",
        allowed={code: totals.violations.get(code, 0) for code in sorted(gate.allow)},
        max_truncated=gate.max_truncated,
        over_max_truncated=over,
        slot_limits=limits,
        failures=[Failure(item.span_id, item.code, item.message, *reading.locate(item.place)) for item in failed],
        slots=slots,
        groups=groups,
        first_cut_run=summaries.slots.first_cut and summaries.slots.first_cut[1],
        problems=reading.problems,
        damaged=reading.counts["damaged"],
        ignored=reading.ignored,
    )


def _failures(summary: Summary, gate: Gate) -> tuple[list[Failed], int]:
    """Return the failures to list, and how many records are stored twice."""
    failed, repeated = summary.failures, 0
    if summary.identities:
        repeats = summary.identities.repeats()
        message, most = words(DUPLICATE_RECORD), 0 if DUPLICATE_RECORD in gate.allow else gate.max_failures
        listed = [Failed(*repeat, DUPLICATE_RECORD, message) for repeat in islice(repeats, most)]
        failed, repeated = failed + listed, len(listed) + sum(1 for _ in repeats)
    return sorted(failed, key=lambda failure: failure.place)[: gate.max_failures], repeated


def _slot_limits(gate: Gate, slots: dict[str, Slot], reading: Reading, *, allow_empty: bool) -> dict[str, SlotLimit]:
    limits = {}
    for name, limit in gate.slot_limits.items():
        if slots and name not in slots:  # A slip in the name must not open the gate.
            reading.say(f"there is a limit for the slot {name}, which has no generations", fatal=not allow_empty)
        limits[name] = SlotLimit(limit, name in slots and slots[name].is_over(limit))
    return limits
