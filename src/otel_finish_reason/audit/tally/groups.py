"""Counting by service or by label, beside counting by slot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ...contract.policy import NO_SLOT
from ...contract.reasons import OTHER
from ..gate import Gate
from ..input.batch import Batch
from .names import first_names
from .summary import DEFAULT_GATE, Summary

NO_VALUE = "(none)"


def group_keys(by: Iterable[str] | str) -> tuple[str, ...]:
    """Read a `by` option. Slots are always counted, so `slot` alone needs no groups."""
    keys = tuple(dict.fromkeys([by] if isinstance(by, str) else by))
    return () if keys == ("slot",) else keys


def _group_values(batch: Batch, keys: Sequence[str]) -> list[tuple[str | None, ...]]:
    """Return each record's value for each key."""
    rows = batch.rows
    labels = [] if {"slot", "service"}.issuperset(keys) else batch.labels()

    def column(key: str) -> list[str | None]:
        if key == "slot":
            return [row.model_slot or NO_SLOT for row in rows]
        return [row.service for row in rows] if key == "service" else [each.get(key) for each in labels]

    return list(zip(*map(column, keys), strict=True))


class Summaries:
    """A summary by slot, and one by group where there are keys to group by."""

    def __init__(self, by: Sequence[str] = (), gate: Gate = DEFAULT_GATE) -> None:
        self.by = by
        self.slots = Summary(gate)
        self.groups = Summary(Gate(require=gate.require, max_failures=0))
        self._names: set[str] = set()

    def add(self, batch: Batch) -> Batch:
        """Count a batch, and return it as it was last counted: by group, or else by slot."""
        self.slots.add(batch)
        if self.by:
            self.groups.add(batch := self._regrouped(batch))
        return batch

    def merge(self, later: Summaries) -> None:
        self.slots.merge(later.slots)
        self.groups.merge(later.groups)

    def _regrouped(self, batch: Batch) -> Batch:
        """Return the records with their group's name in place of their slot, so that a tally by slot counts groups."""
        values = _group_values(batch, self.by)
        names = {
            each: ", ".join(f"{key}={value or NO_VALUE}" for key, value in zip(self.by, each, strict=True))
            for each in set(values)
        }
        # A label such as a user's id has too many values to count apart even for a while.
        self._names = first_names([*self._names, *names.values()])
        kept = {each: name if name in self._names else OTHER for each, name in names.items()}
        rows = [replace(row, model_slot=kept[each]) for row, each in zip(batch.rows, values, strict=True)]
        return replace(batch, rows=rows)
