"""The rules for records in files, and the triage."""

import hashlib
from collections import Counter

import pytest
from audit.samples import ABSENT, CUT, jsonl, record, save
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_finish_reason.audit import check
from otel_finish_reason.audit.gate import Gate
from otel_finish_reason.audit.input.batch import Rest
from otel_finish_reason.audit.input.decode import decode_text
from otel_finish_reason.audit.tally.names import NAMES_KEPT
from otel_finish_reason.audit.tally.shapes import profile_of
from otel_finish_reason.audit.tally.summary import Summary

NO_TEXT = hashlib.sha256(b"").hexdigest()
UNKNOWN = {"finish_reason": "unknown"}


@pytest.mark.parametrize(
    ("changes", "messages"),
    [
        ({}, []),
        (CUT, []),
        (CUT | UNKNOWN, []),
        (UNKNOWN | {"max_tokens": None, "output_tokens": None, "tool_call_open": None}, []),
        ({"max_tokens": 0}, []),
        ({"max_tokens": 100.0, "violations": None, "new_key": [1]}, []),
        ({"output_tokens": 150, "choices": 2}, []),
        ({"output_tokens": 150, "cap_reached": False}, []),
        ({"span_id": ABSENT}, ["missing span_id"]),
        ({"max_tokens": ABSENT, "output_tokens": ABSENT}, ["missing max_tokens", "missing output_tokens"]),
        ({"truncated": ABSENT}, ["missing truncated"]),
        ({"finish_reason": ABSENT}, ["missing finish_reason", "bad reason None"]),
        ({"finish_reason": None}, ["bad reason None"]),
        ({"finish_reason": "end_turn"}, ["bad reason 'end_turn'"]),
        ({"finish_reason": ["stop"]}, ["bad reason ['stop']"]),
        ({"max_tokens": "100"}, ["bad max_tokens '100'"]),
        ({"max_tokens": True}, ["bad max_tokens True"]),
        ({"max_tokens": float("inf")}, ["bad max_tokens inf"]),
        ({"output_tokens": 1.5, "prompt_tokens": -1}, ["bad output_tokens 1.5", "bad prompt_tokens -1"]),
        ({"truncated": None}, ["bad truncated None"]),
        ({"truncated": 0}, ["bad truncated 0"]),
        ({"model_slot": 7, "violations": "x"}, ["bad model_slot 7", "bad violations 'x'"]),
        ({"output_tokens": 100, "truncated": True}, ["cap without length"]),
        ({"output_tokens": 100}, ["cap without length"]),
        ({"output_tokens": 200, "choices": 2, "truncated": True}, ["cap without length"]),
        ({"max_tokens": None, "cap_reached": True, "truncated": True}, ["cap without length"]),
        ({"output_tokens": 100, "truncated": True, "violations": ["cap_without_length"]}, ["cap without length"]),
        ({"finish_reason": "tool_calls", "tool_call_open": True}, ["open tool call without length"]),
        ({"truncated": True}, ["truncated flag mismatch"]),
        ({"truncated": True, "output_tokens": None}, ["truncated flag mismatch"]),
        ({"finish_reason": "length", "max_tokens": None}, ["length without truncated"]),
        (UNKNOWN | {"output_tokens": 100}, ["cap without truncated"]),
        (UNKNOWN | {"violations": ["missing_finish_reason"]}, ["missing finish_reason"]),
    ],
)
def test_a_record_fails_in_the_checkers_words(tmp_path, changes, messages):
    result = check(save(tmp_path, [record(), record(**changes), record()]))
    assert [(failure.message, failure.line) for failure in result.failures] == [(words, 2) for words in messages]
    assert (result.generations, result.exit_code) == (3, 2 if messages else 0)


