"""Time the `finish-reason` command beside plain Python and DuckDB.

    python benchmarks/audit.py [--records 1000000] [--spans 100000] [--large]

Every figure but those for reading alone is the best wall time of a whole process, start-up included, with the files
in the page cache and Python's bytecode cache on. Memory is the peak resident size of the largest process. It needs
Linux or macOS, and DuckDB for that one row.
"""

import argparse
import gzip
import importlib.util
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

OURS = [sys.executable, "-m", "otel_finish_reason"]
REASONS = ("stop", "length", "tool_calls", "content_filter", "unknown")
REQUIRED = ("span_id", "finish_reason", "max_tokens", "output_tokens", "truncated")
SPANS_A_BATCH = 512
SPANS_COPIED = 20_000
DAY = datetime(2026, 9, 16, tzinfo=timezone.utc)

SQL = """
SELECT finish_reason, count(*), count(*) FILTER (truncated), count(*) FILTER (
       span_id IS NULL OR truncated IS NULL OR finish_reason IS NULL
    OR finish_reason NOT IN ('stop', 'length', 'tool_calls', 'content_filter', 'unknown')
    OR max_tokens < 0 OR output_tokens < 0 OR prompt_tokens < 0 OR len(violations) > 0
    OR (capped AND finish_reason NOT IN ('length', 'unknown'))
    OR (tool_call_open AND NOT capped AND finish_reason IN ('stop', 'tool_calls'))
    OR truncated <> (capped OR finish_reason = 'length'))
FROM (
    SELECT *, coalesce(cap_reached, max_tokens > 0 AND output_tokens >= max_tokens * coalesce(choices, 1), false) capped
    FROM read_ndjson(?, columns = {
        span_type: 'VARCHAR', span_id: 'VARCHAR', finish_reason: 'VARCHAR', max_tokens: 'BIGINT',
        output_tokens: 'BIGINT', prompt_tokens: 'BIGINT', truncated: 'BOOLEAN', tool_call_open: 'BOOLEAN',
        cap_reached: 'BOOLEAN', choices: 'BIGINT', violations: 'VARCHAR[]'})
    WHERE span_type = 'generation')
GROUP BY finish_reason
"""


def plain_check(path):
    """The work of the article's script: load every line with `json`, apply its rules, and count."""
    with open(path, encoding="utf-8") as lines:
        loaded = [json.loads(line) for line in lines if line.strip()]
    calls = [value for value in loaded if value.get("span_type") == "generation"]
    faults = 0
    for call in calls:
        reason, flag = call.get("finish_reason"), call.get("truncated")
        cap, used = call.get("max_tokens"), call.get("output_tokens")
        for name in REQUIRED:
            faults += name not in call
        faults += reason not in REASONS
        if isinstance(cap, int) and isinstance(used, int):
            faults += 0 < cap <= used and reason not in ("length", "unknown")
            faults += flag is (reason != "length")
    print(
        Counter(call.get("finish_reason") for call in calls),
        sum(call.get("truncated") is True for call in calls),
        faults,
    )


def plain_otlp(path):
    """`json.loads` on each line, and a walk that makes each span's attributes a dict."""

    def plain(value):
        [(kind, inner)] = value.items()
        if kind == "arrayValue":
            return [plain(item) for item in inner.get("values", ())]
        return int(inner) if kind == "intValue" else inner

    with open(path, "rb") as lines:
        for line in lines:
            for group in json.loads(line)["resourceSpans"]:
                for scoped in group["scopeSpans"]:
                    for span in scoped["spans"]:
                        span["attributes"] = {pair["key"]: plain(pair["value"]) for pair in span.get("attributes", ())}


def bare_otlp(path):
    """Parse each line with `json`, and do nothing with it."""
    with open(path, "rb") as lines:
        for line in lines:
            json.loads(line)


def our_otlp(path):
    """The same reach as `plain_otlp`: from the file to each span's attributes, on one core."""
    from otel_finish_reason.audit.input.decode import decode_block
    from otel_finish_reason.audit.input.files import Found
    from otel_finish_reason.audit.input.parts import blocks

    for layout, block in blocks(Found(path).files[0], 0):
        list(decode_block(layout, block))


