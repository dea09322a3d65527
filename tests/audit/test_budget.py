"""The cap to set, from replies of which some were cut."""

import math
import random
from statistics import NormalDist

import pytest
from audit.samples import CUT, lengths, record, replies, save, timed

from otel_finish_reason.audit import check
from otel_finish_reason.audit.budget import budget
from otel_finish_reason.audit.render.cap_text import budget_lines
from otel_finish_reason.audit.scan.source import Source


def true_length(longer, median=300, spread=0.8):
    return median * math.exp(spread * NormalDist().inv_cdf(1 - longer))


@pytest.fixture
def suggest(tmp_path):
    def suggest(rows, target=0.01):
        found = budget(Source(paths=save(tmp_path, rows), jobs=1), target)
        return found.slots["coder"], "\n".join(budget_lines(found))

    return suggest


@pytest.mark.parametrize("spread", [0.5, 0.8, 1.2])
@pytest.mark.parametrize("cut_share", [0.03, 0.2, 0.5])
def test_a_cap_beyond_what_was_seen_is_an_estimate_whose_range_holds_the_truth(suggest, spread, cut_share):
    cap = round(true_length(cut_share, spread=spread))
    found, words = suggest(replies(lengths(3000, spread=spread), cap))
    assert cap < found.low <= true_length(0.01, spread=spread) <= found.high
    assert abs(math.log(found.suggested_cap / true_length(0.01, spread=spread))) < 0.4
    assert (found.action, found.extrapolated, found.percentiles["p99"]) == ("raise", True, None)
    assert "an estimate beyond what was seen" in words


def test_calls_under_a_higher_cap_show_what_the_cut_ones_would_have_needed(suggest):
    before, after = lengths(3000), lengths(3000, seed=1)
    found, words = suggest(replies(before, 8000) + replies(after, 256))
    assert (found.cap, found.action, found.extrapolated) == (256, "raise", False)
    assert found.suggested_cap == pytest.approx(true_length(0.01), rel=0.15)
    assert found.percentiles["p90"] == pytest.approx(true_length(0.1), rel=0.06)
    assert found.cut_output_tokens == 256 * sum(length >= 256 for length in after)
    added = sum(min(length, found.suggested_cap) - 256 for length in after if length >= 256)
    assert found.added_output_tokens == pytest.approx(added, rel=0.1)
    assert "estimate" not in words


@pytest.mark.parametrize("seen", [[12] * 200, lengths(3000, 5), lengths(60), lengths(3000, 20_000)])
def test_a_lower_cap_is_twice_the_longest_reply_and_says_what_it_gains(suggest, seen):
    found, words = suggest(replies(seen, 10**7))
    assert 2 * max(seen) <= found.suggested_cap < 2.3 * max(seen)
    assert (found.action, f"saves up to {10**7 - found.suggested_cap} tokens" in words) == ("lower", True)
    assert suggest(replies(seen, 2 * max(seen) + 1))[0].action == "keep"
    assert suggest(replies(seen, None))[0].suggested_cap == found.suggested_cap


@pytest.mark.parametrize("seed", range(150))
def test_no_advised_cap_adds_a_cut(suggest, seed):
    chance, rows = random.Random(seed), []
    for _ in range(chance.randint(1, 3)):
        median, spread = chance.choice([2, 12, 300, 5000]), chance.choice([0, 0.1, 0.8, 1.5])
        seen = lengths(chance.choice([5, 60, 400]), median, spread, chance.random())
        cap = chance.choice([None, median + 1, 3 * median, 100 * median])
        odd = chance.choice([{}, {}, {}, {"looping": True}, {"finish_reason": "unknown"}, {"cap_reached": False}])
        rows += replies(seen, cap, **odd)
        rows += [record(**CUT, max_tokens=cap) | {"output_tokens": min(median, cap or median)}] * chance.choice([0, 9])
    found, _ = suggest(timed(rows) if chance.random() < 0.7 else rows, chance.choice([0.001, 0.01, 0.2]))
    if found.suggested_cap is None:
        assert found.action in ("too_little_data", "other_limit", "runaway", "hidden_cap")
        return
    outputs = [row["output_tokens"] for row in rows if row["max_tokens"] == found.cap]
    if found.action == "lower":
        assert 2 * max(outputs) <= found.suggested_cap < found.cap
    elif found.action == "set":
        assert found.suggested_cap > max(outputs)
    else:
        assert found.suggested_cap > found.cap if found.action == "raise" else found.suggested_cap == found.cap


