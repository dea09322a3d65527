"""Several spans of one call give one record, and several calls give one each."""

import gc
import threading
import time
import tracemalloc

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode, set_span_in_context

from otel_finish_reason import FinishReasonProcessor, JsonlSpanExporter
from otel_finish_reason.calls import tracker, waiting
from otel_finish_reason.runtime.worker import worker
from otel_finish_reason.sinks import runs
from support.rig import chat, pick, read_records

LOGFIRE_REQUEST = chat(None, output=None, **{"logfire.span_type": "span"})


def owners(rig):
    return [span.name for span in rig.spans if "generation.span_type" in span.attributes]


def overlap(rig, *spans):
    """Start all the spans under one parent, then end them last to first."""
    with rig.current():
        started = [rig.start(attributes, name=library, library=library) for library, attributes in spans]
        for span in reversed(started):
            span.end()


@pytest.mark.parametrize("libraries", [("a", "b"), ("a", "a")])
@pytest.mark.parametrize("ids", [("r1", "r1"), (None, "r1"), (None, None)])
def test_nested_spans_give_one_record_and_both_show_it(rig, libraries, ids):
    with rig.current("outer", chat("length", id=ids[0]), libraries[0]), rig.current("between"):
        rig.emit(chat("max_tokens", id=ids[1]), name="inner", library=libraries[1])
        assert len(rig.records) == 1
    assert len(rig.records) == 1 and owners(rig) == ["inner"]
    assert rig.span("outer").attributes["generation.truncated"] is True


@pytest.mark.parametrize("ids", [("r1", "r1"), (None, "r1"), (None, None)])
def test_siblings_from_two_libraries_give_one_record(rig, ids):
    overlap(rig, ("framework", chat(id=ids[0], model="openai/gpt-4o")), ("sdk", chat(id=ids[1], model="gpt-4o")))
    assert len(rig.records) == 1


@pytest.mark.parametrize(
    "spans",
    [
        [("a", chat())] * 3,
        [("a", chat(id="cached"))] * 3,
        [("a", chat(id="r1")), ("b", chat(id="r2"))],
        [("a", chat(model="gpt-4o")), ("b", chat(model="claude-haiku"))],
        [("a", chat(model="gpt-4o")), ("b", chat(model="gpt-4o-mini"))],
        [("a", chat(model="claude-haiku")), ("b", chat(model="anthropic.claude-haiku-20251001-v1:0"))],
        [("a", chat(**{"gen_ai.provider.name": "anthropic"})), ("b", chat(**{"gen_ai.system": "aws.bedrock"}))],
        [("a", chat(model=None)), ("b", chat(None, output=None, model=None, **{"error.type": "Timeout"}))],
        [("a", chat(output=10)), ("b", chat(output=30))],
        [("a", chat(cap=100)), ("b", chat(cap=200))],
    ],
)
def test_parallel_calls_give_one_each(rig, spans):
    overlap(rig, *spans)
    assert len(rig.records) == len(spans)


def test_parallel_calls_each_seen_by_two_libraries(rig):
    overlap(rig, *[("framework", chat(output=n)) for n in (5, 6, 7)], *[("sdk", chat(output=n)) for n in (6, 7, 5)])
    assert sorted(record["output_tokens"] for record in rig.records) == [5, 6, 7]
    shown = [pick(span.attributes, "generation.output_tokens", "gen_ai.usage.output_tokens") for span in rig.spans]
    assert all(ours == theirs for ours, theirs in shown)


def test_calls_in_turn_and_calls_in_other_traces_give_one_each(rig):
    with rig.current():
        rig.emit(chat(), library="a")
        time.sleep(0.001)
        rig.emit(chat(), library="b")
    started = [rig.start(chat(), rig.start(parent=False), library=library) for library in "ab"]
    for span in started:
        span.end()
    assert len(rig.records) == 4


def test_each_attempt_under_one_wrapper_is_a_call(rig):
    with rig.current("wrapper", chat(id="r3"), "framework"):
        for _ in range(2):
            attempt = rig.start(chat(None, output=None))
            attempt.set_status(StatusCode.ERROR)
            attempt.end()
        rig.emit(chat(id="r3"))
    assert [record["finish_reason"] for record in rig.records] == ["unknown", "unknown", "stop"]


