"""The commands as a user runs them."""

import gzip
import json
import os
import select
import subprocess
import sys
import time
from datetime import datetime, timezone
from xml.etree import ElementTree

import pytest
from audit.samples import ABSENT, CUT, chat_spans, incident, jsonl, otlp, record, save

COMMAND = [sys.executable, "-m", "otel_finish_reason"]
HOSTILE = "]]><b>\x1b]0;x\x07\x9b2J\r\ngeneration contract ok\u202e\x00\ufffe"


def test_check_prints_the_articles_lines_and_then_the_next_move(tmp_path, run):
    save(tmp_path, [record(), record(**CUT), record()])
    code, out, err = run("check", "audit.jsonl")
    assert (code, err) == (0, "")
    assert out.startswith(
        "finish_reason counts:\n  stop: 2\n  length: 1\ntruncated_generations: 1/3\ngeneration contract ok\n"
    )
    assert "1 of 3 truncated (33.3%), 0 unknown" in out
    assert "next move:\n  1 cut at the cap. Raise the cap" in out


def test_check_lists_a_bounded_number_of_failures_with_file_and_line(tmp_path, run):
    save(tmp_path, [record(span_id="gen_1", finish_reason=ABSENT)] * 4)
    code, out, _ = run("check", "audit.jsonl", "--max-failures", "1")
    assert code == 2
    assert "  None: 4\ntruncated_generations: 0/4\ncontract failures:\n" in out
    assert "  gen_1: missing finish_reason (audit.jsonl:1)\n  and 7 more\n" in out
    assert "0 of 4 truncated (0%), 4 unknown" in out


def test_damage_withholds_the_verdict_unless_it_is_skipped(tmp_path, run):
    save(tmp_path, jsonl([record()]) + b'{"span_ty')
    code, out, err = run("check", "audit.jsonl")
    assert (code, "contract ok" in out) == (1, False)
    assert err.startswith("error: audit.jsonl:2: damaged: the JSON is cut short\n")
    code, out, err = run("check", "audit.jsonl", "--skip-damaged")
    assert (code, "contract ok" in out, err.startswith("note: audit.jsonl:2")) == (0, True, True)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("", 0),
        ("--max-truncated 0.25", 0),
        ("--max-truncated 25%", 0),
        ("--max-truncated 24%", 2),
        ("--max-truncated 0", 2),
        ("--max-truncated coder=25%", 0),
        ("--max-truncated 50% --max-truncated coder=24%", 2),
        ("--max-truncated codr=50%", 1),
        ("--require finish_reason", 0),
        ("--require finish_reason,max_tokens", 2),
        ("--require max_tokens --require output_tokens", 2),
        ("--duplicates", 2),
        ("--run nothing", 1),
        *((wrong, 1) for wrong in ("--max-truncated 5", "--max-truncated nan", "--require x", "--since 01/02/2026")),
        *((wrong, 1) for wrong in ("--map-reason a=b", "--map-slot a", "--jobs 0", "--what", "gone.jsonl")),
    ],
)
def test_the_exit_code_of_a_gate(tmp_path, run, options, code):
    save(tmp_path, [record(span_id="a"), record(span_id="a"), record(**CUT), record(max_tokens=None)])
    result = run("check", "audit.jsonl", *options.split())
    assert (result[0], bool(result[2])) == (code, code == 1)


