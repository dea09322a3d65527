"""The processor and the exporter beside their peers."""

import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from itertools import count, cycle
from pathlib import Path

from openinference.instrumentation.openllmetry import OpenInferenceSpanProcessor
from opentelemetry import trace
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from timing import added, race, table

from otel_finish_reason import FinishReasonProcessor, JsonlSpanExporter, generation

LINE = 'def load(path):\n    return open(path, encoding="utf-8").read()  # café\n'
HTTP = {"http.request.method": "GET", "url.path": "/users", "http.response.status_code": 200, "server.port": 443}
RESOURCE = Resource({"service.name": "shop", "service.version": "1.4", "deployment.environment.name": "prod"})
REQUEST = {
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.request.max_tokens": 1024,
    "gen_ai.response.model": "gpt-4o-mini",
    "gen_ai.usage.input_tokens": 21,
    "gen_ai.usage.output_tokens": 12,
}


def text_of(size):
    return (LINE * (size // len(LINE) + 1))[:size]


def conventions(size, reason="stop", part=None):
    attributes = REQUEST | {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai"}
    attributes["gen_ai.response.finish_reasons"] = (reason,)
    if size:
        text = {"type": "text", "content": text_of(size)}
        attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "parts": [text]}])
        reply = {"role": "assistant", "parts": [part or text], "finish_reason": reason}
        attributes["gen_ai.output.messages"] = json.dumps([reply])
    return attributes


def tool_call(size, cut):
    arguments = json.dumps({"path": "app.py", "content": text_of(size)})
    part = {"type": "tool_call", "id": "call_1", "name": "save", "arguments": arguments[:-9] if cut else arguments}
    return conventions(size, "length" if cut else "tool_calls", part)


def older_openllmetry(size):
    return REQUEST | {
        "llm.request.type": "chat",
        "gen_ai.system": "OpenAI",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": text_of(size),
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": text_of(size),
        "gen_ai.completion.0.finish_reason": "stop",
    }


def openinference(size):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text_of(size)}}
    usage = {"prompt_tokens": 21, "completion_tokens": 12, "total_tokens": 33}
    return {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o-mini",
        "llm.invocation_parameters": '{"model": "gpt-4o-mini", "max_tokens": 1024}',
        "llm.finish_reason": "stop",
        "llm.token_count.prompt": 21,
        "llm.token_count.completion": 12,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": text_of(size),
        "output.value": json.dumps({"id": "chatcmpl-1", "choices": [choice], "usage": usage}),
    }


def captured(pattern):
    """Return the scope and the attributes of each span that OpenLLMetry made for these calls in the tests' corpus."""
    with lzma.open(Path(__file__).parents[1] / "tests" / "data" / "corpus.jsonl.xz") as lines:
        cases = [case for case in map(json.loads, lines) if fnmatch(case["case"], f"openllmetry/{pattern}")]
    spans = [span for case in cases for span in case["spans"] if span["scope"].startswith("opentelemetry.instrum")]
    return [
        (span["scope"], {key: value for key, value in span["attributes"].items() if value is not None})
        for span in spans
    ]


class Discard(SpanExporter):
    def export(self, spans):
        return SpanExportResult.SUCCESS


def provider_with(*processors):
    provider = TracerProvider(resource=RESOURCE, shutdown_on_exit=False)
    for processor in processors:
        provider.add_span_processor(processor)
    return provider


def spans_through(spans, *processors):
    """Return a function that starts and ends one span, under a request's span that stays open.

    `spans` is one span's attributes, or a list from `captured` to go round. Each span has its own response id and
    prompt count, and three of the four default labels are there to be found.
    """
    provider = provider_with(*processors)
    request = provider.get_tracer("app").start_span("POST /ask", attributes=HTTP | {"http.route": "/ask"})
    parent, numbers = trace.set_span_in_context(request), count()
    spans = spans if isinstance(spans, list) else [("opentelemetry.instrumentation.openai.v1", spans)]
    turns = cycle([(provider.get_tracer(scope), dict(attributes)) for scope, attributes in spans])

    def work():
        tracer, attributes = next(turns)
        if "gen_ai.request.model" in attributes:
            number = next(numbers)
            attributes["gen_ai.response.id"] = f"chatcmpl-{number}"
            attributes["gen_ai.usage.input_tokens"] = 1000 + number
        tracer.start_span("chat", parent, attributes=attributes).end()

    return work


def processor():
    rows = []
    for name, attributes, peer_reads_it in (
        ("Any other span", HTTP, True),
        ("Captured, all without content", captured("*/nocontent/*"), True),
        ("Captured, all with content", captured("*/content/*"), True),
        ("Captured, OpenAI, no content", captured("openai_chat/sync/nocontent/length"), True),
        ("Captured, OpenAI, text", captured("openai_chat/sync/content/length"), True),
        ("Captured, OpenAI, cut tool call", captured("openai_chat/sync/content/tool_cut"), True),
        ("Conventions, no content", conventions(0), True),
        ("Conventions, 200 B of text", conventions(200), True),
        ("Conventions, 100 KB of text", conventions(100_000), True),
        ("Conventions, 200 B tool call", tool_call(200, cut=False), True),
        ("Conventions, 100 KB tool call", tool_call(100_000, cut=False), True),
        ("Conventions, 100 KB cut tool call", tool_call(100_000, cut=True), True),
        ("Older OpenLLMetry, 200 B", older_openllmetry(200), True),
        ("Older OpenLLMetry, 100 KB", older_openllmetry(100_000), True),
        ("OpenInference, 200 B", openinference(200), False),
        ("OpenInference, 100 KB", openinference(100_000), False),
    ):
        contenders = {"bare": [], "ours": [FinishReasonProcessor()], "peer": [OpenInferenceSpanProcessor()]}
        works = {key: spans_through(attributes, *processors) for key, processors in contenders.items()}
        times = race(works, calls=20 if "KB" in name else 200, rounds=61)
        bare, ours, peer = statistics.median(times["bare"]), added(times, "ours"), added(times, "peer")
        beside_peer = (peer, ours / peer) if peer_reads_it else ("-", "-")
        rows.append((name, bare, ours, f"{ours / bare:.3f}", *beside_peer))
    table("Processor, µs a span", ("Span", "Bare SDK", "We add", "Ours to bare", "Peer adds", "Ours to peer"), rows)


