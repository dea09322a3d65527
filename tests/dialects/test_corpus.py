"""Every captured call, through the processor, the exporter alone, and the reader of files."""

import json
import random

import jsonschema
import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_finish_reason import JsonlSpanExporter
from otel_finish_reason.calls.offline import join, sight
from otel_finish_reason.contract.record import encode_lines, json_schema
from otel_finish_reason.dialects import SpanView
from support.corpus import cases, replay, score
from support.rig import Rig, read_records

FLOORS = {"counts_true": 0.975, "reason_right": 0.885}  # the other measures hold for every call


def roomy():
    return TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_span_attributes=1024))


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


@pytest.mark.parametrize("names_libraries", [True, False])
def test_spans_from_a_file_in_any_order(names_libraries):
    results = []
    for case in cases():
        views = [
            SpanView(
                *(int(span[key] or "0", 16) for key in ("trace_id", "span_id", "parent_id")),
                *(
                    span["name"],
                    span["scope"] if names_libraries else "",
                    None,
                    int(span["start_time"]),
                    int(span["end_time"]),
                ),
                span["status"] == "ERROR",
                {key: value for key, value in span["attributes"].items() if value is not None},
                [(event["name"], event["attributes"]) for event in span["events"]],
                status_message=span.get("status_description"),
            )
            for span in case["spans"] * 2
        ]
        random.Random(0).shuffle(views)
        lines = encode_lines(list(join(map(sight, views)))).splitlines()
        results.append((case, [json.loads(line) for line in lines]))
    assert shortfalls(results) == {}