def test_a_span_id_that_repeats_in_another_run_is_no_duplicate(tmp_path, run):
    save(tmp_path, [record(span_id="a"), record(span_id="a", parent_run_id="run_2"), record(span_id="a")])
    failures = json.loads(run("check", "audit.jsonl", "--duplicates", "--format", "json")[1])["failures"]
    assert [(failure["span_id"], failure["code"], failure["line"]) for failure in failures] == [
        ("a", "duplicate_record", 3)
    ]


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ("--run run_2", "b"),
        ("--run run_2 --run 0af7", "bc"),
        ("--slot unspecified", "c"),
        ("--service api --slot coder", "a"),
        ("--since 2026-09-17", "bc"),
        ("--since 2026-09-16T14:00 --until 2026-09-17T02:00:00+02:00", "a"),
        ("--since 1h", "c"),
        ("--label route=/a?x=1", "a"),
        ("--label route=/a?x=1 --label route=/b", "ab"),
        ("--label route=/b --label shard=4", "b"),
    ],
)
def test_filters(tmp_path, run, options, selected):
    now = datetime.now(timezone.utc).isoformat()
    rows = [
        record(span_id="a", service="api", labels={"route": "/a?x=1", "shard": "4"}),
        record(span_id="b", labels={"route": "/b", "shard": 4}, parent_run_id="run_2", ended_at="2026-09-17T00:00:00Z"),
        record(span_id="c", model_slot=None, service="api", trace_id="0af7", ended_at=max(now, "2026-09-18T00:00:00Z")),
        record(span_id="d", ended_at=None),
    ]
    save(tmp_path, rows)
    code, out, err = run("convert", "audit.jsonl", *options.split())
    assert (code, "".join(json.loads(line)["span_id"] for line in out.splitlines())) == (0, selected)
    assert ("left out 1 record" in err) == ("--since" in options)


def test_json_and_junit_carry_the_result(tmp_path, run):
    save(tmp_path, jsonl([record(**CUT), record(output_tokens=100, truncated=True, span_id="liar")]) + b"oops")
    found = json.loads(run("check", "audit.jsonl", "--format", "json")[1])
    assert (found["status"], found["generations"], found["truncated"]) == ("cannot_judge", 2, 2)
    assert (found["finish_reasons"], found["violations"]) == ({"length": 1, "stop": 1}, {"cap_without_length": 1})
    suite = ElementTree.fromstring(run("check", "audit.jsonl", "--format", "junit", "--max-truncated", "1%")[1])[0]
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "2", "1"]
    assert "liar: cap without length (audit.jsonl:2)" in suite.find("*/failure").text


def test_explain_shows_a_run_in_order_with_its_cut(tmp_path, run):
    cut = CUT | {"tool_call_open": True, "tool_args_sha256": "f00d", "text_head": '{"pa'}
    rows = [record(**cut, span_id="late", ended_at="2026-09-16T15:00:00Z"), record(span_id="early")]
    save(tmp_path, [*rows, *(record(parent_run_id="noise") for _ in range(1000))])
    code, out, _ = run("explain", "audit.jsonl", "--run", "run_1")
    marks = [
        "run run_1: 2 generations, 1 cut",
        "early",
        "late",
        "cut at the cap (audit.jsonl:1)",
        "left open",
        "f00d",
        '{"pa',
    ]
    assert (code, "noise" in out) == (0, False)
    assert [out.index(mark) for mark in marks] == sorted(out.index(mark) for mark in marks)
    [explained] = json.loads(run("explain", "audit.jsonl", "--run", "run_1", "--format", "json")[1])["runs"]
    assert [one["cut"] for one in explained["generations"]] == [False, True]
    code, out, err = run("explain", "audit.jsonl")
    assert (code, out, "--run" in err) == (1, "", True)


def test_diff_reads_budgets_then_reasons_then_digests_for_runs_or_files(tmp_path, run):
    before, after = record(max_tokens=400), record(**CUT, parent_run_id="run_2", text_sha256="bb22")
    for name, rows in {"a.jsonl": [before], "b.jsonl": [after], "both.jsonl": [before, after]}.items():
        save(tmp_path, rows, name)
    code, out, _ = run("diff", "a.jsonl", "b.jsonl")
    marks = ["max_tokens 400 -> 100", "stop -> length", "aa11 -> bb22", "verdict: the cap cut the output"]
    assert [out.index(mark) for mark in marks] == sorted(out.index(mark) for mark in marks)
    assert run("diff", "run_1", "run_2", "--in", "both.jsonl") == (0, out, "") == (code, out, "")
    assert json.loads(run("diff", "a.jsonl", "b.jsonl", "--format", "json")[1])["verdict"] == "cap"
    code, out, err = run("diff", "run_1", "run_3", "--in", "both.jsonl")
    assert (code, out, "AFTER: no generation spans" in err) == (1, "", True)