def test_gaps_are_counted_and_fail_only_where_required(tmp_path):
    path = save(
        tmp_path, [record(**UNKNOWN), record(max_tokens=None), record(output_tokens=None), record(output_tokens=0)]
    )
    gaps = {"missing_max_tokens": 1, "missing_output_tokens": 1, "unknown_finish_reason": 1}
    assert (check(path).gaps, check(path).violations) == (gaps, {})
    assert check(path, require="max_tokens").violations == {"missing_max_tokens": 1}
    assert check(path, require=["finish_reason", "output_tokens", "max_tokens"]).violations == gaps


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({}, []),
        ({"finish_reason": "tool_calls"}, []),
        ({"text_sha256": NO_TEXT}, ["empty_reply"]),
        ({"text_sha256": NO_TEXT, "other_output": True}, []),
        ({"text_sha256": NO_TEXT, "finish_reason": "tool_calls"}, []),
        ({"output_tokens": 900, "cap_reached": False}, ["cap_not_applied"]),
        ({"output_tokens": None}, ["counts_missing"]),
        (CUT | {"looping": True}, ["looping"]),
        (CUT | {"expected": True}, []),
        (CUT | {"expected": True, "finish_reason": "stop"}, []),
        (CUT | {"max_tokens": 5, "output_tokens": 2}, ["cut_at_cap"]),
        (CUT | {"max_tokens": 1020, "output_tokens": 960}, ["cut_at_cap"]),
        (CUT | {"max_tokens": 16, "output_tokens": 0, "text_sha256": NO_TEXT}, ["spent_on_reasoning"]),
        (UNKNOWN | {"source": "response", "violations": ["missing_finish_reason"]}, ["reply_without_ending"]),
        (UNKNOWN | {"source": "span", "violations": ["missing_finish_reason"]}, ["broken_contract", "reason_missing"]),
        ({"finish_reason": "content_filter"}, ["filtered"]),
        (CUT, ["cut_at_cap"]),
        (CUT | {"max_tokens": 3072, "output_tokens": 3071}, ["cut_at_cap"]),
        (CUT | {"choices": 2, "output_tokens": 130}, ["cut_at_cap"]),
        (CUT | {"max_tokens": None, "output_tokens": None, "cap_reached": True}, ["cut_at_cap"]),
        (CUT | {"reasoning_tokens": 10}, ["cut_at_cap"]),
        (CUT | {"text_sha256": NO_TEXT, "tool_call_open": True}, ["cut_at_cap"]),
        (CUT | {"reasoning_tokens": 90}, ["spent_on_reasoning"]),
        (CUT | {"text_sha256": NO_TEXT}, ["spent_on_reasoning"]),
        (CUT | {"output_tokens": 30}, ["cut_by_unknown_limit"]),
        (CUT | {"output_tokens": 30, "prompt_tokens": 8162}, ["cut_below_cap"]),
        (CUT | {"output_tokens": 30, "prompt_tokens": 8162, "reasoning_tokens": 30}, ["cut_below_cap"]),
        (CUT | {"max_tokens": 10_000, "output_tokens": 4096}, ["cut_below_cap"]),
        (CUT | {"max_tokens": None, "native_finish_reason": "model_context_window_exceeded"}, ["cut_below_cap"]),
        (CUT | {"max_tokens": None}, ["cut_by_unknown_limit"]),
        (CUT | {"max_tokens": None, "prompt_tokens": 32_638, "output_tokens": 130}, ["cut_below_cap"]),
        (CUT | {"max_tokens": None, "prompt_tokens": 8000, "output_tokens": 191}, ["cut_below_cap"]),
        (CUT | {"max_tokens": None, "prompt_tokens": 32_500, "output_tokens": 130}, ["cut_by_unknown_limit"]),
        (CUT | {"max_tokens": None, "prompt_tokens": 5, "output_tokens": 4096}, ["cut_by_unknown_limit"]),
        (CUT | {"max_tokens": None, "prompt_tokens": None, "output_tokens": 4096}, ["cut_by_unknown_limit"]),
        (CUT | {"in_reasoning": True}, ["spent_on_reasoning"]),
        (CUT | {"in_reasoning": True, "looping": True}, ["looping"]),
        (CUT | {"in_reasoning": True, "max_tokens": None, "prompt_tokens": 8092}, ["cut_below_cap"]),
        (UNKNOWN | {"dropped": True, "violations": ["missing_finish_reason"]}, ["reply_without_ending"]),
        (UNKNOWN | {"dropped": True, "native_finish_reason": "in_progress"}, ["reply_without_ending"]),
        (CUT | {"finish_reason": "stop"}, ["belied_reason", "cut_at_cap"]),
        (CUT | UNKNOWN, ["cut_at_cap", "reason_missing"]),
        (UNKNOWN, ["reason_missing"]),
        (UNKNOWN | {"native_finish_reason": "brand_new"}, ["reason_unrecognised"]),
        (UNKNOWN | {"native_finish_reason": "PAUSE_TURN"}, ["reason_inconclusive"]),
        (UNKNOWN | {"native_finish_reason": "not_judged"}, ["not_judged"]),
        (UNKNOWN | {"error_type": "TimeoutError"}, ["call_failed"]),
        ({"finish_reason": ABSENT}, ["broken_contract", "reason_missing"]),
    ],
)
def test_triage_tells_causes_apart(tmp_path, changes, causes):
    result = check(save(tmp_path, [record(**changes)]))
    assert [move.cause for move in result.next_moves] == causes
    assert result.slots["coder"].next_moves == result.next_moves


def test_one_cut_comes_before_the_prompts_of_many_natural_ends(tmp_path):
    rows = [
        record(model_slot="z"),
        record(model_slot="z"),
        record(**CUT),
        record(**CUT, max_tokens=50),
        record(**UNKNOWN),
    ]
    result = check(save(tmp_path, rows))
    assert [move.cause for move in result.next_moves] == ["cut_at_cap", "reason_missing"]
    assert list(result.slots) == ["coder", "z"]
    coder = result.slots["coder"]
    assert (coder.generations, coder.truncated, coder.unknown, coder.cut_caps) == (3, 2, 1, (50, 100))
    assert coder.cap_use == [0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2]


