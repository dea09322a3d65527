import pytest
from audit.samples import CUT, lengths, record, replies, save

from otel_finish_reason.audit.diff import LISTED, diff
from otel_finish_reason.audit.render.run_text import diff_lines
from otel_finish_reason.audit.scan.source import Source

OTHER = {"text_sha256": "bb22"}


@pytest.fixture
def compare(tmp_path):
    def compare(before, after):
        sides = {"before.jsonl": before, "after.jsonl": after}
        found, problems = diff(
            *(Source(paths=save(tmp_path, [record(**c) for c in sides[name]], name)) for name in sides)
        )
        assert problems == []
        return found

    return compare


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([{}], [{}], "same"),
        ([{}], [{"max_tokens": 500}], "same"),
        ([{}], [OTHER], "prompts"),
        ([{}], [{"finish_reason": "tool_calls"}], "prompts"),
        ([{"tool_args_sha256": "1"}], [{"tool_args_sha256": "2"}], "prompts"),
        ([{}], [{}, {}], "prompts"),
        ([{}], [{"text_sha256": None}], "no_digests"),
        ([{}], [CUT | OTHER], "cap"),
        ([CUT | OTHER], [{}], "cap"),
        ([CUT], [CUT | OTHER], "cap"),
        ([CUT], [CUT], "cap"),
        ([{}], [{}, CUT], "cap"),
        ([{}], [CUT | {"text_sha256": None}], "cap"),
        ([{}], [OTHER | {"output_tokens": 100}], "cap"),
        ([CUT, {}], [CUT, OTHER], "prompts"),
        ([{}], [CUT | OTHER | {"output_tokens": 20, "prompt_tokens": 8172}], "context"),
        ([{}], [CUT | OTHER | {"max_tokens": None}], "cut"),
        ([{}], [OTHER | {"finish_reason": "content_filter"}], "filter"),
        ([{}], [OTHER | {"finish_reason": "unknown"}], "unknown"),
    ],
)
def test_the_verdict(compare, before, after, verdict):
    assert compare(before, after).verdict == verdict


def test_generations_pair_by_slot_and_then_by_time_whatever_the_order_in_the_file(compare):
    early, late = {"ended_at": "2026-09-16T15:00:00+02:00"}, {"ended_at": "2026-09-16T14:00:00Z"} | OTHER
    found = compare([early, late], [late, {"model_slot": "planner"}, early])
    assert (found.pairs, found.digests.count) == (2, 0)
    assert [(pair.slot, pair.number, pair.before) for pair in found.unpaired.listed] == [("planner", 1, None)]


def test_runs_pair_by_id_and_the_others_in_order(compare):
    def runs(*names):
        return [{"parent_run_id": name, "text_sha256": name.lower()} for name in names]

    found = compare(runs("a", "same", "b"), runs("same", "A", "B"))
    assert (found.pairs, found.verdict) == (3, "same")


def traffic(name, cuts, calls, **changes):
    return [{"parent_run_id": f"{name}{n}"} | (CUT if n < cuts else {}) | changes for n in range(calls)]


def test_unrelated_runs_are_compared_by_rate_and_not_call_by_call(compare):
    before = traffic("a", 0, 40, max_tokens=400) + traffic("b", 1, 40, model_slot="chat")
    found = compare(before, traffic("c", 20, 40) + traffic("d", 3, 40, model_slot="chat"))
    assert (found.pairs, found.unpaired.count, found.runs_not_paired, found.verdict) == (0, 0, 160, "cap")
    assert list(diff_lines(found))[:4] == [
        "slot coder: truncated 0% (0 of 40) -> 50% (20 of 40), more than chance would give (p < 0.001)",
        "  cap 400 -> 100",
        "slot chat: truncated 2.5% (1 of 40) -> 7.5% (3 of 40), which could be chance (p = 0.62)",
        "  cap 100, unchanged",
    ]


def test_a_rerun_with_new_ids_is_told_by_its_prompts(compare):
    before, after = ([{"parent_run_id": f"{side}{n}", "prompt_tokens": n} for n in range(9)] for side in "ab")
    assert compare(before, [call | OTHER for call in after]).digests.count == 9


def test_past_the_limit_only_the_slots_are_compared(compare, monkeypatch):
    monkeypatch.setattr("otel_finish_reason.audit.diff.MOST_PAIRED", 5)
    found = compare([{}] * 6, [CUT] * 6)
    assert (found.pairs, found.runs_not_paired, found.slots["coder"].after.truncated) == (0, None, 6)


def test_a_cut_is_listed_however_many_changes_come_before_it(compare):
    found = compare([{}] * 50, [OTHER] * 49 + [CUT | OTHER])
    assert (found.digests.count, len(found.digests.listed), found.digests.listed[0].number) == (50, LISTED, 50)


def test_each_side_has_its_counts(compare):
    found = compare([CUT | {"finish_reason": "unknown"}, {}], [CUT, CUT, {"finish_reason": None}])
    assert [(side.generations, side.cut, side.unknown) for side in (found.before, found.after)] == [
        (2, 1, 1),
        (3, 2, 1),
    ]


def test_a_slot_with_a_hidden_cap_does_not_keep_another_from_its_move(compare):
    piled = replies([min(length, 512) for length in lengths(400)], 4096, model_slot="chat")
    found = compare([{}], [*piled, CUT])
    assert [move.cause for move in found.next_moves] == ["cut_at_cap"]
