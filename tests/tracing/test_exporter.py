import pytest
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from otel_finish_reason import JsonlSpanExporter
from support.programs import command, run
from support.rig import chat, pick, read_records


@pytest.mark.parametrize("wrap", [SimpleSpanProcessor, BatchSpanProcessor])
def test_alone_it_derives_one_record_for_each_call(tmp_path, wrap):
    provider = TracerProvider()
    provider.add_span_processor(wrap(JsonlSpanExporter(tmp_path / "out.jsonl", slots={"gpt*": "coder"})))
    tracer = provider.get_tracer("library")
    with tracer.start_as_current_span("agent.run"), tracer.start_as_current_span("a", attributes=chat("length")):
        tracer.start_span("b", attributes=chat(None)).end()
    provider.shutdown()
    (record,) = read_records(tmp_path / "out.jsonl")
    assert pick(record, "finish_reason", "model_slot") == ("length", "coder")


def test_generation_attributes_win_over_the_dialect(make_rig, tmp_path):
    rig = make_rig(reasons={"spent": "length"}, slots={"*": "coder"})
    rig.emit(chat("spent", text="cut"))
    span = rig.span("chat")
    copy = ReadableSpan("chat", span.context, attributes=dict(span.attributes), end_time=span.end_time)
    JsonlSpanExporter(tmp_path / "out.jsonl").export([copy])
    assert read_records(tmp_path / "out.jsonl") == [rig.record]


@pytest.mark.parametrize("processor_keeps_text", [False, True])
def test_its_own_options_govern_what_it_writes(make_rig, tmp_path, processor_keeps_text):
    rig = make_rig(keep_text=processor_keeps_text)
    rig.emit(chat("stop", output=64, text="hello"))
    JsonlSpanExporter(tmp_path / "text.jsonl", keep_text=True).export(rig.spans)
    JsonlSpanExporter(tmp_path / "plain.jsonl").export(rig.spans)
    JsonlSpanExporter(tmp_path / "bare.jsonl", token_counts=False).export(rig.spans)
    text, plain, bare = (read_records(tmp_path / f"{name}.jsonl")[0] for name in ("text", "plain", "bare"))
    assert (text["text_head"], plain.get("text_head")) == ("hello", None)
    assert pick(bare, "output_tokens", "max_tokens", "cap_reached", "truncated") == (None, None, True, True)


def test_on_the_processors_own_file_it_adds_nothing(rig):
    rig.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(rig.path)))
    rig.emit(chat())
    assert len(rig.records) == 1


def test_the_sdk_loads_it_by_name(tmp_path):
    source = """
        from opentelemetry import trace
        from opentelemetry.sdk._configuration import _OTelSDKConfigurator
        from support.rig import chat

        _OTelSDKConfigurator().configure()
        trace.get_tracer("library").start_span("chat", attributes=chat("length")).end()
    """
    variables = {"OTEL_TRACES_EXPORTER": "finish_reason_jsonl", "OTEL_PYTHON_FINISH_REASON_SLOTS": "gpt-*=coder"}
    run(command(source), cwd=tmp_path, **variables)
    (record,) = read_records(tmp_path / "generations.jsonl")
    assert pick(record, "truncated", "model_slot") == (True, "coder")
