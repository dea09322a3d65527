"""Filters on records, and records' times."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timezone

import msgspec

from ..contract.policy import NO_SLOT
from ..contract.stored import Stored
from .decode import Batch


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which records to look at. A record must pass every filter given, and match any one value of each."""

    runs: Collection[str] = ()
    """Run ids or trace ids."""
    slots: Collection[str] = ()
    services: Collection[str] = ()
    since: datetime | None = None
    """The first moment to take. A time with no zone is UTC."""
    until: datetime | None = None
    """The first moment to leave out."""

    def __post_init__(self) -> None:
        if any(isinstance(names, str) for names in (self.runs, self.slots, self.services)):
            raise TypeError("runs, slots and services each take a list of names, not a string")

    def apply(self, batch: Batch) -> tuple[Batch, int]:
        """Return the records that pass, and how many were left out because they have no time to compare."""
        undated = 0
        if runs := frozenset(self.runs):
            batch = batch.only([row.parent_run_id in runs or row.trace_id in runs for row in batch.rows])
        if slots := frozenset(self.slots):
            batch = batch.only([(row.model_slot or NO_SLOT) in slots for row in batch.rows])
        if services := frozenset(self.services):
            batch = batch.only([row.service in services for row in batch.rows])
        if self.since or self.until:
            since = _seconds(self.since) if self.since else float("-inf")
            until = _seconds(self.until) if self.until else float("inf")
            ended = times(batch.rows)
            undated = ended.count(None)
            batch = batch.only([time is not None and since <= time < until for time in ended])
        return batch, undated


def times(rows: Sequence[Stored]) -> list[float | None]:
    """Return when each call ended, in seconds since the epoch: None where `ended_at` is no RFC 3339 time."""
    try:
        moments = msgspec.convert([row.ended_at for row in rows], list[datetime | None])
    except (ValueError, msgspec.ValidationError):
        return [None] if len(rows) == 1 else [times([row])[0] for row in rows]
    return [None if moment is None else _seconds(moment) for moment in moments]


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