def duckdb_check(path):
    import duckdb

    print(duckdb.execute(SQL, [path]).fetchall())


def write_records(path, count, change=None):
    """Write a day of calls in three slots, one in twenty of them cut."""
    import msgspec

    chance = random.Random(0)
    with open(path, "wb") as file:
        for number in range(count):
            cap, cut = chance.choice((1024, 4096, 8192)), chance.random() < 0.05
            record = {
                "span_type": "generation",
                "span_id": chance.randbytes(8).hex(),
                "parent_run_id": f"run_{number // 8}",
                "model_slot": chance.choice(("coder", "planner", "chat")),
                "finish_reason": "length" if cut else chance.choice(("stop", "tool_calls")),
                "max_tokens": cap,
                "output_tokens": cap if cut else chance.randrange(1, cap),
                "prompt_tokens": chance.randrange(100, 30_000),
                "truncated": cut,
                "tool_call_open": cut and chance.random() < 0.5,
                "text_sha256": chance.randbytes(32).hex(),
                "ended_at": DAY + timedelta(days=number / count),
                "labels": {"service.version": f"1.{2 * number // count}", "http.route": "/run"},
            }
            if change:
                change(number, record)
            line = msgspec.json.encode(record)
            file.write((line[:100] if "torn" in record else line) + b"\n")
    return path


def make_batches(count, content_bytes):
    """Yield batches of real SDK spans. Each trace is a request with two model calls and a tool call."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, memory = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    app, library = provider.get_tracer("app"), provider.get_tracer("opentelemetry.instrumentation.genai.openai")
    text = ('Change "app.py" as follows.\n' * content_bytes)[:content_bytes]
    messages = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": text}]}])
    content = {"gen_ai.input.messages": messages, "gen_ai.output.messages": messages} if content_bytes else {}
    request = {
        "http.request.method": "POST",
        "http.route": "/run",
        "url.scheme": "https",
        "http.response.status_code": 200,
    }
    for start in range(0, count, SPANS_A_BATCH):
        for number in range(start, min(start + SPANS_A_BATCH, count), 4):
            with app.start_as_current_span("POST /run", attributes=request):
                for step, reason in enumerate(("tool_calls", "stop" if number % 40 else "length")):
                    attributes = {
                        "gen_ai.operation.name": "chat",
                        "gen_ai.provider.name": "openai",
                        "gen_ai.request.model": "gpt-4o-mini",
                        "gen_ai.request.max_tokens": 1024,
                        "server.address": "localhost",
                        "server.port": 443,
                        "gen_ai.response.id": f"chatcmpl-{number}-{step}",
                        "gen_ai.response.model": "gpt-4o-mini",
                        "gen_ai.response.finish_reasons": [reason],
                        "gen_ai.usage.input_tokens": 900,
                        "gen_ai.usage.output_tokens": 1024 if reason == "length" else number % 1000,
                        **content,
                    }
                    library.start_span("chat gpt-4o-mini", attributes=attributes).end()
                tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read_file"}
                app.start_span("execute_tool read_file", attributes=tool).end()
        yield memory.get_finished_spans()
        memory.clear()


def write_spans(folder, count, content_bytes):
    """Write the same spans in each format, and return the files by the format's name."""
    from base64 import b64decode

    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    paths = {name: folder / f"{count}-{content_bytes}.{name}" for name in ("otlp-json", "otlp-protobuf", "console")}
    with (
        open(paths["otlp-json"], "w") as lines,
        open(paths["otlp-protobuf"], "wb") as binary,
        open(paths["console"], "w") as console,
    ):
        for spans in make_batches(count, content_bytes):
            message = encode_spans(spans)
            binary.write(message.ByteSize().to_bytes(4, "big") + message.SerializeToString())
            batch = MessageToDict(message, use_integers_for_enums=True)
            for span in (span for scoped in batch["resourceSpans"][0]["scopeSpans"] for span in scoped["spans"]):
                span.update({key: b64decode(span[key]).hex() for key in span if key.endswith("Id")})
            print(json.dumps(batch, separators=(",", ":")), file=lines)
            console.writelines(span.to_json() + "\n" for span in spans)
    return paths


