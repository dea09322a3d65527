"""One entry into a `scope()`: what it says of the calls inside it, and what it learns of them.

The entry travels in the OpenTelemetry context, so tasks and threads that start inside a block can keep it for ever.
It therefore has its settings already merged with those around it, and keeps no ended scope or record alive.
"""

from __future__ import annotations

from collections import deque
from weakref import ref

import msgspec
from opentelemetry import context

from ..contract.derive import is_incomplete
from ..contract.facts import Facts
from ..contract.labels import bounded
from ..contract.policy import NO_SLOT
from ..contract.record import Record
from ..runtime.faults import logger
from ..runtime.interrupts import pass_on_interrupt
from ..runtime.worker import worker
from . import guard
from .guard import Cut, OnCut, TruncatedReply, stops
from .recovery import Recovery

MOST_RECORDS = 1000
"""How many of its latest records, and of its latest cuts, a scope keeps."""

KEY = context.create_key("finish_reason.scope")

in_use = False
"""Until the first `scope()`, nothing looks for one."""

_MOST_WARNINGS = 100
warned_slots: set[str | None] = set()
"""Those in which a guarded block has been found to have no model call."""


class Scope:
    """What `with scope(...) as run` gives: the block's run id and slot, and the calls that were recorded in it."""

    def __init__(self, run_id: str | None, slot: str | None) -> None:
        self.run_id, self.slot = run_id, slot
        self._records: deque[Record] = deque(maxlen=MOST_RECORDS)
        self._cuts: deque[tuple[Record, Recovery | None]] = deque(maxlen=MOST_RECORDS)

    @property
    def records(self) -> list[Record]:
        """The latest 1,000 records of the block and the scopes inside it, oldest first."""
        return list(self._records)

    @property
    def cuts(self) -> list[Record]:
        """The latest 1,000 of its records that are truncated, dropped or leave a tool call open.

        A cut that was expected, or that a later call has made good, is left out.
        """
        return [record for record, recovery in list(self._cuts) if not (recovery and recovery.is_recovered)]


class Block(msgspec.Struct, eq=False):
    """The part of an entry that changes."""

    handle: ref[Scope]
    slot: str | None
    on_cut: OnCut | None
    outer: Entry | None
    """What was current when the block began. Only a block that is open or withdrawn keeps it."""
    cut: Cut | None = None
    """The first cut for which the block is to raise."""
    pauses: dict[Recovery, Cut] = {}
    """The cuts for which it raises at its end, unless they have been made good by then."""
    has_call: bool = False
    is_open: bool = True
    is_withdrawn: bool = False
    """It has ended where its context could not be detached, so `outer` holds wherever that context is current."""

    def __enter__(self) -> None:
        """It has been open since it was made."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """End the block. Raise for a cut in it, whatever a library has made of the first `TruncatedReply`."""
        is_interrupted = error is not None and not isinstance(error, Exception)  # cancelled, exiting or being closed
        try:
            if not is_interrupted:
                worker.drain()
        finally:
            self.is_open = False
            if not self.is_withdrawn:
                self.outer = None
        cut, self.cut = self.cut, None  # a context that is kept must not keep a reply's text
        if self.pauses:
            pauses, self.pauses = self.pauses.copy(), {}
            cut = cut or next((each for recovery, each in pauses.items() if not recovery.is_recovered), None)
        if cut is not None and not is_interrupted and not isinstance(error, TruncatedReply):
            if error is not None:
                pass_on_interrupt(error)
            raise cut.exception() from error
        is_idle_guard = not self.has_call and error is None and self.on_cut not in (None, "record")
        if is_idle_guard and self.slot not in warned_slots and len(warned_slots) < _MOST_WARNINGS:
            warned_slots.add(self.slot)
            logger.warning(
                "A block with on_cut=%r (slot %r) saw no model call, so it guarded nothing. If it made one, that ran "
                "on a thread without the block's context, or on a client that instrument() does not read.",
                self.on_cut,
                self.slot or NO_SLOT,
            )


class Entry(msgspec.Struct, frozen=True, eq=False, kw_only=True):
    run_id: str | None = None
    slot: str | None = None
    labels: dict[str, str] = {}
    expect_cut: bool = False
    max_cap: int | None = None
    lifts_default: bool = False
    """It or one around it says `on_cut="record"`, so that `instrument()`'s `on_cut` does not hold."""
    blocks: tuple[Block, ...] = ()
    """Those that its calls are in, outermost first. The last is this entry's."""
    guards: tuple[Block, ...] = ()
    """Those of them that raise for a cut. The last answers for each call."""

    def describe(self, facts: Facts) -> None:
        """Put these settings on the facts of a call that was made here."""
        facts.run_id, facts.slot = facts.run_id or self.run_id, facts.slot or self.slot
        facts.expects_cut |= self.expect_cut
        for block in self.blocks:
            block.has_call = True
        if self.labels:
            facts.labels = bounded(facts.labels | self.labels) if facts.labels else self.labels

    def add(self, record: Record, recovery: Recovery | None) -> None:
        """Give a record to the block that its call was made in, and to those around it."""
        is_cut_short = is_incomplete(record)
        for block in self.blocks:
            if (handle := block.handle()) is not None:
                handle._records.append(record)
                if is_cut_short:
                    handle._cuts.append((record, recovery if record.recoverable else None))
        if is_cut_short:
            self.stop_for(Cut(record), recovery)
        elif self.guards and recovery is not None and recovery.is_recovered:
            self.guards[-1].pauses.pop(recovery, None)

    def stop_for(self, cut: Cut, recovery: Recovery | None = None) -> None:
        """If the guard stops such a reply, have each block up to the guard's raise for it.

        A call's cut may be given again, with more known about it. Only the guard's own block raises for a pause.
        """
        if not self.guards or not (nearest := self.guards[-1]).is_open or not stops(nearest.on_cut, cut.record):
            return
        if nearest.on_cut == "retry" and cut.why_not_retried is None:
            cut.why_not_retried = "instrument() did not see its request"
        if recovery is not None and cut.record.recoverable:
            if recovery.is_pause and len(nearest.pauses) < MOST_RECORDS:
                nearest.pauses[recovery] = cut
            return
        for block in reversed(self.blocks):
            if block.is_open and (block.cut is None or block.cut.record is cut.record):
                block.cut = cut
            if block is nearest:
                break

    @property
    def earlier_cut(self) -> Cut | None:
        """The cut for which further model calls are refused."""
        return self.guards[-1].cut if self.guards else None


def on_cut_in(entry: Entry | None) -> OnCut:
    """Return what is to be done about a cut in a call that starts here."""
    if entry is not None and entry.guards:
        return entry.guards[-1].on_cut or "record"
    return "record" if entry is not None and entry.lifts_default else guard.defaults.on_cut


def current_entry(given: context.Context | None = None) -> Entry | None:
    """Return the entry for a call that starts now, from the given context or else the current one."""
    entry: Entry | None = (given and given.get(KEY)) or context.get_current().get(KEY)  # type: ignore[assignment]
    while entry is not None and entry.blocks[-1].is_withdrawn:
        entry = entry.blocks[-1].outer
    if entry is not None and entry.guards and not entry.guards[-1].is_open:
        # A task that outlives a block keeps its slot and its labels, but is no longer guarded by it.
        return msgspec.structs.replace(entry, guards=tuple(block for block in entry.guards if block.is_open))
    return entry
