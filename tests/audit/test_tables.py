"""An export as CSV, as people and spreadsheets save it, and as rows or a dataframe."""

import csv
import io
import json
import random
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from uuid import UUID

import pydantic
import pytest
from audit.samples import CUT, record, save

from otel_finish_reason.audit import check, read
from otel_finish_reason.audit.input.exports.values import nested

CLEAN = Path(__file__).parents[1] / "data" / "exports" / "phoenix-dataframe.6-of-8.csv"
TEXT = CLEAN.read_bytes().decode()
TABLE = list(csv.reader(io.StringIO(TEXT, newline="")))
COUNT, START = map(TABLE[0].index, ("attributes.llm.token_count.completion", "start_time"))


def written(table=TABLE, encoding="utf-8", **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(table)
    return out.getvalue().encode(encoding)


def with_cell(column, text):
    return written([*TABLE[:2], [*TABLE[2][:column], text, *TABLE[2][column + 1 :]], *TABLE[3:]])


SAVED = {
    "with a byte-order mark": written(encoding="utf-8-sig"),
    "semicolons": b"sep=;\r\n" + written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "all quoted": written(quoting=csv.QUOTE_ALL, encoding="utf-8-sig"),
    "carriage returns": written(lineterminator="\r"),
    "a title and empty rows": written([["Spans, December"], [], TABLE[0], [""] * 5, *TABLE[1:], []]),
    "columns reversed": written([row[::-1] for row in TABLE]),
    "no last newline": written().rstrip(),
    "two files run together": written(TABLE[:4]) + written([TABLE[0], *TABLE[4:]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_it_is_saved_gives_the_same_records(tmp_path, form):
    assert list(read(save(tmp_path, SAVED[form]))) == list(read(CLEAN))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("cp1252", "replace"), "CSV UTF-8"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (written(TABLE[1:]), "no header row"),
        (with_cell(COUNT, "1,024"), "'1,024'; save counts as plain"),
        (with_cell(COUNT, "1.024"), "'1.024'; save counts as plain"),
        (with_cell(COUNT, "#REF!"), "'#REF!'; save counts as plain"),
        (with_cell(START, "1/2/2027 11:12"), "'1/2/2027 11:12' is neither ISO 8601"),
        (with_cell(START, "46389.46"), "'46389.46' is neither ISO 8601"),
        (written([*TABLE, [*TABLE[1], "more"]]), "cells"),
        (written()[: written().index(b"chatcmpl")], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_csv_that_cannot_be_trusted_gets_its_cause(tmp_path, content, cause):
    result = check(save(tmp_path, content))
    assert result.status == "cannot_judge"
    assert cause in result.problems[0].message


def test_a_fault_is_named_by_the_line_on_which_its_row_starts(tmp_path):
    content = b"Spans\r\n" + written(TABLE)
    late = written([[*TABLE[1][:START], "noon", *TABLE[1][START + 1 :]]])
    result = check(save(tmp_path, content + late))
    assert (result.generations, result.problems[0].line) == (8, content.count(b"\n") + 1)


def test_langfuse_writes_each_cell_as_json_and_escapes_only_those_with_commas(tmp_path):
    content = b"id,traceId,type,startTime,endTime,name,modelParameters,usageDetails,output\n"
    content += rb'"a","t","GENERATION","2026-12-01T10:00:00.000Z","2026-12-01T10:00:02.000Z","say \"hi\" now",'
    content += rb'"{""max_tokens"":8}","{""input"":12,""output"":8}","""High, \""then\"" low"""'
    row = {"id": "a", "traceId": "t", "type": "GENERATION", "startTime": 0, "endTime": "2026-12-01T10:00:02Z"}
    row |= {"modelParameters": {"max_tokens": 8}, "usageDetails": {"input": 12, "output": 8}}
    assert list(read(save(tmp_path, content))) == list(read([row | {"output": 'High, "then" low'}]))


def test_a_cell_gives_back_the_value_that_was_written_as_python_or_as_json():
    chance = random.Random(0)
    for _ in range(2000):
        texts = ["".join(chance.choices("a'\"\\\n\0,:{]u\u00e9\U000e0001", k=chance.randrange(6))) for _ in range(3)]
        value = {"key": texts[0], texts[1]: [texts[2], chance.choice((1, 2.5, True, None))]}
        assert nested(repr(value)) == nested(json.dumps(value)) == value


class RunModel(pydantic.BaseModel):
    id: UUID
    run_type: str
    end_time: datetime
    outputs: dict


class Page(pydantic.BaseModel):
    runs: list[RunModel]


@dataclass
class RunObject:
    id: UUID
    run_type: str
    end_time: datetime
    outputs: dict


def test_rows_may_be_a_clients_own_objects():
    reply = {"choices": [{"message": {"content": "High"}, "finish_reason": "length"}]}
    run = {
        "id": UUID(int=7),
        "run_type": "llm",
        "end_time": datetime.fromisoformat("2026-12-01T10:00"),
        "outputs": reply,
    }
    for rows in ([run], [RunModel(**run)], Page(runs=[run]), [RunObject(**run)]):
        [found] = read(rows)
        assert (found["span_id"], found["truncated"], found["ended_at"]) == (f"{7:016x}", True, "2026-12-01T10:00:00Z")


def test_no_rows_are_empty_input():
    assert check([]).status == "cannot_judge"


def test_a_dataframe_gives_the_same_as_its_file():
    pandas = pytest.importorskip("pandas")
    frame = pandas.read_csv(CLEAN, parse_dates=["start_time", "end_time"])
    assert list(read(frame)) == list(read(frame.convert_dtypes())) == list(read(CLEAN))


def test_a_dataframe_of_records_keeps_its_counts_whole_beside_gaps():
    pandas = pytest.importorskip("pandas")
    result = check(pandas.DataFrame([record(**CUT, violations=[]), record(max_tokens=None, output_tokens=None)]))
    assert (result.status, result.truncated, result.generations) == ("ok", 1, 2)
