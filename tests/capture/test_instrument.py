import shutil
import sys
from pathlib import Path

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import NoOpTracerProvider

from otel_finish_reason import JsonlSpanExporter, instrument, scope, uninstrument
from support import official
from support.programs import command, run
from support.rig import chat, pick, read_records
from support.wire import CHAT_URL, REQUEST, client, events, fetch

CUT = events("openai_chat", "length")[1]


def test_calling_it_again_adds_nothing_and_applies_new_options(wire):
    send = httpx.Client.send
    assert instrument(tracer_provider=wire.provider) is wire.processor
    assert instrument(tracer_provider=wire.provider, slots={"*": "coder"}) is wire.processor
    fetch(httpx, CUT)
    assert httpx.Client.send is send and wire.record["model_slot"] == "coder"


def test_it_uses_a_processor_that_the_provider_has(rig):
    assert instrument(tracer_provider=rig.provider) is rig.processor
    fetch(httpx, CUT)
    uninstrument()
    rig.emit(chat())
    assert [record["source"] for record in rig.records] == ["response", "span"]


def test_it_can_be_undone_and_redone_for_a_client_made_before(make_rig):
    send, early = httpx.Client.send, client(httpx, CUT)
    wire = make_rig(capture=True)
    early.post(CHAT_URL, json=REQUEST)
    uninstrument()
    early.post(CHAT_URL, json=REQUEST)
    wire.emit(chat())
    assert httpx.Client.send is send and len(wire.records) == 1
    instrument(tracer_provider=wire.provider, audit=wire.path)
    early.post(CHAT_URL, json=REQUEST)
    assert len(wire.records) == 2


def test_wrong_arguments_are_refused(wire):
    with pytest.raises(ValueError, match="takes no span processors"):
        instrument(tracer_provider=NoOpTracerProvider())
    with pytest.raises(TypeError, match="audits"):
        instrument(tracer_provider=wire.provider, audits="x")


def test_a_call_in_a_trace_that_was_sampled_out_gets_its_record(make_rig):
    wire = make_rig(capture=True, provider=TracerProvider(sampler=ALWAYS_OFF))
    with scope(slot="coder"), wire.current() as root:
        fetch(httpx, CUT)
    trace_id = f"{root.get_span_context().trace_id:032x}"
    assert pick(wire.record, "truncated", "model_slot", "trace_id") == (True, "coder", trace_id) and wire.spans == ()


@pytest.mark.parametrize("ends_early", [False, True])
def test_the_reply_wins_over_the_span_and_an_exporter_agrees(wire, tmp_path, ends_early):
    wire.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(tmp_path / "exported.jsonl")))
    with wire.current():
        theirs = wire.start(chat(None, output=None))
        with client(httpx, CUT).stream("POST", CHAT_URL, json=REQUEST) as response:
            if ends_early:
                theirs.end()
            response.read()
        if not ends_early:
            theirs.end()
    assert wire.record["finish_reason"] == "length" and read_records(tmp_path / "exported.jsonl") == wire.records
    assert wire.span("chat").attributes["generation.contract"] == ("deferred" if ends_early else "ok")


def test_a_call_that_it_cannot_see_beside_one_that_it_can(wire):
    with wire.current():
        unseen = wire.start(chat(model="gemini-over-grpc"))
        fetch(httpx, CUT)
        unseen.end()
    assert [record["source"] for record in wire.records] == ["response", "span"]


def test_reject_takes_both_spans_of_a_violating_call(make_rig):
    passed, quarantine = InMemorySpanExporter(), InMemorySpanExporter()
    wire = make_rig(capture=True, on_violation="reject", downstream=SimpleSpanProcessor(passed), quarantine=quarantine)
    with wire.current("chat", chat(output=None)):
        fetch(httpx, events("openai_chat", "dropped")[1])
    assert [span.name for span in quarantine.get_finished_spans()] == ["generation", "chat"]
    assert passed.get_finished_spans() == ()


def test_before_any_provider_is_set(tmp_path):
    source = """
        import httpx
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
        from otel_finish_reason import instrument
        from support.wire import events, fetch

        instrument(audit="audit.jsonl")
        fetch(httpx, events("openai_chat", "stop")[1])
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        fetch(httpx, events("openai_chat", "length")[1])
    """
    done = run(command(source), cwd=tmp_path)
    assert [record["finish_reason"] for record in read_records(tmp_path / "audit.jsonl")] == ["stop", "length"]
    assert '"generation.truncated": true' in done.stdout and done.stderr == ""


def without_code(tmp_path, mock_url, **variables):
    launcher = shutil.which("opentelemetry-instrument", path=Path(sys.executable).parent)
    source = f"from support import calls; calls.make(calls.openai_chat({mock_url!r}), 'length', True)"
    variables = {f"OTEL_PYTHON_FINISH_REASON_{name}": value for name, value in variables.items()}
    exporters = {"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    # What a distro registers. opentelemetry-distro pins one SDK release, and pip cannot always find its way to it.
    (distro := tmp_path / "distro-1.dist-info").mkdir()
    (distro / "METADATA").write_text("Name: distro\nVersion: 1\n")
    configurator = "sdk = opentelemetry.sdk._configuration:_OTelSDKConfigurator"
    (distro / "entry_points.txt").write_text(f"[opentelemetry_configurator]\n{configurator}\n")
    return run([launcher, *command(source)], cwd=tmp_path, **exporters, **variables)


def test_under_opentelemetry_instrument(tmp_path, mock_url):
    options = {"SLOTS": "claude*=planner, gpt-*=coder", "TOKEN_COUNTS": "False", "KEEP_TEXT": "true"}
    done = without_code(tmp_path, mock_url, AUDIT="audit.jsonl", TRUNCATED_IS_ERROR="1", **options)
    (record,) = read_records(tmp_path / "audit.jsonl")
    assert pick(record, "model_slot", "source", "output_tokens", "truncated") == ("coder", "response", None, True)
    assert record["text_head"].startswith("Here is") and '"status_code": "ERROR"' in done.stdout


@pytest.mark.parametrize(
    ("variable", "words"),
    [({"KEEP_TEXT": "maybe"}, "KEEP_TEXT is 'maybe'"), ({"ON_VIOLATION": "reject"}, "Collector's reject overlay")],
)
def test_a_wrong_variable_is_named_and_stops_nothing_else(tmp_path, mock_url, variable, words):
    official.instrumentor()
    done = without_code(tmp_path, mock_url, **variable)
    assert words in done.stderr and "chat gpt-4o-mini" in done.stdout
