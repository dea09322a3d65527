"""The handle that `scope()` gives, its other forms, labels and expected cuts."""

import asyncio
import inspect
import uuid
from dataclasses import FrozenInstanceError

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from otel_finish_reason import FinishReasonProcessor, JsonlSpanExporter, Record, generation, scope
from otel_finish_reason.recording import entries
from support.rig import chat, pick, read_records
from support.wire import events, fetch

CUT = events("openai_chat", "length")[1]


def slots(rig):
    return [record["model_slot"] for record in rig.records]


def test_the_handle_has_the_records_and_cuts_of_the_scopes_inside_it(wire):
    with scope(run_id="run_19") as run:
        wire.emit(chat())
        with scope(slot="coder") as inner:
            fetch(httpx, CUT)
            wire.emit(chat("tool_calls", arguments='{"a'))
    wire.emit(chat("length"))
    assert [record.span_id for record in run.records] == [record["span_id"] for record in wire.records[:3]]
    assert run.cuts == inner.cuts == inner.records == run.records[1:]
    assert isinstance(run.records[0], Record) and (inner.run_id, inner.slot) == ("run_19", "coder")
    with pytest.raises((AttributeError, FrozenInstanceError)):
        run.records[0].truncated = True


def test_a_long_block_keeps_its_latest_records_and_does_not_lose_an_early_cut(rig, monkeypatch):
    monkeypatch.setattr(entries, "MOST_RECORDS", 5)
    with scope() as run:
        rig.emit(chat("length"))
        for output in range(1, 21):
            rig.emit(chat(output=output))
    assert [record.output_tokens for record in run.records] == [16, 17, 18, 19, 20] and len(run.cuts) == 1


def test_async_with_and_each_kind_of_function(rig):
    @scope(slot="function")
    def function(value):
        rig.emit(chat())
        return value

    @scope(slot="coroutine")
    async def coroutine(value):
        await asyncio.sleep(0)
        return function.__wrapped__(value)

    @scope(slot="generator")
    def generator():
        sent = yield function.__wrapped__(1)
        return function.__wrapped__(sent)

    @scope(slot="async generator")
    async def async_generator():
        for value in (1, 2):
            await asyncio.sleep(0)
            yield function.__wrapped__(value)

    async def main():
        async with scope(slot="block") as run:
            assert await asyncio.gather(coroutine(1), coroutine(2)) == [1, 2]
            async for _ in async_generator():
                rig.emit(chat())
        return run

    assert function(7) == 7
    steps = generator()
    assert next(steps) == 1
    rig.emit(chat())
    with pytest.raises(StopIteration, match="sent"):
        steps.send("sent")
    assert len(asyncio.run(main()).records) == 6
    assert slots(rig) == [
        *("function", "generator", "unspecified", "generator", "coroutine", "coroutine"),
        *("async generator", "block") * 2,
    ]
    assert inspect.iscoroutinefunction(coroutine) and inspect.isasyncgenfunction(async_generator)
    assert inspect.isgeneratorfunction(generator)


def test_a_decorated_generator_keeps_its_own_span_and_cleans_up_inside_its_scope(rig, caplog):
    @scope(slot="coder")
    def replies():
        with rig.current("inside"):
            try:
                yield
            except KeyError:
                yield rig.emit(chat(), name="after a throw")
            finally:
                rig.emit(chat(), name="on closing")

    steps = replies()
    next(steps)
    assert not trace.get_current_span().is_recording()
    steps.throw(KeyError())
    steps.close()
    assert slots(rig) == ["coder"] * 2 and not caplog.text
    assert rig.span("after a throw").parent == rig.span("on closing").parent == rig.span("inside").context


def labelled(make_rig, **options):
    values = {"service.name": "shop", "service.version": "1.4", "deployment.environment.name": "prod", "zone": "a"}
    return make_rig(capture=True, provider=TracerProvider(resource=Resource(values)), **options)


def call_in_each_way(rig):
    rig.emit(chat())
    fetch(httpx, CUT)
    with generation(model="gpt-4o-mini") as call:
        call.report(finish_reason="stop")


