"""The file under crashes, full disks and rotation."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from urllib.request import urlopen

import pytest

from otel_finish_reason import FinishReasonProcessor, JsonlSpanExporter
from otel_finish_reason.sinks import audit_file
from support.programs import command, environment, run
from support.rig import Rig, chat, read_records

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses fork, signals and resource limits")

SERVICE = """
    import os, sys, threading
    from pathlib import Path
    from opentelemetry.sdk.trace import TracerProvider
    from otel_finish_reason import FinishReasonProcessor
    from support.rig import chat

    provider = TracerProvider()
    provider.add_span_processor(FinishReasonProcessor(audit=sys.argv[1], keep_text=True))

    def call():
        span = provider.get_tracer("library").start_span("chat", attributes=chat(text="x" * 1500))
        span.end()
        return f"{span.get_span_context().span_id:016x}"
"""


def whole_lines(path):
    """Return how often each span id has a whole line, and the number of other lines."""
    ids, damaged = Counter(), 0
    for line in path.read_bytes().splitlines():
        try:
            ids[json.loads(line)["span_id"]] += 1
        except ValueError:
            damaged += bool(line)
    return ids, damaged


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


def test_it_appends_is_private_and_starts_a_fresh_line_after_a_torn_one(rig):
    assert stat.S_IMODE(rig.path.stat().st_mode) == 0o600
    for _ in range(2):
        with rig.path.open("ab") as other:
            other.write(b'{"span_type":"gener')
        rig.emit(chat())
    ids, damaged = whole_lines(rig.path)
    assert (len(ids), damaged) == (2, 2)


def test_a_line_torn_between_our_look_and_our_write_costs_no_record(rig, monkeypatch):
    write, tears = os.write, [b'{"span_type":"gener']

    def write_after_a_tear(descriptor, data):
        with rig.path.open("ab") as other:
            other.write(tears.pop() if tears else b"")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", write_after_a_tear)
    rig.emit(chat())
    ids, damaged = whole_lines(rig.path)
    assert (list(ids.values()), damaged) == ([1], 1)


@pytest.mark.parametrize("make", [lambda path: FinishReasonProcessor(audit=path), JsonlSpanExporter])
@pytest.mark.parametrize("name", ["missing/audit.jsonl", "."])
def test_a_bad_path_is_a_clear_error_at_construction(tmp_path, make, name):
    with pytest.raises(OSError, match="cannot open the audit file"):
        make(tmp_path / name)


def test_eight_processes_killed_while_writing(tmp_path):
    source = (
        SERVICE
        + """
    ended = os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def work():
        while True:
            os.write(ended, call().encode() + b"\\n")

    for _ in range(4):
        threading.Thread(target=work).start()
    """
    )
    audit, logs = tmp_path / "audit.jsonl", [tmp_path / f"ended{number}" for number in range(8)]
    processes = [subprocess.Popen(command(source, audit, log), env=environment()) for log in logs]
    try:
        until(lambda: all(log.exists() and log.stat().st_size > 17 * 200 for log in logs))
    finally:
        for process in processes:
            process.send_signal(signal.SIGKILL)
            process.wait()
    ended = [span_id for log in logs for span_id in log.read_text().split() if len(span_id) == 16]
    ids, damaged = whole_lines(audit)
    assert len(ended) > 1600 and all(ids[span_id] == 1 for span_id in ended)
    assert max(ids.values()) == 1 and damaged <= 8


def test_forking_while_other_threads_write(tmp_path):
    source = (
        SERVICE
        + """
    stop, made = threading.Event(), []

    def work():
        while not stop.is_set():
            made.append(call())

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(20):
        if not (child := os.fork()):
            for _ in range(10):
                call()
            os._exit(0)
        os.waitpid(child, 0)
    stop.set()
    for thread in threads:
        thread.join()
    print(len(made))
    """
    )
    made = int(run(command(source, tmp_path / "audit.jsonl")).stdout)
    assert len(read_records(tmp_path / "audit.jsonl")) == made + 200


def test_gunicorn_with_preloading(tmp_path):
    pytest.importorskip("gunicorn")
    from socket import create_server
    from textwrap import dedent

    audit = tmp_path / "audit.jsonl"
    application = (
        SERVICE.replace("sys.argv[1]", repr(str(audit)))
        + """
    call()

    def app(environ, start_response):
        start_response("200 OK", [])
        return [call().encode()]
    """
    )
    (tmp_path / "service.py").write_text(dedent(application))
    with create_server(("127.0.0.1", 0)) as listener:
        arguments = ["--preload", "--workers=3", "--threads=2", f"--bind=fd://{listener.fileno()}", "service:app"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *arguments],
            cwd=tmp_path,
            env=environment(HOME=tmp_path, XDG_RUNTIME_DIR=tmp_path),
            pass_fds=[listener.fileno()],
            stderr=subprocess.DEVNULL,
        )
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            served = [urlopen(url, timeout=60).read().decode() for _ in range(60)]
        finally:
            server.terminate()
            server.wait()
    assert sorted(record["span_id"] for record in read_records(audit)[1:]) == sorted(served)


def test_a_full_disk_and_a_short_write(tmp_path):
    source = (
        SERVICE
        + """
    import logging, resource, signal

    logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    call()
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path(sys.argv[1]).stat().st_size + 100, unlimited[1]))
    for _ in range(5):
        call()
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    call()
    call()
    """
    )
    fault, resumed = run(command(source, tmp_path / "audit.jsonl")).stdout.splitlines()
    assert fault.startswith("ERROR Cannot write") and resumed.endswith("Records lost in all: 5.")
    ids, damaged = whole_lines(tmp_path / "audit.jsonl")
    assert (len(ids), damaged) == (3, 1)


def test_short_writes_that_can_go_on_leave_whole_lines(rig, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:50]))
    for _ in range(3):
        rig.emit(chat())
    assert len(rig.records) == 3


def test_a_folder_that_is_removed_and_comes_back(tmp_path, caplog):
    (folder := tmp_path / "logs").mkdir()
    rig = Rig(folder / "audit.jsonl")
    shutil.rmtree(folder)
    for _ in range(4):
        rig.emit(chat())
    assert len(caplog.records) == 1
    folder.mkdir()
    rig.emit(chat())
    assert len(rig.records) == 1 and caplog.messages[1].endswith("Records lost in all: 4.")


def test_a_read_only_folder_keeps_records_in_the_renamed_file(tmp_path):
    source = (
        SERVICE
        + """
    call()
    os.rename("audit.jsonl", "audit.jsonl.1")
    os.chmod(".", 0o555)
    privileged = os.geteuid() == 0
    if privileged:
        os.seteuid(65534)
    call()
    if privileged:
        os.seteuid(0)
    os.chmod(".", 0o755)
    call()
    """
    )
    run(command(source, "audit.jsonl"), cwd=tmp_path)
    assert [len(read_records(tmp_path / name)) for name in ("audit.jsonl.1", "audit.jsonl")] == [2, 1]


@pytest.mark.parametrize("manner", ["rename", "rename and create", "copytruncate"])
def test_rotation(rig, manner):
    rotated = rig.path.with_suffix(".1")
    for _ in range(3):
        rig.emit(chat())
    if manner == "copytruncate":
        shutil.copy(rig.path, rotated)
        os.truncate(rig.path, 0)
    else:
        rig.path.rename(rotated)
        with suppress(FileNotFoundError):
            rig.path.open("a" if "create" in manner else "r").close()
    for _ in range(2):
        rig.emit(chat())
    assert (len(read_records(rotated)), len(rig.records)) == (3, 2)


def test_a_date_pattern_gives_daily_files(tmp_path, monkeypatch):
    monkeypatch.setattr(audit_file.time, "time", lambda: 86399)
    rig = Rig(tmp_path / "%Y" / "100%-%m-%d.jsonl", fsync=True)
    rig.emit(chat())
    monkeypatch.setattr(audit_file.time, "time", lambda: 86400)
    rig.emit(chat())
    counts = {path.name: len(read_records(path)) for path in (tmp_path / "1970").iterdir()}
    assert counts == {"100%-01-01.jsonl": 1, "100%-01-02.jsonl": 1}


def test_standard_output_can_be_the_file():
    assert json.loads(run(command(SERVICE + "    call()", "/dev/stdout")).stdout)["finish_reason"] == "stop"
