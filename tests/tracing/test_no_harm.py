"""The application is left as it was."""

import contextvars
import gc
import inspect
import signal
import sys
import threading
from contextlib import contextmanager
from itertools import count

import httpx
import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason import generation, instrument, scope
from otel_finish_reason.otel import sdk
from otel_finish_reason.runtime.interrupts import pass_on_interrupt
from support import finalizers
from support.programs import command, run
from support.rig import chat, pick, read_records
from support.wire import CHAT_URL, REQUEST, client, events, fetch

CUT = events("openai_chat", "length")[1]


def test_a_provider_that_drops_its_exporter_for_a_new_processor_keeps_it(make_rig):
    class Replacing(TracerProvider):
        def add_span_processor(self, processor):
            self._active_span_processor._span_processors = (processor,)

    wire = make_rig(capture=True, provider=Replacing(shutdown_on_exit=False))
    wire.emit(chat("length"))
    assert (
        wire.span("chat").attributes["generation.truncated"] and sdk.processors_of(wire.provider)[1] is wire.processor
    )


def test_a_provider_that_is_set_later_is_followed_from_its_first_span(tmp_path):
    source = """
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.trace import get_tracer, set_tracer_provider
        from otel_finish_reason import instrument

        tracer = get_tracer("library")
        instrument(audit="audit.jsonl")
        set_tracer_provider(TracerProvider())
        tracer.start_span("chat", attributes={"gen_ai.response.finish_reasons": ["length"]}).end()
    """
    run(command(source), cwd=tmp_path)
    assert [record["truncated"] for record in read_records(tmp_path / "audit.jsonl")] == [True]


def test_options_can_change_in_the_middle_of_a_call(wire):
    with wire.current("chat", chat(None, output=None)):
        fetch(httpx, CUT)
        instrument(tracer_provider=wire.provider, slots={"gpt-*": "coder"})
    wire.emit(chat())
    assert [pick(record, "truncated", "model_slot") for record in wire.records] == [
        (True, "unspecified"),
        (False, "coder"),
    ]


@pytest.mark.parametrize("names_the_file", [False, True])
def test_a_second_provider_can_be_added_in_the_middle_of_a_call(wire, names_the_file):
    with wire.current("chat", chat("length", output=64)):
        options = {"audit": wire.path, "slots": {"*": "coder"}} if names_the_file else {}
        instrument(tracer_provider=TracerProvider(shutdown_on_exit=False), **options)
        fetch(httpx, CUT)
    assert pick(wire.record, "truncated", "source") == (True, "response")


class Witness(SpanProcessor):
    """Notes each span that starts or ends inside a finalizer."""

    def __init__(self):
        self.offences = []

    def on_start(self, span, parent_context=None):
        self.on_end(span)

    def on_end(self, span):
        if finalizers.in_finalizer():
            self.offences.append(span.name)


@pytest.mark.parametrize("in_a_cycle", [False, True])
@pytest.mark.parametrize("begun", [False, True])
def test_a_dropped_stream_is_recorded_at_once_and_its_span_is_made_outside_the_finalizer(make_rig, in_a_cycle, begun):
    told = []
    wire = make_rig(capture=True, on_generation=lambda record: told.append(finalizers.in_finalizer()))
    wire.provider.add_span_processor(witness := Witness())
    with wire.current():
        http = client(httpx, CUT)
        held = [http.send(http.build_request("POST", CHAT_URL, json=REQUEST), stream=True).iter_bytes()]
        if begun:
            next(held[0])
        if in_a_cycle:
            held.append(held)
        del held
        gc.collect()
        assert wire.record["error_type"] == "abandoned"
    wire.provider.force_flush()
    span = wire.span("generation")
    assert witness.offences == [] and told == [False]
    assert (f"{span.context.span_id:016x}", span.parent) == (wire.record["span_id"], wire.span("agent.run").context)


