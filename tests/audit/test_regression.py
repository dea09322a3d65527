"""How often the regression gate is wrong, on seeded traffic."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from audit.samples import CUT, record, save

from otel_finish_reason.audit.diff import diff
from otel_finish_reason.audit.scan.source import Source
from otel_finish_reason.audit.stats.chance import Share
from otel_finish_reason.audit.stats.clustering import design_effect
from otel_finish_reason.audit.stats.regression import regression_of

TRIALS = 100


def runs(chance, rate, in_a_bad_run=None):
    """Return 20 runs of 10 calls. Cuts are independent, or else come only in bad runs, at the rate given for those."""
    rates = [in_a_bad_run * (chance.random() < rate / in_a_bad_run) if in_a_bad_run else rate for _ in range(20)]
    return [Share(sum(chance.random() < each for _ in range(10)), 10) for each in rates]


def regressed(slots):
    before, after = (
        {name: Share(*map(sum, zip(*sides[n], strict=True))) for name, sides in slots.items()} for n in (0, 1)
    )
    return regression_of(before, after, {name: design_effect(sides) for name, sides in slots.items()}).regressed


@pytest.mark.parametrize("in_a_bad_run", [None, 0.8])
def test_many_unchanged_slots_seldom_raise_an_alarm(in_a_bad_run):
    chance = random.Random(0)
    trials = [{str(n): [runs(chance, 0.1, in_a_bad_run) for _ in "ab"] for n in range(20)} for _ in range(TRIALS)]
    assert sum(bool(regressed(slots)) for slots in trials) <= 0.05 * TRIALS


def test_a_rise_is_found_among_them():
    chance, found = random.Random(0), 0
    for _ in range(TRIALS):
        slots = {str(n): [runs(chance, 0.1), runs(chance, 0.1)] for n in range(20)}
        found += "risen" in regressed(slots | {"risen": [runs(chance, 0.02), runs(chance, 0.2)]})
    assert found >= 0.95 * TRIALS


def test_runs_that_are_wholly_cut_or_wholly_whole_count_as_one_call_each():
    assert design_effect([[Share(4, 4), Share(0, 4)] * 500]) == pytest.approx(4, rel=0.01)
    assert design_effect([[Share(1, 1)] * 4 + [Share(0, 1)], []]) == pytest.approx(1)


@pytest.mark.parametrize("cuts", [(90, 10, 0), (90, 40, 10, 0, 0, 0)])
def test_a_few_long_runs_do_not_excuse_a_plain_rise(cuts):
    assert regressed({"coder": [[Share(0, 100) for _ in cuts], [Share(cut, 100) for cut in cuts]]}) == ["coder"]


def test_runs_are_counted_whole_however_the_input_is_cut_into_parts(tmp_path):
    def side(name, cut_run):
        rows = [record(parent_run_id=f"r{n % 30}", **(CUT if n % 30 == cut_run else {})) for n in range(600)]
        return Source(paths=save(tmp_path, rows, name), executor=executor, part_bytes=5000)

    with ThreadPoolExecutor(2) as executor:
        found, _ = diff(side("before.jsonl", None), side("after.jsonl", 7), is_gate=True)
    assert (found.slots["coder"].could_be_chance, found.regression.regressed) == (False, [])
