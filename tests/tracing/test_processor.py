import asyncio
import contextvars
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from opentelemetry.trace import StatusCode

from otel_finish_reason import FinishReasonProcessor, scope
from support.rig import chat, digest, pick, read_records

VIOLATING = chat("stop", output=64)
TOOL = {"gen_ai.operation.name": "execute_tool"}


def ours(span):
    return {key.removeprefix("generation."): value for key, value in span.attributes.items() if "generation." in key}


def test_a_span_shows_its_record_to_exporters_before_and_after_the_processor(make_rig):
    rig = make_rig(provider=TracerProvider(resource=Resource.create({"service.name": "shop"})))
    rig.provider.add_span_processor(SimpleSpanProcessor(later := InMemorySpanExporter()))
    with rig.current():
        rig.emit(chat("max_tokens", output=64, text="cut", arguments='{"a'))
    expected = {key: value for key, value in rig.record.items() if key not in ("span_id", "trace_id", "ended_at")}
    assert ours(rig.span("chat")) == ours(later.get_finished_spans()[0]) == expected | {"contract": "ok"}
    assert pick(expected, "service", "text_sha256", "tool_call_open") == ("shop", digest("cut"), True)


def test_conventional_attributes_are_filled_in_and_never_changed(rig):
    given = {"span_type": "generation", "finish_reason": "length", "max_tokens": 9}
    rig.emit(given, name="bare")
    rig.emit(chat("MAX_TOKENS", cap=-1), name="set")
    keys = ("gen_ai.response.finish_reasons", "gen_ai.request.max_tokens")
    assert pick(rig.span("bare").attributes, *keys) == (("length",), 9)
    assert pick(rig.span("set").attributes, *keys) == (("MAX_TOKENS",), -1)


def test_a_span_at_its_attribute_limit_loses_nothing(make_rig):
    given = chat("length")
    rig = make_rig(provider=TracerProvider(span_limits=SpanLimits(max_span_attributes=len(given))))
    rig.emit(given)
    span = rig.span("chat")
    assert set(given) < set(span.attributes) and span.attributes["generation.truncated"] is True
    assert span.dropped_attributes == 0


def test_other_spans_are_left_alone(rig):
    rig.emit({"http.request.method": "GET", "gen_ai.operation.name": "embeddings"})
    assert rig.records == [] and ours(rig.span("chat")) == {}


def test_slots_come_from_the_scope_then_the_map_and_the_model_stays_out(make_rig):
    rig = make_rig(slots={"gpt-4o-*": "small", "gpt-*": "coder"})
    for model in ("gpt-4o-mini", "gpt-5", "claude", None):
        rig.emit(chat(model=model))
    with scope(slot="planner"):
        rig.emit(chat())
    assert [record["model_slot"] for record in rig.records] == ["small", "coder", *["unspecified"] * 2, "planner"]
    assert "gpt" not in rig.path.read_text()


def test_a_scope_is_taken_at_the_start_nests_and_follows_the_context(rig):
    async def task(slot):
        with scope(slot=slot):
            await asyncio.sleep(0)
            rig.emit(chat())

    async def both():
        await asyncio.gather(task("a"), task("b"))

    with scope(run_id=19, slot="outer"), ThreadPoolExecutor() as pool:
        outlives = rig.start(chat())
        asyncio.run(both())
        pool.submit(contextvars.copy_context().run, rig.emit, chat()).result()
        with rig.current() as parent:
            pool.submit(rig.emit, chat(), parent).result()
    outlives.end()
    rig.emit(chat())
    found = [pick(record, "parent_run_id", "model_slot") for record in rig.records]
    assert found[:5] == [("19", "a"), ("19", "b"), *[("19", "outer")] * 3]
    assert found[5][1] == "unspecified"


def test_require_turns_gaps_into_violations(make_rig):
    rig = make_rig(require=["finish_reason", "missing_output_tokens", "max_tokens"])
    rig.emit(chat("pause_turn", None, None))
    rig.emit(chat())
    gaps = ["unknown_finish_reason", "missing_output_tokens", "missing_max_tokens"]
    assert [record.get("violations") for record in rig.records] == [gaps, None]


def test_withheld_counts_appear_nowhere_and_the_verdict_stands(make_rig):
    rig = make_rig(token_counts=False)
    rig.emit({"span_type": "generation", "finish_reason": "stop", "max_tokens": 64, "output_tokens": 64})
    assert pick(rig.record, "max_tokens", "output_tokens", "truncated", "cap_reached") == (None, None, True, True)
    assert [key for key in rig.span("chat").attributes if "." in key and "tokens" in key] == []


def test_keep_text_cuts_on_a_character_and_stays_off_the_span(make_rig):
    rig = make_rig(keep_text=True)
    rig.emit(chat(text="完" * 1000))
    rig.emit(chat(text="Saving. ", arguments="{}"))
    assert [record["text_head"] for record in rig.records] == ["完" * 682, "Saving. {}"]
    assert "text_head" not in ours(rig.spans[0])


@pytest.mark.parametrize(("option", "status"), [(False, StatusCode.UNSET), (True, StatusCode.ERROR)])
def test_truncated_is_error(make_rig, option, status):
    rig = make_rig(truncated_is_error=option)
    rig.emit(chat("length"))
    rig.emit(chat("stop"))
    assert [span.status.status_code for span in rig.spans] == [status, StatusCode.UNSET]