@pytest.mark.parametrize("step", ["force_flush", "shutdown"])
def test_a_late_span_reaches_a_batching_exporter_that_was_added_before_us(make_rig, step):
    provider, batched = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(BatchSpanProcessor(batched, schedule_delay_millis=600_000))
    wire = make_rig(capture=True, provider=provider)
    with client(httpx, CUT).stream("POST", CHAT_URL, json=REQUEST):
        pass
    getattr(provider, step)()
    assert [f"{span.context.span_id:016x}" for span in batched.get_finished_spans()] == [wire.record["span_id"]]


def test_a_callback_that_makes_a_model_call_under_its_own_lock_does_not_deadlock(make_rig):
    def summarise(record):
        assert lock.acquire(timeout=5)
        told.append(record.truncated)
        if not record.truncated:
            fetch(httpx, CUT)
        lock.release()

    lock, told = threading.Lock(), []
    wire = make_rig(capture=True, on_generation=summarise)
    wire.emit(chat())
    wire.provider.force_flush()
    assert told == [False, True]


def test_a_block_in_a_dropped_generator_ends_its_span_outside_the_finalizer(rig, caplog):
    def replies():
        with generation(slot="coder", tracer_provider=rig.provider) as call:
            call.report(finish_reason="length")
            yield

    rig.provider.add_span_processor(witness := Witness())
    held = [replies()]
    contextvars.Context().run(next, held[0])
    held.append(held)
    del held
    gc.collect()
    assert rig.record["truncated"]
    rig.provider.force_flush()
    assert witness.offences == [] and rig.span("generation").attributes["generation.truncated"] and not caplog.text


@contextmanager
def interrupted(at, error):
    """Raise as a signal handler does, at one of the points in our code where Python would run one."""
    points, fired = count(), []

    def handler(frame, event, _):
        # Python itself drops whatever a finalizer raises.
        ours = "otel_finish_reason" in frame.f_code.co_filename and not finalizers.in_finalizer()
        # On the way into a hook no `try` has begun, and the SDK treats every processor's hooks alike.
        entering_hook = event == "call" and frame.f_code.co_name in ("on_start", "_on_ending", "on_end")
        may_be_closing = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR  # no handler runs then
        if ours and event in ("call", "c_return") and not (entering_hook or may_be_closing) and next(points) == at:
            fired.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise error

    sys.setprofile(handler)
    try:
        yield fired
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("kind", [TimeoutError, ValueError])
@pytest.mark.parametrize("work", ["span", "reply"])
def test_an_interrupt_reaches_the_application_wherever_it_lands(wire, kind, work):
    def make_call():
        with wire.current():
            if work == "span":
                wire.emit(chat("length", text="cut", arguments='{"a'))
            else:
                fetch(httpx, CUT)

    make_call()
    swallowed = []
    for at in count():
        before = len(wire.records)
        try:
            with interrupted(at, kind()) as fired:
                contextvars.Context().run(make_call)
        except kind:
            wire.provider.force_flush()
            assert work == "reply" or any(record["truncated"] for record in wire.records[before:]), fired
            wire.path.write_bytes(b"")
            continue
        if not fired:
            break
        swallowed += fired
    assert at > 50 and swallowed == []


def test_a_real_signal_is_told_from_a_fault_of_ours():
    class SoftTimeLimit(Exception):
        pass

    def handler(*_):
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)
        raise SoftTimeLimit

    def guarded(work):
        try:
            work()
        except Exception as error:
            pass_on_interrupt(error)

    guarded(lambda: int("x"))
    signal.signal(signal.SIGUSR1, handler)
    with pytest.raises(SoftTimeLimit):
        guarded(lambda: signal.raise_signal(signal.SIGUSR1))


