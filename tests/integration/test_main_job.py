"""The real OpenAI SDK, under the official instrumentation, to a real OTLP receiver and the checker."""

import json
import threading

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason import scope
from support import calls, otlp
from support.official import instrumented
from support.programs import finish_reason, run
from support.rig import chat, pick

PROTOCOLS = {
    "http": (otlp.http_receiver, lambda url: HttpExporter(f"{url}/v1/traces")),
    "grpc": (otlp.grpc_receiver, lambda url: GrpcExporter(url, insecure=True)),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_enrich_reject_and_check(make_rig, mock_url, protocol):
    receiver, exporter = PROTOCOLS[protocol]
    quarantine = InMemorySpanExporter()
    with receiver() as (url, received):
        rig = make_rig(on_violation="reject", downstream=BatchSpanProcessor(exporter(url)), quarantine=quarantine)
        with instrumented(rig.provider), scope(run_id="run_19", slot="coder"), rig.current():
            for scenario in ("stop", "tool_cut", "dropped"):
                calls.make(calls.openai_chat(mock_url), scenario, stream=True)
        rig.provider.shutdown()

    *generations, root = received
    keys = ("generation.finish_reason", "generation.truncated", "generation.model_slot", "generation.contract")
    assert [pick(span, *keys) for span in generations] == [
        ("stop", False, "coder", "ok"),
        ("length", True, "coder", "ok"),
    ]
    assert pick(root, "generation.run.truncated", "generation.run.violations") == (1, 1)
    (rejected,) = quarantine.get_finished_spans()
    rejected_id = f"{rejected.context.span_id:016x}"
    assert [record["span_id"] for record in rig.records] == [*(span["span_id"] for span in generations), rejected_id]

    checked = run(finish_reason("check", rig.path), expect=2).stdout
    assert "truncated_generations: 1/3" in checked and f"{rejected_id}: missing finish_reason" in checked


def test_a_back_end_that_hangs_delays_no_call_and_loses_no_record(make_rig):
    asked, answer = threading.Event(), threading.Event()
    with otlp.http_receiver(lambda: (asked.set(), answer.wait(60))) as (url, received):
        rig = make_rig(
            downstream=BatchSpanProcessor(HttpExporter(f"{url}/v1/traces", timeout=60), max_export_batch_size=1)
        )
        rig.emit(chat())
        assert asked.wait(60)
        for _ in range(49):
            rig.emit(chat())
        assert (len(rig.records), len(received)) == (50, 0)
        answer.set()
        rig.provider.shutdown()
    assert len(received) == 50


def test_a_back_end_that_is_down_loses_no_record(make_rig):
    with otlp.http_receiver() as (closed, _):
        pass
    rig = make_rig(downstream=BatchSpanProcessor(HttpExporter(f"{closed}/v1/traces", timeout=0.2)))
    for _ in range(50):
        rig.emit(chat())
    assert len(rig.records) == 50
    rig.provider.shutdown()


def test_the_demo_tells_the_incident_and_ships_its_spans(tmp_path):
    with otlp.http_receiver() as (url, received):
        done = run(finish_reason("demo", "--audit", tmp_path / "demo.jsonl"), OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert "scripted" in done.stdout and "truncated_generations: 1/3" in done.stdout
    guarded = done.stdout.partition('on_cut="raise"')[2]
    assert "TruncatedReply: " in guarded and "the tool fails" not in guarded
    cut = json.loads((tmp_path / "demo.jsonl").read_text().splitlines()[-1])
    assert pick(cut, "finish_reason", "tool_call_open") == ("length", True)
    assert [span["generation.cut_by"] for span in received if "generation.cut_by" in span] == [cut["span_id"]]
