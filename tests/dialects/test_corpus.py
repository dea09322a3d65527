"""Every captured call, through the processor, the exporter alone, and the reader of files."""

import json
import random
from collections import defaultdict

import jsonschema
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason import JsonlSpanExporter
from otel_finish_reason.contract.record import json_schema
from support.corpus import cases, replay, score
from support.programs import finish_reason, run
from support.rig import Rig, read_records

NO_RESOURCE = Resource({})
FLOORS = {"counts_true": 0.975, "reason_right": 0.885}  # the other measures hold for every call


def roomy(resource=NO_RESOURCE):
    return TracerProvider(resource=resource, shutdown_on_exit=False, span_limits=SpanLimits(max_span_attributes=1024))


def shortfalls(results):
    rates = {measure: held / applied for measure, (held, applied) in score(results).items()}
    assert len(rates) == 8
    return {measure: rate for measure, rate in rates.items() if rate < FLOORS.get(measure, 1)}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Each case with the processor's records, and those of an exporter behind it."""
    folder, results = tmp_path_factory.mktemp("corpus"), []
    for case in cases():
        rig = Rig(folder / "audit.jsonl", provider=roomy())
        rig.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(folder / "exported.jsonl")))
        replay(case["spans"], rig.provider)
        rig.processor.force_flush()
        assert sum("generation.span_type" in span.attributes for span in rig.spans) == len(rig.records), case["case"]
        results.append((case, rig.records, read_records(folder / "exported.jsonl")))
        for path in folder.iterdir():
            path.unlink()
    return results


def test_the_processor(live):
    assert shortfalls((case, records) for case, records, _ in live) == {}


def test_an_exporter_behind_the_processor_writes_the_same_records(live):
    assert [case["case"] for case, records, exported in live if records != exported] == []


def test_every_record_fits_the_schema(live):
    validator = jsonschema.Draft202012Validator(json_schema())
    assert [record for *_, exported in live for record in exported if not validator.is_valid(record)] == []


def test_the_exporter_alone(tmp_path):
    results = []
    for number, case in enumerate(cases()):
        provider = roomy()
        provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(tmp_path / str(number))))
        replay(case["spans"], provider)
        provider.shutdown()
        results.append((case, read_records(tmp_path / str(number))))
    assert shortfalls(results) == {}


@pytest.fixture(scope="module")
def raw_spans():
    """Each case's spans as the SDK makes them, a day apart and under a service's name of the case's own."""
    made = []
    for number, case in enumerate(cases()):
        provider = roomy(resource=Resource({"service.name": str(number)}))
        provider.add_span_processor(SimpleSpanProcessor(memory := InMemorySpanExporter()))
        shift = number * 86_400 * 10**9
        moved = [span | {key: int(span[key]) + shift for key in ("start_time", "end_time")} for span in case["spans"]]
        replay(moved, provider)
        made += memory.get_finished_spans()
    return made


def in_batches(spans):
    return (encode_spans(spans[start : start + 50]) for start in range(0, len(spans), 50))


FILES = {
    "OTLP JSON": lambda spans: "".join(
        MessageToJson(batch, indent=None) + "\n" for batch in in_batches(spans)
    ).encode(),
    "OTLP protobuf": lambda spans: b"".join(
        batch.ByteSize().to_bytes(4, "big") + batch.SerializeToString() for batch in in_batches(spans)
    ),
    "console output, which names no library": lambda spans: "".join(span.to_json() + "\n" for span in spans).encode(),
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_that_has_the_spans_twice_and_in_any_order(raw_spans, tmp_path, form):
    spans = raw_spans * 2
    random.Random(0).shuffle(spans)
    (tmp_path / "spans").write_bytes(FILES[form](spans))
    by_case = defaultdict(list)
    for record in map(json.loads, run(finish_reason("convert", tmp_path / "spans")).stdout.splitlines()):
        by_case[int(record["service"])].append(record)
    assert shortfalls((case, by_case[number]) for number, case in enumerate(cases())) == {}