@pytest.mark.parametrize(("prompt", "shrink"), [(20, False), (30_000, True), (None, True)])
@pytest.mark.parametrize("changes", [{}, {"max_tokens": None}, {"max_tokens": 10_000, "output_tokens": 4096}])
def test_shrinking_is_advised_where_the_prompt_is_large_or_unknown(tmp_path, changes, prompt, shrink):
    [move] = check(save(tmp_path, [record(**CUT | changes, prompt_tokens=prompt)])).next_moves
    assert ("Shrink context" in move.move) == shrink


def test_missing_counts_name_the_stream_option_and_blame_no_exporter(tmp_path):
    [move] = check(save(tmp_path, [record(output_tokens=None)]), require="output_tokens").next_moves
    assert 'stream_options={"include_usage": True}' in move.move


def test_expected_cuts_are_counted_apart_from_the_rate_and_the_gate(tmp_path):
    path = save(tmp_path, [record(), record(**CUT), *[record(**CUT, expected=True, model_slot="router")] * 8])
    result = check(path, max_truncated=0.5)
    assert (result.generations, result.truncated, result.expected, result.truncation_rate) == (10, 1, 8, 0.5)
    assert (result.status, result.slots["router"].next_moves, result.slots["router"].cut_caps) == ("ok", [], None)


def test_groups_past_the_limit_are_counted_together(tmp_path):
    path = save(tmp_path, [record(labels={"user": f"{299 - number % 300:03}"}) for number in range(600)])
    groups = check(path, by="user", part_bytes=9000, jobs=1).groups
    assert (len(groups), groups["user=000"].generations, groups["(other)"].generations) == (NAMES_KEPT + 1, 2, 200)


def test_slots_past_the_limit_are_counted_together(tmp_path):
    path = save(tmp_path, [record(model_slot=f"s{number % 300:03}") for number in range(600)])
    result = check(path, part_bytes=9000, jobs=1)
    assert len(result.slots) == NAMES_KEPT + 1
    assert (result.slots["s000"].generations, result.slots["(other)"].generations) == (2, 200)


@pytest.mark.parametrize("allow_empty", [False, True])
def test_a_slot_with_a_limit_is_counted_apart_however_late_it_sorts(tmp_path, allow_empty):
    rows = [record(**CUT, model_slot="writer"), *(record(model_slot=f"user-{n}") for n in range(6 * NAMES_KEPT))]
    result = check(save(tmp_path, rows * 2), slot_limits={"writer": 0.05}, allow_empty=allow_empty, jobs=1)
    assert (result.exit_code, result.slots["writer"].truncated) == (2, 2)


_CHANGES = {
    "span_id": ["", ABSENT, None, 5],
    "model_slot": ["other", None],
    "finish_reason": ["stop", "length", "tool_calls", "content_filter", "unknown", "odd", "", None, ABSENT, 1],
    "max_tokens": [0, 1, 40, 41, 1000, None, ABSENT, -1, "9", True],
    "output_tokens": [0, 1, 97, 98, 99, 100, 199, 200, None, ABSENT, 2.5],
    "truncated": [True, None, ABSENT, 1],
    "tool_call_open": [True, None, 0],
    "text_sha256": [NO_TEXT, None, []],
    "native_finish_reason": ["model_length", "abort", "new"],
    "cap_reached": [True, False],
    "reasoning_tokens": [0, 1, 19, 20, 49, 50, 99],
    "prompt_tokens": [None, 0, 1999, 2000, 8092, 8191],
    "source": ["response"],
    "looping": [True],
    "dropped": [True],
    "in_reasoning": [True],
    "recovers": [["g0"], [1]],
    "other_output": [True],
    "expected": [True],
    "tool_args_sha256": ["f00d"],
    "choices": [0, 1, 2],
    "error_type": ["Timeout"],
    "violations": [[], ["missing_finish_reason"], [1]],
}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in _CHANGES.items()}))
def test_judging_by_shape_agrees_with_judging_each_record(base):
    # Records that differ in one value are the likeliest to share a shape and not a verdict.
    near = [start | {key: value} for start in (base, {}, CUT) for key, values in _CHANGES.items() for value in values]
    lines = jsonl(record(**changes) for changes in [base, *near]).splitlines()
    batch = decode_text(lines, range(len(lines)), Rest())
    require = frozenset({"missing_max_tokens"})
    summary = Summary(Gate(require=require))
    summary.add(batch)
    summary.finish()
    assert summary.profiles == Counter(profile_of(row, require) for row in batch.rows)
