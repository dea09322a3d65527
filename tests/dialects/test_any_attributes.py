"""Whatever is on a span, nothing raises, the record fits the schema and the checker agrees with it."""

import json
from collections import Counter

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_finish_reason.contract.record import json_schema
from support.corpus import cases
from support.damage import VALUES, damage
from support.programs import finish_reason, run

SPANS = list({(s["scope"], *s["attributes"]): s for case in cases() for s in case["spans"] if s["attributes"]}.values())
KEYS = sorted({key for span in SPANS for key in span["attributes"]} | {"finish_reason", "choices", "span_type"})


def test_any_attribute_values(make_rig):
    rig = make_rig(keep_text=True)

    @settings(max_examples=600)
    @given(st.sampled_from(SPANS), st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3), st.data())
    def emit(span, extra, data):
        attributes = dict(span["attributes"])
        for key in data.draw(st.lists(st.sampled_from(sorted(attributes)), max_size=8)):
            attributes[key] = damage(attributes[key], data) if data.draw(st.booleans()) else data.draw(VALUES)
        rig.emit(attributes | extra, name=span["name"], library=span["scope"] or "app")

    emit()
    rig.provider.force_flush()
    records, validator = rig.records, jsonschema.Draft202012Validator(json_schema())
    assert len(records) > 200
    assert [record for record in records if not validator.is_valid(record)] == []
    checked = json.loads(run(finish_reason("check", "--format", "json", rig.path), expect=2).stdout)
    assert checked["violations"] == Counter(code for record in records for code in record.get("violations", ()))
    assert checked["truncated"] == sum(record["truncated"] for record in records)