def test_a_span_that_ends_in_the_middle_of_another_loses_no_record(rig):
    """A library's finalizer can end a span at any point, also while this thread holds our locks."""
    for at in count():
        inner, points = rig.start(chat("length", id=f"inner{at}"), library="other"), count()

        def end_inner(frame, event, _, inner=inner, points=points, at=at):
            if event == "call" and "otel_finish_reason" in frame.f_code.co_filename and next(points) == at:
                inner.end()

        rig.path.write_bytes(b"")
        sys.setprofile(end_inner)
        try:
            with scope(slot="coder"), rig.current():
                rig.emit(chat("length", id=f"outer{at}"))
        finally:
            sys.setprofile(None)
        if inner.is_recording():
            break
        assert len({record["span_id"] for record in rig.records}) == 2, at
    assert at > 20


@pytest.mark.parametrize("late", [False, True])
def test_rejecting_a_span_leaves_no_orphan(make_rig, late):
    passed, quarantine = InMemorySpanExporter(), InMemorySpanExporter()
    rig = make_rig(on_violation="reject", downstream=SimpleSpanProcessor(passed), quarantine=quarantine)
    violating = chat("stop", output=64, text="SECRET")
    with rig.current("root"):
        with rig.current("outer", violating, "framework"), rig.current("inner", violating):
            request = rig.start(name="POST")
            if not late:
                request.end()
        if late:
            request.end()
    spans = {span.context.span_id: span for span in passed.get_finished_spans()}
    assert [span.name for span in quarantine.get_finished_spans()] == ["inner", "outer"]
    assert all(span.parent.span_id in spans for span in spans.values() if span.parent)
    placeholders = {span.name: dict(span.attributes) for span in spans.values() if span.name in ("inner", "outer")}
    assert placeholders == dict.fromkeys(("inner", "outer"), {"generation.rejected": True})  # noqa: RUF024


@pytest.mark.parametrize(("word", "reason"), [("ACME_SECRET", "stop"), ("COMPLETE", "stop"), ("length", "length")])
def test_a_requests_own_stop_sequence_is_never_stored(wire, word, reason):
    wire.emit(chat(word, **{"gen_ai.request.stop_sequences": ["END", word]}))
    wire.emit(
        {
            "openinference.span.kind": "LLM",
            "llm.finish_reason": word,
            "llm.invocation_parameters": f'{{"stop": "{word}"}}',
        }
    )
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={"choices": [{"finish_reason": word}]}))
    httpx.Client(transport=transport).post(CHAT_URL, json=REQUEST | {"stop": [word]})
    assert [pick(record, "finish_reason", "native_finish_reason") for record in wire.records] == [
        (reason, "(other)")
    ] * 3


def test_an_sdk_without_names_that_we_can_do_without(tmp_path):
    source = """
        import opentelemetry.context, opentelemetry.sdk.trace.export, opentelemetry.trace
        from opentelemetry.sdk.trace import TracerProvider

        del opentelemetry.context._SUPPRESS_INSTRUMENTATION_KEY, opentelemetry.trace._set_tracer_provider
        from otel_finish_reason import instrument

        instrument()
        instrument(tracer_provider=(provider := TracerProvider()), audit="audit.jsonl")
        provider.get_tracer("a").start_span("chat", attributes={"gen_ai.response.finish_reasons": ["length"]}).end()
    """
    run(command(source), cwd=tmp_path)
    assert len(read_records(tmp_path / "audit.jsonl")) == 1


def test_an_sdk_without_a_name_that_we_need_is_refused_clearly():
    source = """
        import inspect, opentelemetry.attributes as module, opentelemetry.sdk.trace as sdk

        exec(inspect.getsource(module).replace("._dict", "._renamed"), vars(module))
        sdk.BoundedAttributes = module.BoundedAttributes
        from otel_finish_reason import *

        for make in (FinishReasonProcessor, instrument, lambda: JsonlSpanExporter("unused")):
            try:
                make()
            except RuntimeError as error:
                print(error)
    """
    assert run(command(source)).stdout.count("does not work with opentelemetry-sdk") == 3
