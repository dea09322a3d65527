"""`explain`: a run's generations in order, and where it was cut."""

from __future__ import annotations

from collections import Counter
from functools import partial

import msgspec

from ..contract.advice import faults, is_unknown
from ..contract.stored_rules import violations_of
from .result import Move, moves
from .runs import Generation, Placed, Runs, generation
from .scan import Problem, Reading, Source, scan

MOST_WITHOUT_RUN = 1000


class Run(msgspec.Struct):
    run: str
    generations: list[Generation]
    cut: int
    unknown: int
    next_moves: list[Move]


class Explanation(msgspec.Struct):
    runs: list[Run]
    problems: list[Problem]


def explain(source: Source) -> Explanation:
    """Explain the runs that the source selects. Where it names none, a small input is explained whole."""
    runs, reading = scan(source, partial(Runs, None if source.select.runs else MOST_WITHOUT_RUN))
    if runs.overflowed:
        message = (
            f"the input has {runs.generations} generations: choose a run with --run (`check` names one that was cut)"
        )
        return Explanation([], [*reading.problems, Problem(None, None, message)])
    return Explanation([_run(name, rows, reading) for name, rows in runs.in_order().items()], reading.problems)


def _run(name: str, rows: list[Placed], reading: Reading) -> Run:
    generations = [generation(placed, reading) for placed in rows]
    causes = Counter(cause for one in generations for cause in one.causes)
    causes.update(cause for row, _ in rows for cause in faults(violations_of(row)))
    cut = sum(one.cut for one in generations)
    return Run(name, generations, cut, sum(is_unknown(one.finish_reason) for one in generations), moves(causes))
