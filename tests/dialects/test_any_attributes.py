"""Whatever is on a span, nothing raises, the record fits the schema and the checker agrees with it."""

import json
from collections import Counter

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_finish_reason.contract.record import json_schema
from support.corpus import cases
from support.programs import finish_reason, run

SPANS = list({(s["scope"], *s["attributes"]): s for case in cases() for s in case["spans"] if s["attributes"]}.values())
KEYS = sorted({key for span in SPANS for key in span["attributes"]} | {"finish_reason", "choices", "span_type"})
NAMES = """
    type text content parts role message choices delta index output usage tool_calls function arguments id status
    candidates finish_reason generations object response length stop tool_call generation LLM chat done"""
WORDS = st.sampled_from(NAMES.split())
TEXT = st.text(st.characters(), max_size=20) | WORDS | st.just("x" * 70_000)
SCALARS = st.booleans() | st.integers() | st.integers(0, 70) | st.floats() | TEXT
JSON = st.recursive(st.none() | SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=12)
VALUES = SCALARS | st.binary(max_size=4) | st.lists(TEXT) | st.lists(st.integers()) | JSON | JSON.map(json.dumps)


def damage(value, data):
    """Replace a value, or one place inside the JSON that it holds."""
    if isinstance(value, str) and value.startswith(("{", "[{")) and data.draw(st.integers(0, 5)):
        try:
            return json.dumps(damage(json.loads(value), data))
        except ValueError:
            pass
    if isinstance(value, (dict, list)) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        value[key] = damage(value[key], data) if isinstance(value[key], (dict, list)) else data.draw(JSON)
        return value
    return data.draw(JSON)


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