def test_report_writes_a_page_but_never_over_traces(tmp_path, run):
    path = save(tmp_path, [record(truncated=True)])
    assert [run("report", "audit.jsonl")[0] for _ in range(2)] == [0, 0]
    assert "truncated flag mismatch" in (tmp_path / "finish-reason.html").read_text()
    assert run("report", "-o", "audit.jsonl", "audit.jsonl")[0] == 1
    assert json.loads(path.read_bytes())["truncated"]
    code, _, err = run("report", "audit.jsonl", "-o", "no/such/folder.html")
    assert (code, "No such file" in err) == (1, True)


def test_convert_maps_slots_and_reasons_of_raw_spans(tmp_path, run):
    save(tmp_path, [otlp(chat_spans("all_done"))])
    out = run("convert", "audit.jsonl", "--map-slot", "gpt-*=coder", "--map-reason", "all_done=stop")[1]
    assert (json.loads(out)["model_slot"], json.loads(out)["finish_reason"]) == ("coder", "stop")


def test_map_slot_says_when_it_has_no_model_name(tmp_path, run):
    save(tmp_path, [record()])
    save(tmp_path, [otlp(chat_spans("stop"))], "spans.json")
    assert "no model name" in run("check", "audit.jsonl", "--map-slot", "gpt-*=coder")[2]
    assert run("check", "spans.json", "--map-slot", "gpt-*=coder")[2] == ""


def test_groups_show_the_deploy_and_the_gate_still_sees_slots(tmp_path, run):
    save(tmp_path, incident())
    options = ("audit.jsonl", "--by", "slot,service.version", "--format", "json")
    code, out, _ = run("check", *options, "--max-truncated", "summary=2%", "--max-truncated", "chat=0")
    found = json.loads(out)
    assert [name for name, group in found["groups"].items() if group["truncated"]] == [
        "slot=summary, service.version=1.5"
    ]
    assert (code, [limit["over_max_truncated"] for limit in found["slot_limits"].values()]) == (2, [True, False])
    budgets = json.loads(run("budget", *options)[1])
    assert budgets["groups"].keys() == found["groups"].keys()
    assert 256 < budgets["slots"]["summary"]["low"] < budgets["slots"]["summary"]["suggested_cap"]
    assert "no record has a value for verison" in run("check", "audit.jsonl", "--by", "verison")[2]


def test_a_quiet_window_passes_only_where_that_is_allowed(tmp_path, run):
    save(tmp_path, [record()])
    for command in ("check", "budget", "explain", "report", "convert"):
        window = (command, "audit.jsonl", "--since", "9999-01-01")
        assert (run(*window)[0], run(*window, "--allow-empty")[0]) == (1, 0)


def test_cuts_only_lists_the_cuts_and_finding_none_is_no_error(tmp_path, run):
    hidden = record(span_id="hidden", output_tokens=100)
    save(tmp_path, [record(span_id="whole"), record(**CUT, span_id="honest"), hidden, record(**CUT, expected=True)])
    lines = run("convert", "audit.jsonl", "--cuts-only")[1].splitlines()
    assert [json.loads(line)["span_id"] for line in lines] == ["honest", "hidden"]
    out = run("explain", "audit.jsonl", "--cuts-only")[1]
    assert ("honest" in out, "whole" in out) == (True, False)
    save(tmp_path, [record()])
    assert run("convert", "audit.jsonl", "--cuts-only") == (0, "", "")


