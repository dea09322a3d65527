"""`--allow` and `diff --fail-on-regression`, as a build uses them."""

import json
from xml.etree import ElementTree

import pytest
from audit.samples import ABSENT, CUT, record, save

from otel_finish_reason.audit import check
from otel_finish_reason.contract.file_rules import CODES

HIDDEN_CUT = {"output_tokens": 100, "truncated": True}
ALLOW = ("--allow", "cap_without_length")


def test_an_allowed_violation_passes_and_shows_in_every_form(tmp_path, run):
    save(tmp_path, [record(), record(**HIDDEN_CUT), record(**HIDDEN_CUT)])
    assert run("check", "audit.jsonl")[0] == 2

    code, out, _ = run("check", "audit.jsonl", *ALLOW)
    assert code == 0
    assert "truncated_generations: 2/3\ngeneration contract ok\nallowed violations: cap without length 2\n" in out

    code, out, _ = run("check", "audit.jsonl", *ALLOW, "--format", "json")
    result = json.loads(out)
    assert (code, result["status"], result["failures"]) == (0, "ok", [])
    assert result["allowed"] == result["violations"] == result["slots"]["coder"]["violations"]
    assert result["allowed"] == {"cap_without_length": 2}

    code, out, _ = run("check", "audit.jsonl", *ALLOW, "--format", "junit")
    suites = ElementTree.fromstring(out)
    assert (code, suites.get("failures")) == (0, "0")
    assert "allowed violations: cap without length 2" in suites.findtext(".//system-out")

    page = run("report", "audit.jsonl", *ALLOW, "-o", "-")[1]
    assert "The contract holds, but for 2 allowed violations." in page
    assert "cap without length: 2, allowed" in page


def test_allowed_violations_do_not_crowd_out_one_that_fails(tmp_path, run):
    save(tmp_path, [record(**HIDDEN_CUT) for _ in range(60)] + [record(span_id="last", tool_call_open=True)])
    code, out, _ = run("check", "audit.jsonl", *ALLOW)
    assert code == 2
    assert "contract failures:\n  last: open tool call without length (audit.jsonl:61)\nallowed violations" in out
    failure = ElementTree.fromstring(run("check", "audit.jsonl", *ALLOW, "--format", "junit")[1]).find(".//failure")
    assert failure.get("message") == "open tool call without length 1"
    assert "The contract fails, with 1 violation." in run("report", "audit.jsonl", *ALLOW, "-o", "-")[1]


def test_a_hidden_cut_that_is_allowed_still_counts_towards_the_limit(tmp_path):
    path = save(tmp_path, [record(), record(**HIDDEN_CUT)])
    assert check(path, allow="cap_without_length", max_truncated=0.5).status == "ok"
    assert check(path, allow="cap_without_length", max_truncated=0.4).status == "failed"


def test_a_waiver_that_is_no_longer_needed_shows_as_zero(tmp_path):
    assert check(save(tmp_path, [record()]), allow=["bad_reason"]).allowed == {"bad_reason": 0}


def test_every_code_that_the_checker_gives_can_be_allowed_by_its_code_or_its_words(tmp_path, run):
    faults = [
        HIDDEN_CUT,
        {"tool_call_open": True},
        {"truncated": True},
        {"finish_reason": "length"},
        {"finish_reason": "unknown", "output_tokens": 100},
        {"prompt_tokens": "many"},
        *[{"span_id": "twice"}] * 2,
        *({key: ABSENT} for key in ("span_id", "finish_reason", "max_tokens", "output_tokens", "truncated")),
    ]
    path = save(tmp_path, [record(**fault) for fault in faults])
    strict = check(path, duplicates=True, require="finish_reason")
    assert strict.violations.keys() == {*CODES, "bad_prompt_tokens"}
    lenient = check(path, duplicates=True, require="finish_reason", allow=strict.violations)
    assert (lenient.status, lenient.failures, lenient.allowed) == ("ok", [], strict.violations)
    for code in strict.violations:
        others = strict.violations.keys() - {code}
        result = check(path, duplicates=True, require="finish_reason", allow=others)
        assert (result.status, {failure.code for failure in result.failures}) == ("failed", {code})
    words = ", ".join(code.replace("_", " ", 1) for code in strict.violations)
    assert run("check", "audit.jsonl", "--duplicates", "--allow", words, *ALLOW)[0] == 0