def multiplied(path, copies, target):
    """Write many copies of OTLP JSON, each with traces and replies of its own."""
    content = path.read_bytes()
    with open(target, "wb") as file:
        for copy in range(copies):
            renamed = re.sub(rb'"traceId":"[0-9a-f]{8}', b'"traceId":"%08x' % copy, content)
            file.write(renamed.replace(b"chatcmpl-", b"chatcmpl-%d-" % copy))
    return target


def compressed(path, opener, suffix):
    with open(path, "rb") as source, opener(f"{path}.{suffix}", "wb") as target:
        shutil.copyfileobj(source, target)
    return Path(f"{path}.{suffix}")


def measure(*command):
    """Run a command, and print its exit code, seconds and peak megabytes.

    This is run from a fresh, small process, since a child's peak memory starts at its parent's.
    """
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, megabytes)


def in_a_process(function, *arguments):
    return [sys.executable, __file__, "--call", function.__name__, *map(str, arguments)]


def row(name, command, *, code=0, beside=None, rounds=3, stdin=os.devnull):
    """Print a row, with its time as a multiple of `beside`, and return the time."""
    runs = []
    for _ in range(rounds):
        with open(stdin, "rb") as file:
            runs.append([*map(float, subprocess.check_output(in_a_process(measure, *command), stdin=file).split())])
    codes, seconds, megabytes = zip(*runs, strict=True)
    if set(codes) != {code}:
        raise SystemExit(f"{name} exited with {codes}")
    ratio = f"{min(seconds) / beside:6.2f}x" if beside else ""
    print(f"  {name:<44}{min(seconds):7.2f} s{max(megabytes):7.0f} MB {ratio}", flush=True)
    return min(seconds)


