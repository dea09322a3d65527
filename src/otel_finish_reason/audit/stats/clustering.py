"""How far a slot's cuts come together in runs. An agent that meets its cap meets it again, which is no new evidence."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from zlib import crc32

from ...contract.file_rules import is_expected
from ...contract.policy import NO_SLOT
from ..input.batch import Batch
from ..tally.names import NAMES_KEPT, first_names
from .chance import Share

_GROUPS = 1024
"""Runs are dealt into this many groups, which bounds memory and leaves the variance to be estimated as it is."""
_FEWEST_RUNS = 5
"""Fewer say too little of the variance, and their calls are taken to be independent."""
_LARGEST_EFFECT = 10
"""Long runs that differ are different tasks more than they are bad luck, and must not excuse any number of cuts."""


class RunShares:
    """A tally of each slot's calls, by their run's group and by whether they were truncated."""

    def __init__(self) -> None:
        self.slots: defaultdict[str, Counter[tuple[int, bool]]] = defaultdict(Counter)

    def add(self, batch: Batch) -> None:
        for row in batch.rows:
            if (run := row.run) and not row.recovered and not (row.expected and is_expected(row)):
                group = crc32(run.encode(errors="replace")) % _GROUPS
                self.slots[row.model_slot or NO_SLOT][group, row.truncated is True] += 1
        self._bound()

    def merge(self, later: RunShares) -> None:
        for slot, counts in later.slots.items():
            self.slots[slot].update(counts)
        self._bound()

    def of(self, slot: str) -> list[Share]:
        counts = self.slots[slot]
        groups = sorted({group for group, _ in counts})
        return [Share(counts[group, True], counts[group, True] + counts[group, False]) for group in groups]

    def _bound(self) -> None:
        if len(self.slots) > NAMES_KEPT:
            for slot in self.slots.keys() - first_names(self.slots):
                del self.slots[slot]


def design_effects(before: RunShares, after: RunShares) -> dict[str, float]:
    return {slot: design_effect([before.of(slot), after.of(slot)]) for slot in {*before.slots, *after.slots}}


def design_effect(sides: Iterable[Collection[Share]]) -> float:
    """Return how many calls are worth one independent call, given each side's runs (Rao and Scott, 1992).

    It is the variance of the count of cuts, as the runs show it, over the binomial variance.
    """
    seen = binomial = 0.0
    for runs in sides:
        if len(runs) >= _FEWEST_RUNS:
            whole = Share(sum(run.cut for run in runs), sum(run.calls for run in runs))
            seen += sum((run.cut - whole.rate * run.calls) ** 2 for run in runs) * len(runs) / (len(runs) - 1)
            binomial += whole.cut * (1 - whole.rate) * whole.calls / (whole.calls - 1)
    return min(max(seen / binomial, 1), _LARGEST_EFFECT) if binomial else 1
