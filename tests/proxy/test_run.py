"""`finish-reason run`. Each test names the mock in the variables of the providers that it calls."""

import json
import os
import shlex
import signal
import subprocess
import sys
import venv
from contextlib import contextmanager
from textwrap import dedent

import pytest

from otel_finish_reason.proxy import variables
from support import mock_sockets
from support.programs import environment, finish_reason, run
from support.proxies import records_in

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it uses a POSIX shell and terminal")

# No hook of ours sees urllib, so only the proxy can record this.
CALL = """
import json, os, sys, urllib.request
def request(scenario, model="m"):
    return {"model": model, "max_tokens": 64, "messages": [{"role": "user", "content": f"scenario:{scenario}"}]}
def call(scenario, name="OPENAI_BASE_URL", path="/chat/completions"):
    return urllib.request.urlopen(os.environ[name] + path, json.dumps(request(scenario)).encode()).read()
"""


@pytest.fixture
def under_run(mock_url, tmp_path):
    def start(source, *options, python=sys.executable, expect=0, **variables):
        audit = tmp_path / "a.jsonl"
        arguments = finish_reason("run", "--audit", audit, *options, "--", python, "-c", CALL + dedent(source))
        done = run(arguments, tmp_path, expect, **{"OPENAI_BASE_URL": mock_url + "/v1", "MOCK": mock_url, **variables})
        done.records = records_in(audit)
        return done

    return start


@contextmanager
def at_a_terminal(arguments, **variables):
    """Give the process, the descriptor to type into, and the screen."""
    ours, theirs = os.openpty()
    take_it = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execvp(sys.argv[1], sys.argv[1:])"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    arguments = [sys.executable, "-c", take_it, *arguments]
    with (
        subprocess.Popen(arguments, env=environment(**variables), start_new_session=True, **streams) as process,
        open(ours) as screen,
    ):
        os.close(theirs)
        yield process, ours, screen


def test_the_summary_goes_to_standard_error_and_names_the_records(mock_url, tmp_path):
    arguments = finish_reason("run", sys.executable, "-c", CALL + "call('length'); call('stop'); print('mine')")
    done = run(arguments, OPENAI_BASE_URL=mock_url + "/v1", TMPDIR=tmp_path)
    [audit] = tmp_path.iterdir()
    assert done.stdout == "mine\n"
    assert f"slot {os.path.basename(sys.executable)}: 1 of 2 truncated" in done.stderr
    assert "Raise the cap" in done.stderr
    [run_id] = {record["parent_run_id"] for record in records_in(audit)}
    assert done.stderr.endswith(f"The records are in {audit}, as run {run_id}\n")


def test_every_call_is_recorded_once_in_one_run_however_it_is_made(under_run):
    done = under_run(
        """
        import asyncio, subprocess, threading, aiohttp, boto3, httpx, requests
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        async def in_a_task():
            async with aiohttp.ClientSession() as session, session.post(url, json=request("stop", "aiohttp")) as reply:
                await reply.read()
        asyncio.run(in_a_task())
        httpx.post(url, json=request("stop", "httpx"))
        httpx.post(url, content=iter([body := json.dumps(request("stop", "upload")).encode()]),
                   headers={"content-length": str(len(body))})
        threading.Thread(target=lambda: requests.post(url, json=request("stop", "requests"))).start()
        requests.post(os.environ["MOCK"] + "/v1/chat/completions", json=request("length", "in the code"))
        boto3.client("bedrock-runtime", endpoint_url=os.environ["MOCK"]).converse(modelId="bedrock", messages=[])
        httpx.post(url.replace("127.0.0.1", "me:password@localhost"), json=request("stop", "httpx"))
        call("stop")
        child = f"import requests; requests.post({url!r}, json={request('stop', 'child')})"
        subprocess.run([sys.executable, "-c", child], check=True)
        subprocess.run([sys.executable, "-I", "-c", child], check=True)
        """,
        "--slot=agent",
    )
    models = sorted(record["labels"]["gen_ai.request.model"] for record in done.records)
    assert models == [
        "aiohttp",
        "bedrock",
        "child",
        "child",
        "httpx",
        "httpx",
        "in the code",
        "m",
        "requests",
        "upload",
    ]
    assert len({(record["parent_run_id"], record["model_slot"]) for record in done.records}) == 1
    assert "slot agent: 1 of 10 truncated" in done.stderr