def test_a_wrong_code_is_refused_with_the_codes(tmp_path, run):
    path = save(tmp_path, [record()])
    code, out, err = run("check", "audit.jsonl", "--allow", "cap_without_lenght")
    assert (code, out) == (1, "")
    assert "cannot allow 'cap_without_lenght'" in err
    assert all(code in err for code in CODES)
    with pytest.raises(ValueError, match="cannot allow 'bad_nothing': choose from missing_finish_reason"):
        check(path, allow="bad_nothing")


def calls(cuts, total, slot="coder", run_length=1, **changes):
    """Return a slot's calls, of which the first are cut."""
    return [
        record(model_slot=slot, parent_run_id=f"run_{n // run_length}", **(CUT | changes if n < cuts else {}))
        for n in range(total)
    ]


@pytest.fixture
def gate(tmp_path, run):
    def gate(before, after, *options):
        save(tmp_path, before, "before.jsonl")
        save(tmp_path, after, "after.jsonl")
        return run("diff", "before.jsonl", "after.jsonl", "--fail-on-regression", *options)

    return gate


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        (calls(0, 40), calls(20, 40), 2),
        (calls(0, 40, run_length=40), calls(20, 40, run_length=40), 2),
        (calls(0, 200, run_length=5), calls(60, 200, run_length=5), 2),
        (calls(20, 40), calls(0, 40), 0),
        (calls(20, 40), calls(20, 40), 0),
        (calls(1, 40), calls(3, 40), 0),
        (calls(0, 40), calls(20, 40, expected=True), 0),
        (calls(20, 40) + calls(0, 40, "chat"), calls(0, 40) + calls(20, 40, "chat"), 2),
    ],
    ids=["rise", "one run", "many runs", "fall", "same", "chance", "expected", "a fall hides no rise"],
)
def test_only_a_rise_beyond_chance_fails(gate, before, after, code):
    assert gate(before, after)[0] == code


def test_a_rise_fails_only_where_the_gate_is_asked_for(gate, run):
    out = gate(calls(0, 40), calls(20, 40))[1]
    assert out.endswith("regression: the rate rose by more than chance in coder (1 slot compared)\n")
    code, out, _ = run("diff", "before.jsonl", "after.jsonl")
    assert (code, "regression" in out) == (0, False)


def test_one_run_that_is_cut_again_and_again_is_one_piece_of_evidence(gate):
    code, out, _ = gate(calls(0, 300, run_length=10), calls(10, 300, run_length=10))
    assert code == 0
    assert "could be chance after all, among this many slots or with cuts in so few runs: coder" in out
    assert gate(calls(0, 300), calls(10, 300))[0] == 2


def test_slots_without_cuts_do_not_blunt_the_gate_and_slots_with_them_do(gate):
    def others(cuts):
        return [call for n in range(30) for call in calls(cuts, 40, f"slot{n}")]

    assert gate(calls(0, 40) + others(0), calls(6, 40) + others(0))[0] == 2
    assert gate(calls(0, 40) + others(8), calls(6, 40) + others(8))[0] == 0


def test_slots_that_are_new_gone_or_tiny_are_named_and_fail_nothing(gate):
    before = calls(0, 40) + calls(0, 40, "gone") + calls(0, 2, "tiny")
    after = calls(0, 40) + calls(40, 40, "new") + calls(2, 2, "tiny")
    code, out, _ = gate(before, after)
    assert code == 0
    assert out.endswith(
        "too few calls to show any rise: tiny\n  not compared, with calls on one side at most: gone, new\n"
    )
    assert json.loads(gate(before, after, "--format", "json")[1])["regression"] == {
        "compared": ["coder", "tiny"],
        "regressed": [],
        "excused": [],
        "too_few_calls": ["tiny"],
        "not_compared": ["gone", "new"],
    }


@pytest.mark.parametrize(
    ("before", "after"), [([], calls(9, 9)), (calls(0, 9), []), ([], []), (calls(0, 9), calls(9, 9, "renamed"))]
)
def test_with_nothing_to_compare_it_cannot_judge(gate, before, after):
    code, out, err = gate(before, after)
    assert (code, "no regression" in out, err[:6]) == (1, False, "error:")
    code, _, err = gate(before, after, "--allow-empty")
    assert (code, "note: no slot has calls on both sides" in err) == (0, True)