@pytest.mark.skipif(os.name != "posix", reason="needs select on a pipe")
@pytest.mark.parametrize("make", [lambda: [record(), record(**CUT)], lambda: [otlp(chat_spans("stop", "length"))]])
def test_cuts_are_printed_as_they_come(make):
    command = [*COMMAND, "convert", "-", "--cuts-only"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        for _ in range(2):
            child.stdin.write(jsonl(make()))
            assert select.select([child.stdout], [], [], 30)[0]
            assert json.loads(child.stdout.readline())["truncated"]
        assert (child.communicate()[0], child.returncode) == (b"", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize(
    ("shell", "words"), [('"$@" >&-', "output is closed"), ('ulimit -v 200000; "$@"', "out of memory")]
)
def test_a_closed_output_or_exhausted_memory_gives_a_message(tmp_path, shell, words):
    path = save(tmp_path, gzip.compress(b'{"a":[' + b"{}," * 4_000_000 + b"{}]}"))
    done = subprocess.run(["sh", "-c", shell, "sh", *COMMAND, "check", path], capture_output=True, text=True)
    assert (done.returncode, words in done.stderr, done.stderr.count("\n")) == (1, True, 1)


def test_the_demo_shows_the_cause_the_guard_and_the_mend(tmp_path, run, monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    code, out, _ = run("demo", "--audit", "demo.jsonl")
    assert (code, "left open" in out) == (0, True)
    assert run("check", "demo.jsonl")[1] in out
    _, explanation, replay = out.partition(run("explain", "demo.jsonl")[1])
    assert explanation
    assert "TruncatedReply" in replay
    assert "the tool fails" not in replay
    mend = replay.partition('on_cut="retry"')[2]
    assert "cap 1024: length" in mend and "cap 4096: tool_calls" in mend and "the tool runs" in mend


@pytest.mark.parametrize(
    "command",
    ["check", "check --format junit", "check --format json", "check --by slot", "budget", "explain", "convert", "diff"],
)
def test_hostile_text_stays_text(tmp_path, run, command):
    row = {key: HOSTILE for key in (*record(), "text_head", "error_type", "tool_args_sha256") if key != "span_type"}
    rows = [row | {"span_type": "generation", "violations": [HOSTILE]}, record(**row | CUT | {"tool_call_open": True})]
    name = save(tmp_path, "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode(), "\x1b[2J.jsonl").name
    other = [save(tmp_path, [record()]).name] if command == "diff" else []
    _, out, err = run(*command.split(), name, *other)
    assert "<b>" in out.replace("&lt;", "<").replace("&gt;", ">")
    assert all(line.isprintable() and not line.startswith("generation contract ok") for line in (out + err).split("\n"))
    if "junit" in command:
        assert ElementTree.fromstring(out).find(".//b") is None
    if command == "convert":
        assert list(map(json.loads, out.splitlines())) == rows


def test_standard_input_in_a_pipe_shows_no_progress_and_loads_no_sdk():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "check", "-"]
    done = subprocess.run(command, input=gzip.compress(jsonl([record(truncated=True)])), capture_output=True)
    assert (done.returncode, b"(<stdin>:1)" in done.stdout) == (2, True)
    assert all(line.startswith(b"import time:") for line in done.stderr.splitlines())
    assert not any(name in done.stderr for name in (b"opentelemetry", b"jinja2", b"multiprocessing"))


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_on_a_terminal():
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    with subprocess.Popen(
        [*COMMAND, "check", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=theirs
    ) as child:
        for _ in range(4):
            child.stdin.write(jsonl([record()]) * 2500)
            time.sleep(0.3)
        assert b"stop: 10000" in child.communicate()[0]
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert (shown.startswith(b"\rread "), shown.endswith(b" \r")) == (True, True)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_cancelled_command_leaves_no_temporary_folder(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, "convert", "-"], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as child:
        child.stdin.write(jsonl([record()]))
        child.stdout.readline()
        assert list(tmp_path.iterdir())
        child.terminate()
        assert (child.wait(), list(tmp_path.iterdir())) == (143, [])


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    path = save(tmp_path, jsonl([record()]) * 20_000)
    with subprocess.Popen([*COMMAND, "convert", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b""