def test_botocore_is_recorded_once_through_the_proxy(under_run, mock_url):
    source = """
        import boto3, botocore.config
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        boto3.client("bedrock-runtime", config=unsigned).converse(modelId="m", messages=[])
        """
    assert len(under_run(source, f"--upstream=AWS_ENDPOINT_URL={mock_url}").records) == 1


def test_a_websocket_is_recorded_once(under_run):
    source = """
        import openai
        with openai.OpenAI().responses.connect() as connection:
            connection.send({"type": "response.create", "model": "m", "input": "scenario:length"})
            next(event for event in connection if event.type == "response.incomplete")
        """
    with mock_sockets.serving() as url:
        assert [each["truncated"] for each in under_run(source, OPENAI_BASE_URL="http" + url[2:]).records] == [True]


@pytest.mark.parametrize(
    "set_up",
    [
        "instrument(audit='own.jsonl')",
        "provider.add_span_processor(FinishReasonProcessor(audit='own.jsonl'))",
    ],
)
def test_a_programs_own_tracing_and_records_go_on_working(under_run, tmp_path, set_up):
    done = under_run(f"""
        import openai
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from otel_finish_reason import FinishReasonProcessor, instrument, scope
        provider, spans = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(spans))
        trace.set_tracer_provider(provider)
        {set_up}
        attributes = {{"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["length"]}}
        tracer = trace.get_tracer("app")
        with scope(slot="own", run_id="own run"), tracer.start_as_current_span("chat", attributes=attributes):
            openai.OpenAI().chat.completions.create(**request("length"))
        assert "chat" in [span.name for span in spans.get_finished_spans()]
        """)
    assert [(record["model_slot"], record["truncated"]) for record in done.records] == [("own", True)]
    assert {record["parent_run_id"] for record in records_in(tmp_path / "own.jsonl")} == {"own run"}


@pytest.mark.parametrize("has_package", [True, False])
def test_a_programs_own_sitecustomize_runs(under_run, tmp_path, has_package):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('theirs'); MINE = 1\n")
    if not has_package:
        venv.create(tmp_path / "bare", symlinks=True)
    done = under_run(
        "import sitecustomize; assert sitecustomize.MINE and not any('startup' in p for p in sys.path); call('stop')",
        python=sys.executable if has_package else tmp_path / "bare/bin/python",
        PYTHONPATH=tmp_path / "site",
    )
    assert (done.stdout, len(done.records)) == ("theirs\n" * 2, 1)  # once in our own process
    assert "Error" not in done.stderr


@pytest.mark.parametrize(
    ("source", "gate", "status"),
    [
        ("call('length')", [], 0),
        ("call('length')", ["--max-truncated", "1%"], 2),
        ("call('length'); call('stop')", ["--max-truncated", "50%"], 0),
        ("call('length'); sys.exit(7)", ["--max-truncated", "1%"], 7),
        ("call('long')", ["--max-truncated", "0", "--on-cut", "retry", "--max-cap", "999"], 0),
        ("", [], 0),
        ("", ["--max-truncated", "1%"], 2),
        ("os.kill(os.getpid(), 9)", [], 137),
    ],
)
def test_the_exit_status_is_the_commands_unless_a_gate_fails(under_run, source, gate, status):
    said = under_run(source, *gate, expect=status).stderr
    assert ("saw no model call" in said) == ("call" not in source)


def test_a_program_can_still_set_its_own_options_in_variables(under_run, tmp_path):
    done = under_run(
        """
        import httpx, otel_finish_reason as ours
        for name, value in {"AUDIT": "own.jsonl", "ON_CUT": "raise", "SLOTS": "other=own"}.items():
            os.environ["OTEL_PYTHON_FINISH_REASON_" + name] = value
        ours.instrument()
        try:
            httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=request("length"))
        except ours.TruncatedReply:
            print("raised")
        """,
        "--slot=agent",
    )
    assert (done.stdout, len(records_in(tmp_path / "own.jsonl"))) == ("raised\n", 1)
    assert [record["model_slot"] for record in done.records] == ["agent"]


