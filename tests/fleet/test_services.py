"""Real services, through the Collector, to the back end and to `finish-reason check`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from fleet.otlp import chat, request
from fleet.servers import PROJECT, clean_environment, eventually
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason import FinishReasonProcessor
from support.corpus import cases, replay

HERE = Path(__file__).parent
SCENARIOS = ("stop", "length", "tool_calls", "tool_cut", "content_filter", "reasoning_length", "http_error")
VERDICT = ("finish_reason", "truncated", "violations")


@pytest.fixture(scope="module")
def model():
    command = [sys.executable, PROJECT / "tests/support/mock_provider.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.kill()


def output_of(*command, input=None, codes=(0,), **variables):
    done = subprocess.run(command, input=input, env=clean_environment(**variables), capture_output=True, text=True)
    assert done.returncode in codes, done.stderr
    return done.stdout


def finish_reason(*arguments, **options):
    return output_of(Path(sys.executable).with_name("finish-reason"), *arguments, **options)


def python_service(mode, collector, model):
    arguments = (mode, collector.grpc_address, model, *SCENARIOS)
    return output_of(sys.executable, "-m", "fleet.python_service", *arguments, PYTHONPATH=HERE.parent).split()


def records(collector):
    return [json.loads(line) for line in finish_reason("convert", collector.audit_folder).splitlines()]


def values(record, names):
    return {name: record.get(name) for name in names}


@pytest.mark.parametrize("mode", ["processor", "instrument"])
def test_a_query_at_the_back_end_finds_a_python_services_cut_calls(start_collector, jaeger, model, mode):
    collector = start_collector(backend_endpoint=jaeger.url)
    python_service(mode, collector, model)

    def cut_calls():
        found = jaeger.search("python-agent", {"generation.truncated": "true"}).values()
        return [tags for tags in found if "generation.span_type" in tags]

    cut = eventually(cut_calls, lambda found: len(found) == 3)
    shown = [(tags["generation.finish_reason"], tags["generation.output_tokens"]) for tags in cut]
    assert shown == [("length", 64)] * 3
    report = json.loads(finish_reason("check", "--format", "json", collector.audit_folder))
    assert (report["generations"], report["truncated"]) == (len(SCENARIOS), 3)
    assert collector.reaches(len(SCENARIOS), "generation_calls_total")
    assert collector.reaches(3, "generation_truncated_calls_total", slot="coder")


def test_a_node_service_without_our_processor_gets_the_same_verdict(need, start_collector, jaeger, model):
    need("fleet-node")
    collector = start_collector(backend_endpoint=jaeger.url)
    python = python_service("instrument", collector, model)
    prompts = (f"Refactor app.py. scenario:{scenario}" for scenario in SCENARIOS)
    source = (HERE / "node-service/service.mjs").read_text()
    node = output_of("fleet-node", f"{model}/v1", *prompts, input=source, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)

    found = records(collector)
    assert len(found) == 2 * len(SCENARIOS)
    by_trace = {record["trace_id"]: record for record in found}
    names = (*VERDICT, "max_tokens", "output_tokens", "prompt_tokens")
    in_node = [by_trace[trace] for trace in node.split()]
    assert [values(record, names) for record in in_node] == [values(by_trace[trace], names) for trace in python]
    assert in_node[SCENARIOS.index("tool_cut")]["tool_call_open"] is True

    def cut_calls():
        found = jaeger.search("node-agent", {"generation.truncated": "true"}).values()
        return [tags["generation.judged_by"] for tags in found if tags.get("generation.truncated")]

    assert eventually(cut_calls, lambda found: len(found) == 3) == ["collector"] * 3


def test_the_demo_ships_its_spans(collector):
    finish_reason("demo", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert any(record["truncated"] and record["tool_call_open"] for record in records(collector))


def test_check_fails_on_a_violation_that_only_the_collector_saw(collector):
    batch = request([chat("stop", 64), chat([], 12), chat("length", 64)])
    collector.send(batch)
    collector.send(batch)  # As a sender does that missed the answer.
    report = json.loads(finish_reason("check", "--format", "json", collector.audit_folder, codes=(2,)))
    assert report["violations"] == {"cap_without_length": 1, "missing_finish_reason": 1}


def test_calls_that_the_processor_saw_are_audited_and_counted_once(collector, tmp_path):
    """Over the captured calls, many of which have several spans."""
    exported = InMemorySpanExporter()
    for case in cases():
        provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_span_attributes=1024))
        provider.add_span_processor(processor := FinishReasonProcessor(audit=tmp_path / "live.jsonl"))
        provider.add_span_processor(SimpleSpanProcessor(exported))
        replay(case["spans"], provider)
        processor.shutdown()
    spans = exported.get_finished_spans()
    for start in range(0, len(spans), 500):
        collector.send(encode_spans(spans[start : start + 500]))

    def verdicts(found):
        return sorted(json.dumps(values(record, ("trace_id", *VERDICT))) for record in found)

    live = [json.loads(line) for line in (tmp_path / "live.jsonl").read_text().splitlines()]
    assert verdicts(records(collector)) == verdicts(live)
    with_a_record = sum("generation.span_type" in span.attributes for span in spans)
    print(f"{len(live)} records, {with_a_record} of them on a span")
    assert with_a_record >= 0.99 * len(live)
    assert collector.reaches(with_a_record, "generation_calls_total")
