"""Cuts that a later call made good."""

import tracemalloc
from datetime import datetime
from itertools import permutations

import pytest
from audit.samples import CUT, SPAN_FORMATS, converted, lengths, record, replies, save, traced
from audit.test_report import HOSTILE, Page

from otel_finish_reason.audit import Selection, check, read
from otel_finish_reason.audit.diff import diff
from otel_finish_reason.audit.explain import explain
from otel_finish_reason.audit.render.check_text import check_lines
from otel_finish_reason.audit.render.junit import junit
from otel_finish_reason.audit.render.run_text import diff_lines, explain_lines
from otel_finish_reason.audit.scan.source import Source

FIRST, SECOND = "00000000000000a1", "00000000000000a2"
PAUSED = record(**CUT, span_id=FIRST, recoverable=True, tool_call_open=True)
WHOLE = record(recovers=[FIRST, SECOND, "0000000000absent"], ended_at="2026-09-16T14:00:09Z")
DROPPED = {"finish_reason": "unknown", "dropped": True, "violations": ["missing_finish_reason"], "output_tokens": None}
STRICT = {"max_truncated": 0, "slot_limits": {"coder": 0}, "require": ["finish_reason", "output_tokens"]}


@pytest.mark.parametrize("rows", list(permutations([PAUSED, PAUSED | {"span_id": SECOND}, WHOLE])))
@pytest.mark.parametrize("jobs", [1, 2])
def test_it_is_counted_apart_in_any_order_and_across_files(tmp_path, rows, jobs):
    for number, row in enumerate(rows):
        save(tmp_path, [row], f"{number}.jsonl")
    result = check(tmp_path, jobs=jobs, part_bytes=100, **STRICT)
    assert (result.exit_code, result.truncated, result.rated, result.open_tool_calls) == (0, 0, 1, 0)
    assert (result.recovered, result.recovered_output_tokens, result.recovered_prompt_tokens) == (2, 200, 1800)
    assert (result.next_moves, result.first_cut_run, result.slots["coder"].recovered) == ([], None, 2)


def test_a_cut_is_lost_unless_it_is_both_recoverable_and_named(tmp_path):
    rows = [PAUSED | {"span_id": "unnamed"}, record(**CUT, span_id=FIRST), WHOLE]
    result = check(save(tmp_path, rows), **STRICT)
    assert (result.exit_code, result.truncated, result.recovered, result.first_cut_run) == (2, 2, 0, "run_1")


@pytest.mark.parametrize(
    ("changes", "violation", "output"),
    [(CUT | {"finish_reason": "stop"}, "cap_without_length", 100), (DROPPED, "missing_finish_reason", None)],
)
def test_its_violations_are_told_and_fail_nothing(tmp_path, changes, violation, output):
    faulty = record(**changes, span_id=FIRST, recoverable=True)
    result = check(save(tmp_path, [faulty, WHOLE]), **STRICT)
    assert (result.exit_code, result.violations, result.failures, result.unknown) == (0, {}, [], 0)
    assert (result.recovered_violations[violation], result.recovered_output_tokens) == (1, output)
    assert [move.cause for move in result.next_moves] == ["recovered_fault"]
    assert 'failures="0"' in junit(result)
    assert check(save(tmp_path, [faulty])).exit_code == 2


@pytest.mark.parametrize(
    "select", [{"until": datetime(2026, 9, 16, 14, 0, 5)}, {"slots": ["coder"]}, {"runs": ["run_1"]}]
)
def test_a_filter_that_leaves_out_the_later_call_loses_nothing(tmp_path, select):
    path = save(tmp_path, [WHOLE | {"model_slot": "other", "parent_run_id": "other"}, PAUSED])
    result = check(path, select=Selection(**select), part_bytes=100, jobs=1, **STRICT)
    assert (result.exit_code, result.generations, result.recovered) == (0, 1, 1)