def test_a_run_within_a_run_gives_each_its_records(under_run, tmp_path):
    url = "os.environ['OPENAI_BASE_URL'] + '/chat/completions'"
    source = CALL + f"import httpx; call('length'); httpx.post({url}, json=request('stop'))"
    inner = finish_reason("run", "--audit", "inner.jsonl", sys.executable, "-c", source)
    outer = under_run(f"os.execv(sys.executable, {inner!r})").records
    for records in (outer, records_in(tmp_path / "inner.jsonl")):
        assert [record["truncated"] for record in records] == [True, False]


def test_a_standard_error_that_nobody_reads_changes_nothing():
    read, write = os.pipe()
    os.close(read)
    assert subprocess.run(finish_reason("run", "true"), stderr=write).returncode == 0
    os.close(write)
    assert run(["sh", "-c", '"$@" 2>&-', "sh", *finish_reason("run", "true")]).stdout == ""


def test_a_command_that_suspends_itself_gives_the_shell_its_terminal_back():
    job = shlex.join(finish_reason("run", "sh", "-c", "kill -STOP $$; echo resumed"))
    with at_a_terminal(["bash", "-mc", f"{job}; echo shell $?; fg"]) as (process, _, screen):
        assert any(line == f"shell {128 + signal.SIGTSTP}\n" for line in screen)
        assert any(line == "resumed\n" for line in screen)
        assert process.wait() == 0


def test_earlier_runs_in_the_file_do_not_count(under_run):
    under_run("call('length')")
    assert len(under_run("call('stop')", "--max-truncated", "0").records) == 2
    assert "saw no model call" in under_run("", "--max-truncated", "1", expect=2).stderr


def test_a_variable_that_is_left_unset_is_named(under_run, tmp_path):
    (tmp_path / ".env").write_text("ANTHROPIC_BASE_URL=http://gateway.invalid\n")
    done = under_run("assert 'ANTHROPIC_BASE_URL' not in os.environ")
    assert "give --upstream ANTHROPIC_BASE_URL=URL" in done.stderr


def test_a_further_variable(under_run, mock_url):
    assert under_run("call('length', 'MY_URL')", "--upstream", f"MY_URL={mock_url}/v1").records[0]["truncated"]


