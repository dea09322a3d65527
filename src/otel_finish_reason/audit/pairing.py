"""Which single calls of two inputs are the same call made again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Generic, TypeVar

import msgspec

from ..contract.file_record import FileRecord
from ..contract.policy import NO_SLOT
from .tally.runs import NO_RUN, Placed

T = TypeVar("T")
RunsById = dict[str, list[Placed]]

_SIGNS: tuple[Callable[[FileRecord], object], ...] = (lambda row: row.prompt_tokens, lambda row: row.text_sha256)
"""What a run's first call is likely to keep when the run is made again."""


class Pair(msgspec.Struct, Generic[T]):
    """The generation of one number in one slot of one run, on each side that has it."""

    run: str
    slot: str
    number: int
    before: T | None
    after: T | None


Match = Pair[Placed]


def corresponding_runs(before: RunsById, after: RunsById) -> list[tuple[str, str]]:
    """Pair runs by id. Pair the others in order only where there is one on each side, or they are plainly a rerun."""
    shared = [run for run in before if run in after and run != NO_RUN]
    known = set(shared)
    old, new = [run for run in before if run not in known], [run for run in after if run not in known]
    pairs = [(run, run) for run in shared]
    if len(old) != len(new):
        return pairs
    if old == new == [NO_RUN]:  # Records with no run id say nothing of which call is which.
        is_rerun = _is_rerun([row for row, _ in before[NO_RUN]], [row for row, _ in after[NO_RUN]])
    else:
        is_rerun = _is_rerun([before[run][0][0] for run in old], [after[run][0][0] for run in new])
    return pairs + list(zip(old, new, strict=True)) if is_rerun else pairs


def matches(before: RunsById, after: RunsById, runs: list[tuple[str, str]]) -> Iterator[Match]:
    """Within each pair of runs, pair each slot's generations in order."""
    for old, new in runs:
        slots: defaultdict[str, tuple[list[Placed], list[Placed]]] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((before[old], after[new])):
            for placed in rows:
                slots[placed[0].model_slot or NO_SLOT][side].append(placed)
        for slot, sides in slots.items():
            for number, (a, b) in enumerate(zip_longest(*sides), 1):
                yield Pair(new, slot, number, a, b)


def _is_rerun(old: list[FileRecord], new: list[FileRecord]) -> bool:
    """Most calls must agree with the one in their place, and far more than with its neighbour, as by chance."""
    if len(old) != len(new) or len(old) < 2:
        return len(old) == len(new)
    for sign in _SIGNS:
        ours, theirs = list(map(sign, old)), list(map(sign, new))
        in_place, shifted = _agreeing(ours, theirs), _agreeing(ours, theirs[1:] + theirs[:1])
        if in_place * 2 > len(ours) and shifted * 2 < in_place:
            return True
    return False


def _agreeing(ours: list[object], theirs: list[object]) -> int:
    return sum(a == b and a is not None for a, b in zip(ours, theirs, strict=True))
