"""However raw spans are divided for joining, they give the records that one tracker would."""

import json
import random
import tracemalloc
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from audit.samples import SPAN_FORMATS, chat_spans, converted, jsonl, otlp, save, traced
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import set_span_in_context

from otel_finish_reason import FinishReasonProcessor
from otel_finish_reason.audit import check
from otel_finish_reason.audit.scan import joining, scanner, spill
from otel_finish_reason.calls import offline
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.dialects import SpanView
from support import corpus

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["length"], "gen_ai.usage.output_tokens": 7}


@pytest.fixture
def divide(monkeypatch):
    """Make every bound small, so that a little input takes the way of a large one."""

    def divide(largest_bucket=10_000):
        monkeypatch.setattr(joining, "SPANS_AT_ONCE", 100)
        monkeypatch.setattr(joining, "SPANS_A_TASK", 50)
        monkeypatch.setattr(joining, "LARGEST_BUCKET", largest_bucket)
        monkeypatch.setattr(spill, "_BYTES_HELD", 20_000)
        monkeypatch.setattr(scanner, "_ALWAYS_FITS", 0)

    return divide


def shuffled_files(folder, spans, seed):
    spans = random.Random(seed).sample([*spans, *spans[:40]], len(spans) + 40)
    return [save(folder, SPAN_FORMATS["json lines"](spans[n::3]), f"{n}.jsonl") for n in range(3)]


def as_set(records, **masked):
    return Counter(json.dumps(record | masked, sort_keys=True) for record in records)


@pytest.mark.parametrize("judged", [False, True], ids=["raw", "judged"])
@pytest.mark.parametrize("largest_bucket", [10_000, 0], ids=["by trace", "by time"])
def test_captured_calls_give_the_same_records_divided_and_in_any_order(tmp_path, divide, judged, largest_bucket):
    def work(provider):
        for case in corpus.cases()[::4]:
            corpus.replay(case["spans"], provider)

    spans = traced(work, *[FinishReasonProcessor()] * judged)
    whole = converted(*shuffled_files(tmp_path, spans, 0), jobs=1)
    divide(largest_bucket)
    files = shuffled_files(tmp_path, spans, 1)
    masked = {} if largest_bucket else {"labels": None}  # A trace too large to hold gives no labels from above.
    assert as_set(converted(*files, jobs=1), **masked) == as_set(whole, **masked)
    assert check(files, jobs=1).slots == check(save(tmp_path, whole), jobs=1).slots


@pytest.mark.parametrize("enclosed", [False, True], ids=["by overlap", "by response id"])
def test_one_call_in_two_traces_is_still_one(tmp_path, divide, enclosed):
    def work(provider):
        app = provider.get_tracer("app")
        for number in range(120):
            facts = (
                CHAT
                | {"gen_ai.usage.output_tokens": number + 1}
                | ({"gen_ai.response.id": f"r{number}"} if enclosed else {})
            )
            started = []
            for library in ("one", "other"):
                parent = set_span_in_context(app.start_span("request")) if enclosed else None
                started.append(provider.get_tracer(library).start_span("chat", parent, attributes=facts))
            for span in started:
                span.end()

    divide()
    assert check(shuffled_files(tmp_path, traced(work), 0), jobs=1).truncated == 120


def test_workers_join_and_records_come_in_the_order_of_their_spans(tmp_path, divide):
    spans = [span for _ in range(150) for span in chat_spans("stop", "length")]
    path = save(tmp_path, SPAN_FORMATS["json lines"](spans), "spans.jsonl")
    whole = converted(path)
    stored = save(tmp_path, whole[::2])
    divide()
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert converted(path, executor=executor) == whole
        assert check([path, stored], executor=executor, part_bytes=50_000).finish_reasons == {
            "length": 150,
            "stop": 150,
        }
    assert [row["span_id"] for row in whole] == [f"{span.context.span_id:016x}" for span in spans if span.parent]


