"""`budget`: how long each slot's replies are, and the cap that would hold its cuts to a target."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from .counting import groups_of, slots_of
from .result import Budgets
from .scan.scanner import scan
from .scan.source import Source
from .stats.cap import DEFAULT_TARGET
from .tally.groups import Summaries, group_keys


def budget(source: Source, target: float = DEFAULT_TARGET, by: Iterable[str] | str = ()) -> Budgets:
    summaries, reading = scan(source, partial(Summaries, group_keys(by)))
    slots = {name: slot.budget for name, slot in slots_of(summaries.slots, target).items()}
    groups = {name: group.budget for name, group in groups_of(summaries, reading, target).items()}
    return Budgets(target, slots, groups, reading.problems)
