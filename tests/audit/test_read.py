"""`read`, and records that a release wrote."""

import json
from pathlib import Path

import pytest
from audit.samples import ABSENT, CUT, chat_spans, converted, jsonl, otlp, record, save

from otel_finish_reason.audit import InputError, Selection, check, read
from otel_finish_reason.contract.record import Record

RELEASED = Path(__file__).with_name("records-0.1.0.jsonl")


def test_every_record_has_every_field_whatever_it_came_from(tmp_path):
    lines = [record(max_tokens=ABSENT), record(labels={"prompt": "v3", "shard": 4}), otlp(chat_spans("length"))]
    rows = list(read(save(tmp_path, lines)))
    assert [set(row) for row in rows] == [set(Record.__struct_fields__)] * 3
    assert [(row["max_tokens"], row["labels"], row["violations"]) for row in rows] == [
        (None, {}, []),
        (100, {"prompt": "v3", "shard": "4"}, []),
        (64, {}, []),
    ]


def test_a_fault_is_raised_after_all_that_can_be_read(tmp_path):
    path = save(tmp_path, b'{"torn\n' + jsonl([record(), record(**CUT)]))
    rows = []
    with pytest.raises(InputError, match=r"audit\.jsonl:1: damaged"):
        rows.extend(read(path))
    assert len(rows) == 2
    with pytest.warns(UserWarning, match="damaged"):
        assert len(list(read(path, skip_damaged=True, select=Selection(cuts_only=True)))) == 1


def test_records_of_the_first_release_open_whole_and_keep_their_verdict():
    written = list(map(json.loads, RELEASED.read_bytes().splitlines()))
    assert converted(RELEASED) == written
    assert [{key: row[key] for key in old} for row, old in zip(read(RELEASED), written, strict=True)] == written
    result = check(RELEASED)
    assert result.truncated == sum(row["truncated"] for row in written)
    assert result.violations == {
        "cap_without_length": 2,
        "missing_finish_reason": 1,
        "open_tool_call_without_length": 1,
    }