def test_no_text_waits_on_disk_and_a_loop_is_still_found(tmp_path, divide, monkeypatch):
    reply = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "secret " * 100}]}])
    spans = [span for _ in range(150) for span in chat_spans("length", **{"gen_ai.output.messages": reply})]
    path = save(tmp_path, SPAN_FORMATS["json lines"](spans))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("otel_finish_reason.audit.input.compression.CHUNK", 20_000)
    divide()
    written = set()
    result = check(path, jobs=1, progress=lambda *_: written.update(file.read_bytes() for file in scratch.glob("*/*")))
    assert (result.causes, bool(written), list(scratch.iterdir())) == ({"looping": 150}, True, [])
    assert not any(b"secret" in content for content in written)


def test_values_that_do_not_pack_the_quick_way_still_come_back(tmp_path):
    content = jsonl([otlp(chat_spans("length", "stop"))]).replace(b'"name": "chat"', b'"name": "chat \\ud83d"')
    content = content.replace(b'"startTimeUnixNano": "', b'"startTimeUnixNano": "-999')
    assert check(save(tmp_path, content)).finish_reasons == {"length": 1, "stop": 1}


def test_memory_does_not_grow_with_the_spans(tmp_path, divide, monkeypatch):
    line = jsonl([otlp(chat_spans("stop", "length", "stop"))])
    trace_id = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"].encode()
    divide()
    monkeypatch.setattr(spill, "_BYTES_HELD", 200_000)

    def peak(traces):
        path = save(tmp_path, b"".join(line.replace(trace_id, b"%032x" % (n + 1)) for n in range(traces)))
        tracemalloc.start()
        try:
            assert check(path, jobs=1).generations == 3 * traces
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert peak(2400) < 1.3 * peak(600)


@pytest.mark.parametrize("form", ["json lines", "protobuf", "console"])
def test_raw_spans_get_the_labels_that_the_processor_would_give(tmp_path, form):
    def spans_of(*processors):
        provider = TracerProvider(resource=Resource({"service.name": "api", "service.version": "1.5"}))
        for processor in (*processors, SimpleSpanProcessor(memory := InMemorySpanExporter())):
            provider.add_span_processor(processor)
        tracer = provider.get_tracer("app")
        with (
            tracer.start_as_current_span("POST", attributes={"http.route": "/run", "gen_ai.agent.name": "outer"}),
            tracer.start_as_current_span("agent", attributes={"gen_ai.agent.name": "coder"}),
        ):
            tracer.start_span("chat", attributes=CHAT).end()
        provider.shutdown()
        return memory.get_finished_spans()

    [raw], [judged] = (
        converted(save(tmp_path, SPAN_FORMATS[form](spans)))
        for spans in (spans_of(), spans_of(FinishReasonProcessor()))
    )
    assert (
        raw["labels"]
        == judged["labels"]
        == {"service.version": "1.5", "http.route": "/run", "gen_ai.agent.name": "coder"}
    )


@pytest.mark.parametrize("seed", range(4))
def test_spans_that_skip_the_tracker_get_the_records_that_it_would_give(seed):
    chance, policy, skipped = random.Random(seed), Policy(), 0
    for _ in range(300):
        views = [
            SpanView(
                trace_id=chance.choice([1, 1, 2]),
                span_id=number if chance.random() < 0.95 else 1,
                parent_id=chance.choice([0, 9, chance.randrange(number)]),
                name=chance.choice(["chat", "chat", "completion"]),
                scope=chance.choices(["one", "other", ""], [30, 1, 1])[0],
                start=number,
                end=chance.randrange(10, 20),
                attributes=chance.choice(
                    [{}, CHAT, CHAT | {"gen_ai.response.id": chance.choice("ab")}, {"gen_ai.operation.name": "chat"}]
                ),
            )
            for number in range(1, chance.randrange(2, 7))
        ]
        views = [view for view in views if view.attributes or view.span_id != 1]  # Copies of a span are alike.
        spans, again = ([offline.summarise(view, number) for number, view in enumerate(views)] for _ in range(2))
        skipped += not offline._may_share_calls(spans)
        tracked = offline.join_in_order([sorted(again, key=offline.ending_order)], policy)
        assert Counter(record for _, record in offline.join(spans, policy)) == Counter(record for _, record in tracked)
    assert 50 < skipped < 250
