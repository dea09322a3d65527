"""How often `diff --fail-on-regression` fails on seeded traffic, beside a plain test of each slot.

python benchmarks/audit_regression.py
"""

import random
from functools import cache
from typing import NamedTuple

from otel_finish_reason.audit.stats.chance import SIGNIFICANCE, Share, p_value
from otel_finish_reason.audit.stats.clustering import design_effect
from otel_finish_reason.audit.stats.regression import regression_of

TRIALS = 1000
IN_A_BAD_RUN = 0.8


class Traffic(NamedTuple):
    """One slot's calls on one side. With a `run_length`, cuts come only in a few bad runs of that many calls."""

    calls: int
    rate: float
    run_length: int = 0

    def runs(self, chance):
        if not self.run_length:
            return [share(chance, self.calls, self.rate)]
        are_bad = [chance.random() < self.rate / IN_A_BAD_RUN for _ in range(self.calls // self.run_length)]
        return [share(chance, self.run_length, IN_A_BAD_RUN * is_bad) for is_bad in are_bad]


def share(chance, calls, rate):
    return Share(sum(chance.random() < rate for _ in range(calls)), calls)


def total(runs):
    return Share(sum(run.cut for run in runs), sum(run.calls for run in runs))


@cache
def rose_by_plain_test(old, new):
    return new.rate > old.rate and p_value(old, new) < SIGNIFICANCE


def measure(slots):
    """Return the share of trials that each test fails: for the slots that rose, or for any where none did."""
    chance, by_gate, by_plain_test = random.Random(0), 0, 0
    watched = {name for name, (old, new) in enumerate(slots) if new.rate > old.rate} or set(range(len(slots)))
    for _ in range(TRIALS):
        runs = {name: [side.runs(chance) for side in sides] for name, sides in enumerate(slots)}
        before, after = ({name: total(sides[side]) for name, sides in runs.items()} for side in (0, 1))
        found = regression_of(before, after, {name: design_effect(sides) for name, sides in runs.items()})
        by_gate += not watched.isdisjoint(found.regressed)
        by_plain_test += any(rose_by_plain_test(before[name], after[name]) for name in watched)
    return by_gate / TRIALS, by_plain_test / TRIALS


def unchanged(*traffic):
    return [(Traffic(*traffic), Traffic(*traffic))]


def risen(calls, before, after):
    return [(Traffic(calls, before), Traffic(calls, after))]


MIXED = [
    slot for calls in (5, 20, 100, 500, 2000) for rate in (0, 0.001, 0.01, 0.05) for slot in unchanged(calls, rate)
]
CASES = {
    "Unchanged: 1 slot of 500 calls at 5%": unchanged(500, 0.05),
    "Unchanged: 50 such slots": unchanged(500, 0.05) * 50,
    "Unchanged: 20 mixed slots, of 5 to 2,000 calls at 0 to 5%": MIXED,
    "Unchanged: 20 slots of 5,000 calls and then 50, at 1%": [(Traffic(5000, 0.01), Traffic(50, 0.01))] * 20,
    "Unchanged: 20 slots of 50 runs of 10 calls, cut in bursts": unchanged(500, 0.05, 10) * 20,
    "Unchanged: 20 slots of 10 runs of 20 calls, cut in bursts": unchanged(200, 0.1, 20) * 20,
}
for rise in ((20, 0, 0.5), (100, 0, 0.1), (500, 0.01, 0.05), (500, 0.05, 0.1), (2000, 0.01, 0.03)):
    title = "{} calls, from {:.0%} to {:.0%}".format(*rise)
    CASES |= {f"{title}, alone": risen(*rise), f"{title}, among the mixed slots": risen(*rise) + MIXED}

if __name__ == "__main__":
    print("| Traffic | The gate fails | A plain test of each slot fails |\n|---|---|---|")
    for title, slots in CASES.items():
        print("| {} | {:.1%} | {:.1%} |".format(title, *measure(slots)), flush=True)