def test_a_command_that_cannot_be_run(tmp_path):
    assert (
        "cannot run no-such-command" in run(finish_reason("run", "no-such-command"), expect=127, TMPDIR=tmp_path).stderr
    )
    run(finish_reason("run", tmp_path), expect=126, TMPDIR=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_input_and_inherited_descriptors_reach_the_command():
    read, write = os.pipe()
    arguments = finish_reason("run", sys.executable, "-c", f"import os; os.write({write}, input().encode())")
    subprocess.run(arguments, input=b"typed\n", pass_fds=[write], check=True, capture_output=True)
    assert os.read(read, 100) == b"typed"
    os.close(read), os.close(write)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_the_summary_is_still_printed(mock_url, number):
    source = (
        CALL + f"import signal; call('length'); signal.signal({number}, signal.SIG_DFL); print(flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = environment(OPENAI_BASE_URL=mock_url + "/v1")
    with subprocess.Popen(
        finish_reason("run", sys.executable, "-c", source), env=variables, start_new_session=True, **pipes
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert b"1 of 1 truncated" in process.stderr.read()
    assert process.returncode == (128 + number if number == signal.SIGHUP else -number)


def test_an_interactive_command_has_the_terminal_and_gets_each_ctrl_c_once(mock_url):
    source = """
        import signal, time
        presses = []
        signal.signal(signal.SIGINT, lambda *_: presses.append(1))
        call("stop")
        print("ready", all(map(os.isatty, (0, 1, 2))), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
        while not presses:
            time.sleep(0.01)
        call("length")
        print("presses:", len(presses), flush=True)
        print("typed:", input(), flush=True)
        """
    arguments = finish_reason("run", sys.executable, "-c", CALL + dedent(source))
    with at_a_terminal(arguments, OPENAI_BASE_URL=mock_url + "/v1") as (process, ours, screen):
        assert screen.readline() == "ready True True\n"
        os.write(ours, b"\x03")
        assert screen.readline().endswith("presses: 1\n")
        os.write(ours, b"hello\n")
        assert any("1 of 2 truncated" in line for line in screen)
        assert process.wait() == 0


def test_the_variables_keep_their_paths(under_run):
    source = "print(json.dumps([os.environ[name] for name in sys.argv[1:] or os.environ['NAMES'].split()]))"
    done = under_run(source, NAMES="OPENAI_BASE_URL ANTHROPIC_BASE_URL GOOGLE_GEMINI_BASE_URL OLLAMA_HOST")
    urls = [variables.parsed(url) for url in json.loads(done.stdout)]
    assert [(url.hostname, url.path) for url in urls] == [("127.0.0.1", path) for path in ("/v1", "", "", "")]
    assert len({url.port for url in urls}) == 4


DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "OLLAMA_HOST": "http://127.0.0.1:11434",
}


def test_an_unset_variable_stands_for_the_providers_default():
    assert variables.base_urls({"OPENAI_BASE_URL": ""}, {}, set()) == DEFAULTS


def test_the_default_never_outranks_what_the_user_has_set_elsewhere(tmp_path):
    others = {name: url for name, url in DEFAULTS.items() if name != "OPENAI_BASE_URL"}
    own = {"OPENAI_API_BASE": "http://gateway.invalid/v1"}
    assert variables.base_urls(own, {}, set()) == others | own
    assert variables.base_urls({}, own, set()) == others | own
    assert variables.base_urls({"OPENAI_BASE_URL": "http://a.invalid"}, {"OPENAI_BASE_URL": ""}, set()) == others
    (tmp_path / ".env").write_text("\ufeffexport OPENAI_API_BASE = x\r\n# OLLAMA_HOST=y\r\n", encoding="utf-8")
    (tmp_path / "below").mkdir()
    assert variables.base_urls({}, {}, variables.settings_of([], {}, tmp_path / "below")) == others


@pytest.mark.parametrize(
    ("command", "environment", "file", "is_left_unset"),
    [
        ("aider --openai-api-base http://box", {}, "", True),
        ("aider --set-env=OPENAI_API_BASE=http://box", {}, "", True),
        ("aider", {"AIDER_OPENAI_API_BASE": "http://box"}, "", True),
        ("aider", {}, "openai-api-base: http://box", True),
        ("aider", {}, "set-env:\n  - OPENAI_API_BASE=http://box", True),
        ("node azure.mjs", {"AZURE_OPENAI_API_KEY": "key"}, "", True),
        ("aider", {"OPENAI_API_KEY": "key"}, "#openai-api-base: xxx\nopenai-api-key: key", False),
        ("curl $OPENAI_BASE_URL/models ${OPENAI_BASE_URL:-x}", {}, "", False),
    ],
)
def test_a_server_in_the_commands_own_settings_is_not_outranked(tmp_path, command, environment, file, is_left_unset):
    (tmp_path / ".aider.conf.yml").write_text(file)
    urls = variables.base_urls(environment, {}, variables.settings_of(command.split(), environment, tmp_path))
    assert ("OPENAI_BASE_URL" not in urls) == is_left_unset


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("[::1]", "http://[::1]:11434"),
        ("box:1/path", "http://box:1/path"),
        ("https://box", "https://box"),
    ],
)
def test_ollamas_short_forms(host, url):
    assert variables.base_urls({"OLLAMA_HOST": host}, {}, set())["OLLAMA_HOST"] == url


def test_a_password_in_a_variable_stays_with_the_program():
    url = variables.parsed("https://me:secret@gateway.invalid/v1?version=2")
    assert variables.origin_of(url) == "https://gateway.invalid"
    assert variables.pointed_at(url, 5) == "http://me:secret@127.0.0.1:5/v1?version=2"


def test_requests_for_the_private_proxy_do_not_go_to_the_networks():
    assert variables.past_network_proxy({"NO_PROXY": "a"}) == {}
    assert variables.past_network_proxy({"HTTP_PROXY": "x", "NO_PROXY": "*"}) == {}
    assert set(variables.past_network_proxy({"http_proxy": "x", "NO_PROXY": "a"}).values()) == {"a,127.0.0.1"}