def test_default_labels_come_from_the_resource_and_the_nearest_open_spans(make_rig, tmp_path):
    rig = labelled(make_rig)
    request = {"http.route": "/ask/{id}", "gen_ai.agent.name": "outer", "tenant.id": "acme"}
    with rig.current("GET", request), rig.current("agent", {"gen_ai.agent.name": "coder"}):
        call_in_each_way(rig)
    labels = {"service.version": "1.4", "deployment.environment.name": "prod"}
    labels |= {"http.route": "/ask/{id}", "gen_ai.agent.name": "coder"}
    assert [record["labels"] for record in rig.records] == [labels] * 3
    assert rig.span("chat").attributes["generation.labels.http.route"] == "/ask/{id}"


def test_named_attributes_and_a_scopes_own_labels(make_rig, tmp_path):
    rig = labelled(make_rig, labels=["tenant.id", "zone", "gen_ai.request.model", "tags"])
    rig.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(tmp_path / "exported.jsonl")))
    ticket = uuid.uuid4()
    with (
        rig.current("GET", {"tenant.id": 7, "tags": ["a list"]}),
        scope(labels={"prompt": "v2", "ticket": ticket, "none": None}),
        scope(labels={"prompt": "v3", "service.version": "canary", "cached": False}),
    ):
        call_in_each_way(rig)
    labels = {"service.version": "canary", "deployment.environment.name": "prod", "zone": "a", "tenant.id": "7"}
    labels |= {"gen_ai.request.model": "gpt-4o-mini", "prompt": "v3", "ticket": str(ticket), "cached": "false"}
    assert [record["labels"] for record in rig.records] == [labels] * 3
    assert read_records(tmp_path / "exported.jsonl") == rig.records


def test_labels_are_bounded_and_absent_where_there_are_none(rig):
    rig.emit(chat())
    with (
        scope(labels={f"{number}" * 200: "x" * 999 for number in range(10, 99)}),
        rig.current("GET", {"http.route": "/"}),
    ):
        rig.emit(chat())
    bare, labels = rig.records[0], rig.records[1]["labels"]
    assert "labels" not in bare and len(labels) == 32
    assert max(map(len, [*labels, *labels.values()])) == 128


@pytest.mark.parametrize("reason", ["length", "stop"])
def test_an_expected_cut_stays_truncated_and_troubles_nobody(make_rig, reason):
    rig = make_rig(truncated_is_error=True)
    with rig.current(), scope(on_cut="raise") as run, scope(expect_cut=True), scope(slot="router"):
        rig.emit(chat(reason, cap=1, output=1))
        rig.emit(chat())
    cut, whole = rig.records
    assert pick(cut, "truncated", "expected", "violations") == (True, True, None) and "expected" not in whole
    assert run.cuts == [] and not rig.span("agent.run").attributes
    assert rig.spans[0].status.status_code is StatusCode.UNSET


def test_the_callback_has_each_record_before_the_next_step_and_cannot_hurt(make_rig, caplog):
    told = []

    def callback(record):
        told.append(record)
        raise KeyError("the user's own bug")

    wire = make_rig(capture=True, on_generation=callback)
    with wire.current("chat", chat("length", output=64)):
        fetch(httpx, CUT)
        assert [record.truncated for record in told] == [True]
    wire.emit(chat())
    assert [record.span_id for record in told] == [record["span_id"] for record in wire.records]
    assert caplog.text.count("KeyError") >= 2


async def never_awaited(record):
    pass


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: scope(on_cut="stop"), "raise_on_tool_call"),
        (lambda: scope(labels=["prompt"]), "maps names to values"),
        (lambda: FinishReasonProcessor(labels={"prompt": "v3"}), "lists attribute names"),
        (lambda: FinishReasonProcessor(on_generation=never_awaited), "plain function"),
        (lambda: FinishReasonProcessor(meter_provider="global"), "MeterProvider"),
    ],
)
def test_wrong_options_are_named(make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()