def test_every_view_counts_it_apart(tmp_path):
    path = save(tmp_path, [PAUSED | {"labels": {"route": "a"}}, WHOLE], "after.jsonl")
    cost = "recovered by a later call: 1, which used 100 output and 900 prompt tokens"
    found, _ = diff(Source(paths=save(tmp_path, [record()], "before.jsonl")), Source(paths=path))
    assert (found.verdict, found.after.cut, found.after.recovered, found.unpaired.count) == ("same", 0, 1, 0)
    [run] = explain(Source(paths=path)).runs
    assert (run.cut, run.recovered, [one.recovered for one in run.generations]) == (0, 1, [True, False])
    page = Page(tmp_path, [PAUSED, WHOLE])
    assert ('<h1 class="good">' in page.html, "run_1" in page.text, "recovered 1" in page.text) == (True, False, True)
    views = (check_lines(check(path)), [junit(check(path))], diff_lines(found), explain_lines([run]), [page.text])
    assert [cost in "\n".join(lines) for lines in views] == [True] * 5
    assert check(path, by="route").groups["route=a"].recovered == 1


def test_only_lost_cuts_are_listed_to_be_sent_again(tmp_path):
    lost = PAUSED | {"span_id": "lost"}
    path = save(tmp_path, [PAUSED, lost, WHOLE])
    assert converted(path, select=Selection(cuts_only=True)) == [lost]
    assert [row["recovers"] for row in read(path)] == [[], [], WHOLE["recovers"]]


@pytest.mark.parametrize("form", ["json lines", "protobuf", "console"])
def test_the_link_is_read_from_spans(tmp_path, form):
    def work(provider):
        for row in (PAUSED, WHOLE | {"span_id": SECOND, "recovers": [FIRST]}):
            values = {f"generation.{key}": value for key, value in row.items() if key != "text_sha256"}
            provider.get_tracer("app").start_span("chat", attributes=values | {"generation.contract": "ok"}).end()

    path = save(tmp_path, SPAN_FORMATS[form](traced(work)))
    assert (check(path).recovered, check(path).truncated) == (1, 0)
    assert [row.get("recovers") for row in converted(path)] == [None, [FIRST]]


def with_second_calls(seen, cap, second_call):
    rows = replies(seen, cap, recoverable=True)
    return rows + [
        record(recovers=[row["span_id"]], **second_call(length))
        for row, length in zip(rows, seen, strict=True)
        if row["truncated"]
    ]


def test_the_rest_of_a_reply_is_not_taken_for_a_length_and_the_cap_is_still_too_low(tmp_path):
    seen = lengths(1000)
    lost = check(save(tmp_path, replies(seen, 600))).slots["coder"].budget
    result = check(
        save(tmp_path, with_second_calls(seen, 600, lambda n: {"max_tokens": 600, "output_tokens": n % 600}))
    )
    found = result.slots["coder"].budget
    assert (found.left_out, result.truncated, found.action) == ({"continuing": lost.cut}, 0, "raise")
    assert (found.percentiles, found.suggested_cap, found.cut) == (lost.percentiles, lost.suggested_cap, lost.cut)
    assert f"A cap of {found.suggested_cap}" in "\n".join(check_lines(result))


def test_a_reply_that_was_asked_for_again_shows_its_true_length_once(tmp_path):
    seen = lengths(1000)
    uncut = check(save(tmp_path, replies(seen, 10**5))).slots["coder"].budget
    rows = with_second_calls(seen, 599, lambda length: {"max_tokens": 10**5, "output_tokens": length})
    found = check(save(tmp_path, rows)).slots["coder"].budget
    assert (found.cap, found.action, found.extrapolated, found.other_caps) == (599, "raise", False, [])
    assert found.percentiles == pytest.approx(uncut.percentiles, rel=0.02)


def test_the_records_that_wait_do_not_fill_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("otel_finish_reason.audit.scan.spill._BYTES_HELD", 1 << 20)

    def peak(pairs):
        rows = [row for n in range(pairs) for row in (PAUSED | {"span_id": f"{n}"}, WHOLE | {"recovers": [f"{n}"]})]
        path = save(tmp_path, rows)
        tracemalloc.start()
        try:
            assert check(path, jobs=1).recovered == pairs
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.4 * peak(5000)


def test_the_open_tool_is_named_as_text(tmp_path):
    rows = [record(**CUT, tool_call_open=True, open_tool=f"search{HOSTILE}")]
    page = Page(tmp_path, rows)
    assert ("tool call left open: search" in page.text, "script" in page.tags) == (True, False)
    lines = list(explain_lines(explain(Source(paths=tmp_path / "audit.jsonl")).runs))
    assert (any("the call to search" in line for line in lines), "".join(lines).isprintable()) == (True, True)