@pytest.mark.parametrize("changes", [{"output_tokens": None}, {"looping": True}, {"choices": 2, "output_tokens": 200}])
@pytest.mark.parametrize("whole", [0, 100])
def test_cuts_that_are_left_out_are_counted_in_the_first_line(suggest, changes, whole):
    found, words = suggest([record(**CUT | changes)] * 3 + replies([9] * whole, 100))
    assert (found.cuts_left_out, "3 cuts left out" in words.splitlines()[0], "0 of 0" in words) == (3, True, False)
    assert found.action != "lower"


def test_a_cap_that_just_meets_the_target_is_kept(suggest):
    found, _ = suggest(replies([1010] * 995 + [5000] * 5, 1024))
    assert (found.action, found.suggested_cap) == ("keep", 1024)


def test_loops_expected_cuts_and_failures_change_no_figure(suggest):
    rows = replies(lengths(500), 700)
    noise = [CUT | {"looping": True}, CUT | {"expected": True}, {"finish_reason": "unknown", "error_type": "Timeout"}]
    clean, _ = suggest(rows)
    noisy, _ = suggest(rows + [record(**changes) for changes in (*noise, {"output_tokens": None})] * 200)
    assert noisy.left_out == {"expected": 200, "failed": 200, "looping": 200, "uncounted": 200}
    assert noisy.cuts_left_out == 200
    noisy.left_out, noisy.cuts_left_out, noisy.other_caps = {}, 0, []
    assert noisy == clean


@pytest.mark.parametrize("seen", [lengths(20), [5000] * 500], ids=["few", "all cut"])
def test_too_little_data_gives_no_figure(suggest, seen):
    found, words = suggest(replies(seen, 400))
    assert (found.suggested_cap, found.low, found.high, "Too little data" in words) == (None, None, None, True)


def test_cuts_by_the_context_window_get_no_higher_cap(suggest, tmp_path):
    window = CUT | {"native_finish_reason": "model_context_window_exceeded", "max_tokens": 700, "output_tokens": 500}
    found, _ = suggest(replies(range(300, 500), 700) + [record(**window)] * 100)
    assert found.action == "other_limit"
    assert "A cap of" not in check(tmp_path / "audit.jsonl").next_moves[0].move


def test_check_quotes_the_same_cap_for_the_slot_that_needs_it(suggest, tmp_path):
    found, _ = suggest(replies(lengths(2000), 400) + replies(lengths(500), 99_000, model_slot="chat"))
    result = check(tmp_path / "audit.jsonl")
    assert f"For slot coder, a cap of {found.suggested_cap} should hold cuts to 1%" in result.next_moves[0].move
    assert (result.slots["coder"].budget, result.slots["chat"].next_moves) == (found, [])


@pytest.mark.parametrize("seed", range(40))
def test_any_lengths_and_caps_give_an_ordered_range(suggest, seed):
    chance, rows = random.Random(seed), []
    for _ in range(3):
        pool = [chance.choice([0, 1, 2, 64, 1000, 10**6, 2**62]) + chance.randrange(3) for _ in range(3)]
        rows += replies(chance.choices(pool, k=chance.choice([1, 30, 200])), chance.choice([None, 1, 65, 1001, 10**7]))
    found, _ = suggest(rows, chance.choice([1e-12, 0.01, 0.999]))
    assert found.suggested_cap is None or 0 < found.low <= found.suggested_cap <= found.high
    assert (found.added_output_tokens or 0) >= 0