def exporter(folder):
    rows = []
    for name, attributes in (
        ("no content", conventions(0)),
        ("200 B", conventions(200)),
        ("100 KB", conventions(10**5)),
    ):
        size, rounds = 32 if "KB" in name else 512, 15
        for manner, batch in (("in batches", size), ("one at a time", 1)):
            # Each span is exported once, as in a service. A second export would find its record made already.
            memory = InMemorySpanExporter()
            work = spans_through(attributes, FinishReasonProcessor(), SimpleSpanProcessor(memory))
            for _ in range(size * (rounds + 1)):
                work()
            spans = memory.get_finished_spans()
            batches = [spans[start : start + batch] for start in range(0, len(spans), batch)]
            ours, peer = JsonlSpanExporter(folder / "ours.jsonl"), FileSpanExporter(folder / "peer.jsonl")
            works = {"ours": map(ours.export, batches).__next__, "peer": map(peer.export, batches).__next__}
            each = {key: statistics.median(times) / batch for key, times in race(works, size // batch, rounds).items()}
            rows.append((f"{name}, {manner}", each["ours"], each["peer"], each["peer"] / each["ours"]))
            peer.shutdown()
            os.remove(folder / "peer.jsonl")
    table("Exporter, µs a span", ("Enriched spans", "Ours", "Peer", "Times as fast"), rows)


def features(folder):
    plain, violating = conventions(0), conventions(0) | {"gen_ai.usage.output_tokens": 1024}
    reject = FinishReasonProcessor(on_violation="reject", downstream=SpanProcessor(), quarantine=Discard())
    meters = MeterProvider([InMemoryMetricReader()])
    works = {
        "bare": spans_through(plain),
        "The processor alone": spans_through(plain, FinishReasonProcessor()),
        "Metrics on an SDK's meter provider": spans_through(plain, FinishReasonProcessor(meter_provider=meters)),
        "`on_generation=`": spans_through(plain, FinishReasonProcessor(on_generation=lambda record: None)),
        "`audit=`": spans_through(plain, FinishReasonProcessor(audit=folder / "a.jsonl")),
        "`audit=` with `fsync=True`": spans_through(plain, FinishReasonProcessor(audit=folder / "b.jsonl", fsync=True)),
        "Reject, a violating span": spans_through(violating, reject),
        "Exporter alone, deriving the record": spans_through(
            plain, SimpleSpanProcessor(JsonlSpanExporter(folder / "c.jsonl"))
        ),
    }
    provider = provider_with(FinishReasonProcessor())
    events = [{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * 1000

    def by_hand(reply=None):
        with generation(slot="coder", max_tokens=1024, tracer_provider=provider) as call:
            for _ in [call.observe(reply)] if reply else call.watch(events):
                pass

    for name, size in (("200 B", 200), ("100 KB", 100_000)):
        reply = json.loads(openinference(size)["output.value"])
        works[f"`generation()`, `observe` of {name}"] = lambda reply=reply: by_hand(reply)
    works["`generation()`, `watch` of 1,000 events"] = by_hand
    times = race(works, calls=20, rounds=21)
    table("Other features, µs beyond a bare span", ("Feature", "Adds"), [(n, added(times, n)) for n in list(works)[1:]])


_IMPORT = """
import time, opentelemetry.sdk.trace.export
began = time.perf_counter()
from otel_finish_reason import FinishReasonProcessor, JsonlSpanExporter, generation, instrument, scope
print((time.perf_counter() - began) * 1000)
"""
_MEMORY = """
import resource, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from otel_finish_reason import FinishReasonProcessor
provider = TracerProvider()
provider.add_span_processor(FinishReasonProcessor(audit=sys.argv[1]))
tracer = provider.get_tracer("app")
for number in range(1, 500_001):
    root = tracer.start_span("agent.run")
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.id": f"r{number}"}
    attributes["gen_ai.response.finish_reasons"] = ("length" if number % 3 else "stop",)
    tracer.start_span("chat", trace.set_span_in_context(root), attributes=attributes).end()
    if number % 2:
        root.end()
    if number in (50_000, 250_000, 500_000):
        with open("/proc/self/statm") as pages:
            print(2 * number, int(pages.read().split()[1]) * resource.getpagesize() / 2**20)
"""


def footprint(folder):
    def run(*arguments):
        # With the bytecode cache on, as it is for an installed package.
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
        return subprocess.check_output([sys.executable, "-c", *arguments], text=True, env=variables)

    milliseconds = statistics.median(float(run(_IMPORT)) for _ in range(11))
    table("Import, after the SDK", ("Names", "ms"), [("All public names", milliseconds)])
    readings = [line.split() for line in run(_MEMORY, os.devnull).splitlines()]
    rows = [(f"{int(spans):,}", float(size)) for spans, size in readings]
    table("Memory, with half of all roots never ended", ("Spans", "Resident MB"), rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        processor()
        exporter(Path(folder))
        features(Path(folder))
        footprint(Path(folder))


if __name__ == "__main__":
    main()