def test_a_recorded_span_that_is_not_sampled_gets_its_record(make_rig):
    rig = make_rig(provider=TracerProvider(sampler=StaticSampler(Decision.RECORD_ONLY)))
    rig.emit(chat("length"))
    assert rig.record["truncated"] and rig.spans == ()


def test_each_local_root_counts_its_own_calls(rig):
    remote = trace.NonRecordingSpan(trace.SpanContext(7, 7, is_remote=True, trace_flags=trace.TraceFlags(1)))
    one, other, clean = (rig.start(parent=remote, name=name) for name in ("one", "other", "clean"))
    step = rig.start(parent=one, name="step")
    for attributes, parent in ((chat("length"), step), (VIOLATING, one), (chat(None), other), (chat(), clean)):
        rig.emit(attributes, parent)
    for span in (clean, step, other, one):
        span.end()
    assert ours(rig.span("one")) == {"run.truncated": 2, "run.violations": 1}
    assert ours(rig.span("other")) == {"run.violations": 1}
    assert ours(rig.span("clean")) == ours(rig.span("step")) == {}


def test_a_call_that_outlives_its_parent_still_reaches_the_root(rig):
    with rig.current():
        with rig.current("step"):
            stream = rig.start(chat("length"))
        stream.end()
    assert ours(rig.span("agent.run")) == {"run.truncated": 1}


def test_cut_by_names_the_generation_only_on_its_own_agents_failed_tool(rig):
    def tool(name, parent, status=StatusCode.ERROR):
        span = rig.start(TOOL, parent, name=name)
        span.set_status(status)
        span.end()

    with rig.current():
        agent, bystander = rig.start(name="agent"), rig.start(name="bystander")
        node = rig.start(parent=agent, name="node")
        rig.emit(chat("length", arguments='{"a'), node)
        node.end()
        tool("cut", agent)
        tool("fine", agent, StatusCode.OK)
        tool("elsewhere", bystander)
        rig.emit(chat("tool_calls", arguments="{}"), agent)
        tool("after a new reply", agent)
    blamed = {span.name: ours(span)["cut_by"] for span in rig.spans if "cut_by" in ours(span)}
    assert blamed == {"cut": rig.records[0]["span_id"]}


class Refusing(SpanExporter):
    def export(self, spans):
        return SpanExportResult.FAILURE


class Raising(SpanExporter):
    def export(self, spans):
        raise RuntimeError("SECRET")


def rejecting(make_rig, quarantine):
    passed = InMemorySpanExporter()
    return make_rig(on_violation="reject", downstream=SimpleSpanProcessor(passed), quarantine=quarantine), passed


def names(exporter):
    return [span.name for span in exporter.get_finished_spans()]


def test_reject_sends_a_violating_span_whole_to_the_quarantine(make_rig):
    rig, passed = rejecting(make_rig, quarantine := InMemorySpanExporter())
    with rig.current():
        rig.emit(VIOLATING | {"mine": 1}, name="bad")
        rig.emit(chat("length"), name="cut")
    rig.emit(VIOLATING, name="lone root")
    with rig.current("root with a child", VIOLATING):
        rig.emit({}, name="child")
    assert names(quarantine) == ["bad", "lone root"]
    assert names(passed) == ["cut", "agent.run", "child", "root with a child"]
    assert quarantine.get_finished_spans()[0].attributes["mine"] == 1
    assert len(rig.records) == 4


@pytest.mark.parametrize("quarantine", [Refusing(), Raising()])
def test_a_span_that_the_quarantine_does_not_take_goes_downstream(make_rig, take_faults, caplog, quarantine):
    rig, passed = rejecting(make_rig, quarantine)
    rig.emit(VIOLATING)
    assert ours(passed.get_finished_spans()[0])["contract"] == "violated"
    assert len(take_faults()) == isinstance(quarantine, Raising) and "SECRET" not in caplog.text


def test_a_broken_downstream_is_logged_once_and_never_raises(make_rig, take_faults, caplog):
    class Broken(SpanProcessor):
        def on_end(self, *_):
            raise RuntimeError

        shutdown = force_flush = on_end

    rig = make_rig(downstream=Broken())
    for _ in range(3):
        rig.emit(chat())
    assert rig.processor.force_flush() is False
    rig.provider.shutdown()
    assert len(rig.records) == 3
    assert len(take_faults()) == 3 == sum(entry.levelno == logging.ERROR for entry in caplog.records)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on_violation": "reject"}, "Collector's reject overlay"),
        ({"on_violation": "reject", "downstream": SpanProcessor()}, "both downstream= and quarantine="),
        ({"on_violation": "drop"}, "tag"),
        ({"downstream": InMemorySpanExporter()}, "BatchSpanProcessor"),
        ({"require": ["text"]}, "choose from"),
        ({"require": "max_tokens", "token_counts": False}, "withholds"),
        ({"slots": {"gpt-*": None}}, "slot names"),
    ],
)
def test_wrong_options_are_refused_at_construction(options, words):
    with pytest.raises(ValueError, match=words):
        FinishReasonProcessor(**options)


def test_a_second_processor_keeps_the_firsts_verdict(make_rig, tmp_path):
    rig = make_rig(slots={"*": "coder"})
    rig.provider.add_span_processor(FinishReasonProcessor(audit=rig.path))
    rig.provider.add_span_processor(FinishReasonProcessor(audit=tmp_path / "second.jsonl"))
    rig.emit(chat("length"))
    assert read_records(tmp_path / "second.jsonl") == [rig.record]