def time_records(folder, count, large):
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    clean = write_records(folder / "clean.jsonl", count)
    print(f"{count} records, {clean.stat().st_size / 1e6:.0f} MB; times are multiples of check's")
    check = row("check", [*OURS, "check", clean], rounds=7)
    row("the article's method, in plain json", in_a_process(plain_check, clean), beside=check)
    if importlib.util.find_spec("duckdb"):
        row("DuckDB, the rules as SQL", in_a_process(duckdb_check, clean), beside=check, rounds=7)
    changes = {
        "every record fails: no reason": (2, lambda _, record: record.pop("finish_reason")),
        "every record fails: a count is a string": (2, lambda _, record: record.update(max_tokens="1024")),
        "every record fails: an unflagged cut": (2, lambda _, r: r.update(finish_reason="length", truncated=False)),
        "ten damaged lines": (1, lambda number, record: number % (count // 10 or 1) or record.update(torn=1)),
        "no record has a cap": (0, lambda _, record: record.update(max_tokens=None)),
    }
    for name, (code, change) in changes.items():
        row(
            f"check, {name}",
            [*OURS, "check", write_records(folder / "x.jsonl", count, change)],
            code=code,
            beside=check,
        )
    row("check, standard input", [*OURS, "check", "-"], stdin=clean, beside=check)
    row("check, gzip", [*OURS, "check", compressed(clean, partial(gzip.open, compresslevel=3), "gz")], beside=check)
    row("check, zstd", [*OURS, "check", compressed(clean, zstd.open, "zst")], beside=check)
    for options in ("--jobs 1", "--since 2026-09-16T12:00", "--duplicates", "--by service.version"):
        row(f"check {options}", [*OURS, "check", clean, *options.split()], beside=check)
    time_commands(clean, folder, check)
    if large:
        with open(folder / "x.jsonl", "wb") as target:
            for _ in range(10):
                with open(clean, "rb") as source:
                    shutil.copyfileobj(source, target)
        row("check, ten times the size", [*OURS, "check", folder / "x.jsonl"], beside=check)
    small = write_records(folder / "small.jsonl", 10)
    print("10 records")
    time_commands(small, folder, row("check", [*OURS, "check", small], rounds=7))


def time_commands(path, folder, check):
    row("budget", [*OURS, "budget", path], beside=check)
    row("explain --run", [*OURS, "explain", path, "--run", "run_0"], beside=check)
    row("diff of two runs", [*OURS, "diff", "run_0", "run_1", "--in", path], beside=check)
    row("diff of two files", [*OURS, "diff", path, path], beside=check, rounds=1)
    row("convert", [*OURS, "convert", path], beside=check)
    row("report", [*OURS, "report", path, "-o", folder / "page.html"], beside=check)
    print(f"    the page is {(folder / 'page.html').stat().st_size / 1e3:.0f} KB")


def time_reading(lines):
    best = {}
    for function in (plain_otlp, our_otlp) * 4:
        start = time.perf_counter()
        function(lines)
        best[function] = min(best.get(function, float("inf")), time.perf_counter() - start)
    plain, ours = best[plain_otlp], best[our_otlp]
    print(f"  reading alone: json.loads and a walk {plain:.3f} s, ours {ours:.3f} s, {plain / ours:.1f} times as fast")


def time_spans(folder, count, content_bytes):
    paths = write_spans(folder, count, content_bytes)
    lines = paths["otlp-json"]
    print(
        f"{count} spans, prompts and replies of {content_bytes} bytes, {lines.stat().st_size / 1e6:.0f} MB as OTLP JSON"
    )
    if count > 100:
        time_reading(lines)
    walk = row("json.loads and a walk", in_a_process(plain_otlp, lines))
    for name, path in paths.items():
        row(f"check, {name}", [*OURS, "check", path], beside=walk)
    row("convert, otlp-json", [*OURS, "convert", lines], beside=walk)


def time_many_spans(folder, counts, content_bytes):
    """Time `check` on files of these many spans, made of copies of a few thousand."""
    some = write_spans(folder, SPANS_COPIED, content_bytes)["otlp-json"]
    for count in counts:
        lines = multiplied(some, -(-count // SPANS_COPIED), folder / "many.jsonl")
        print(f"{count} spans, texts of {content_bytes} bytes, {lines.stat().st_size / 1e6:.0f} MB as OTLP JSON")
        rounds = 3 if count <= 1_000_000 else 1
        walk = row("json.loads and a walk", in_a_process(plain_otlp, lines), rounds=rounds)
        row("json.loads alone", in_a_process(bare_otlp, lines), beside=walk, rounds=rounds)
        row("check", [*OURS, "check", lines], beside=walk, rounds=rounds)


def time_batch_results(folder, count):
    results, requests = folder / "results.jsonl", folder / "requests.jsonl"
    with open(results, "w") as answers, open(requests, "w") as questions:
        for number in range(count):
            message = {"role": "assistant", "content": f"Reply {number}. " + "Change app.py as follows. " * 8}
            reply = {
                "id": f"chatcmpl-{number}",
                "object": "chat.completion",
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 900, "completion_tokens": 1 + number % 1000},
            }
            print(
                json.dumps({"custom_id": f"r{number}", "response": {"status_code": 200, "body": reply}}), file=answers
            )
            print(
                json.dumps({"custom_id": f"r{number}", "body": {"max_tokens": 1024, "messages": [message]}}),
                file=questions,
            )
    print(f"{count} results of an OpenAI batch")
    row("check --requests", [*OURS, "check", results, "--requests", requests])


def main(records=1_000_000, spans=100_000, large=False):
    with tempfile.TemporaryDirectory() as name:
        if records:
            time_records(Path(name), records, large)
        if spans:
            for count, content_bytes in ((spans, 200), (max(spans // 100, 4), 100_000), (12, 200)):
                time_spans(Path(name), count, content_bytes)
            time_batch_results(Path(name), spans // 2)
            for content_bytes in (0, 200):
                time_many_spans(Path(name), [10 * spans, *[100 * spans] * large], content_bytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument(
        "--large", action="store_true", help="also check ten times as many records and spans; it takes 12 GB of disk"
    )
    parser.add_argument("--call", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        globals()[options.call[0]](*options.call[1:])
    else:
        main(options.records, options.spans, options.large)
