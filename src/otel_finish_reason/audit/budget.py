"""`budget`: how long each slot's replies are, and the cap that would hold its cuts to a target."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import msgspec

from .counting import groups_of, slots_of
from .scan.reading import Problem
from .scan.scanner import scan
from .scan.source import Source
from .stats.cap import DEFAULT_TARGET, Budget
from .tally.groups import Summaries, group_keys


class Budgets(msgspec.Struct):
    target: float
    slots: dict[str, Budget]
    groups: dict[str, Budget]
    problems: list[Problem]


def budget(source: Source, target: float = DEFAULT_TARGET, by: Iterable[str] | str = ()) -> Budgets:
    summaries, reading = scan(source, partial(Summaries, group_keys(by)))
    slots = {name: slot.budget for name, slot in slots_of(summaries.slots, target).items()}
    groups = {name: group.budget for name, group in groups_of(summaries, reading, target).items()}
    return Budgets(target, slots, groups, reading.problems)
