"""Only a value that is read can damage a span."""

import json

import pytest
from audit.samples import chat_spans, converted, jsonl, otlp, protobuf, save
from google.protobuf.internal import api_implementation

from otel_finish_reason.audit import check

ODD_VALUES = [
    *({"bytesValue": text} for text in ("-_-_", "YQ", "not base64!", 7)),
    *({"intValue": number} for number in ("", "12x", 1.5, "NaN", [1], "9" * 30)),
    *({"doubleValue": number} for number in ("fast", float("nan"), {})),
    {"stringValue": 5},
    {"stringValue": "NOT_UTF8"},
    {"boolValue": "maybe"},
    {"arrayValue": ["a"]},
    {"arrayValue": {"values": [None, {"bytesValue": "_w"}, "a"]}},
    {"kvlistValue": {"values": [{"key": 1, "value": 2}]}},
    {"newValue": 1},
    "bare",
    [],
    None,
]
SPANS = chat_spans("length", "stop")


def changed(change, wrapped=False):
    batch = otlp(SPANS)
    group = batch["resourceSpans"][0]
    for span in group["scopeSpans"][0]["spans"]:
        change(group, span)
    return jsonl([{"result": batch} if wrapped else batch]).replace(b"NOT_UTF8", b"ok" if wrapped else b"caf\xc3")


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("value", ODD_VALUES, ids=json.dumps)
def test_an_odd_value_that_nothing_reads_changes_nothing(tmp_path, value, wrapped):
    def everywhere(group, span):
        pairs = [{"key": "app.note", "value": value}, {"key": value}, value]
        for holder in (span, group["resource"], group["scopeSpans"][0]["scope"]):
            holder["attributes"] = pairs + holder.get("attributes", [])
        span["events"] = span["links"] = [{"name": "retry", "attributes": pairs}, {"name": value, "traceId": 1}, value]

    def in_place_of_lists(_group, span):
        span["events"] = span["links"] = value

    clean = converted(save(tmp_path, [otlp(SPANS)]))
    assert len(clean) == 2
    for change in (everywhere, in_place_of_lists):
        assert converted(save(tmp_path, changed(change, wrapped))) == clean


@pytest.mark.parametrize("value", [{"intValue": "6x"}, {"stringValue": "NOT_UTF8"}])
@pytest.mark.parametrize("key", ["gen_ai.request.max_tokens", "http.route"])
def test_an_odd_value_that_is_read_is_damage_and_is_named(tmp_path, key, value):
    result = check(
        save(tmp_path, changed(lambda _, span: span.setdefault("attributes", []).append({"key": key, "value": value})))
    )
    assert (result.status, result.damaged) == ("cannot_judge", 1)
    assert key in result.problems[0].message


@pytest.mark.skipif(api_implementation.Type() == "python", reason="protobuf in pure Python refuses such text")
def test_protobuf_may_hold_text_that_is_not_utf8(tmp_path):
    message = protobuf(chat_spans("length", note="cafXX", keyXX=1))
    broken = message.replace(b"cafXX", b"caf\xe2\x82").replace(b"keyXX", b"key\xff\xfe")
    assert converted(save(tmp_path, broken)) == converted(save(tmp_path, message))