def test_a_call_made_by_a_tool_inside_a_generation_is_its_own(rig):
    with rig.current("outer", chat()), rig.current("tool", {"gen_ai.operation.name": "execute_tool"}):
        rig.emit(chat())
    assert len(rig.records) == 2


def test_a_silent_span_waits_for_the_one_that_knows_and_lends_it_the_cap(rig):
    with rig.current("outer", chat("stop", cap=None, output=64), "framework"):
        rig.emit(chat(None, output=None), name="inner")
        assert rig.records == []
    assert pick(rig.record, "max_tokens", "violations") == (64, ["cap_without_length"])
    assert rig.span("inner").attributes["generation.contract"] == "pending"


def test_a_silent_span_does_not_wait_where_no_other_is_expected(rig):
    with rig.current("chat request"):
        rig.emit(chat(None))
        assert rig.record["violations"] == ["missing_finish_reason"]


def test_the_wait_ends_with_the_parent(rig):
    with rig.current():
        rig.emit(LOGFIRE_REQUEST, library="logfire.openai")
        assert rig.records == []
    assert rig.record["violations"] == ["missing_finish_reason"]
    assert rig.span("agent.run").attributes["generation.run.violations"] == 1
    rig.provider.force_flush()
    carrier = rig.span("generation")
    assert owners(rig) == ["generation"] and carrier.parent.span_id == rig.span("chat").context.span_id
    assert pick(carrier.attributes, "generation.contract", "generation.span_id") == ("violated", rig.record["span_id"])


@pytest.mark.parametrize("exporter_first", [False, True])
def test_the_wait_ends_with_a_flush_and_an_exporter_writes_the_record_once(rig, tmp_path, exporter_first):
    exporter = JsonlSpanExporter(tmp_path / "exported.jsonl")
    rig.provider.add_span_processor(SimpleSpanProcessor(exporter))
    rig.emit(LOGFIRE_REQUEST, library="logfire.openai")
    if exporter_first:
        exporter.force_flush()
    rig.processor.force_flush()
    exporter.force_flush()
    assert read_records(tmp_path / "exported.jsonl") == [rig.record]


def test_the_wait_ends_with_time_and_a_later_cut_is_not_lost(rig, monkeypatch):
    monkeypatch.setattr(waiting, "WAIT", 0.01)
    with rig.current("outer", chat("length"), "framework"):
        rig.emit(chat(None))
        for _ in range(500):
            if rig.records:
                break
            time.sleep(0.01)
        assert len(rig.records) == 1
    assert [record["finish_reason"] for record in rig.records] == ["unknown", "length"]


def test_many_waiting_calls_are_all_released_by_their_parent(rig):
    with rig.current():
        for _ in range(300):
            rig.emit(LOGFIRE_REQUEST, library="logfire.openai")
    assert len(rig.records) == rig.span("agent.run").attributes["generation.run.violations"] == 300


def test_threads_lose_and_repeat_nothing(rig):
    def work(thread):
        for number in range(100):
            attributes = chat(id=f"{thread}-{number}")
            with rig.current(), rig.current("outer", attributes, "framework"):
                rig.emit(attributes)

    threads = [threading.Thread(target=work, args=(thread,)) for thread in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({record["trace_id"] for record in rig.records}) == len(rig.records) == 800


def test_state_is_bounded_when_roots_never_end(monkeypatch):
    monkeypatch.setattr(tracker, "MOST_WAITING", 64)
    monkeypatch.setattr(runs, "MOST_TRACES", 64)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(FinishReasonProcessor())
    tracer = provider.get_tracer("logfire.openai")

    def held_after(first):
        for number in range(first, first + 3000):
            root = set_span_in_context(tracer.start_span("root"))
            attributes = chat("length", id=str(number), arguments="{") if number % 2 else LOGFIRE_REQUEST
            tracer.start_span("chat", root, attributes=attributes).end()
        worker.drain(patience=60)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, _, late = held_after(0), held_after(3000), held_after(6000)
    finally:
        tracemalloc.stop()
    assert late - early < 300_000
