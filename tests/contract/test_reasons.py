import csv
from pathlib import Path

import pytest

from otel_finish_reason.contract.reasons import ReasonTable

TABLE = ReasonTable()


def test_every_value_that_providers_document():
    with (Path(__file__).parents[1] / "data" / "stop-values.tsv").open() as lines:
        rows = list(csv.DictReader(lines, delimiter="\t"))
    assert [row for row in rows if TABLE.read(row["native"], row["api"] or None)[0] != row["reason"]] == []
    assert len(rows) > 150


@pytest.mark.parametrize(
    ("native", "reason", "stored"),
    [
        ("Content-Filter", "content_filter", "Content-Filter"),
        ("types.FinishReason.MAX_TOKENS", "length", "types.FinishReason.MAX_TOKENS"),
        ("<FinishReason.STOP: 'STOP'>", "stop", "(other)"),
        ("stoplength", "length", "stoplength"),
        ("tool_callstool_calls", "tool_calls", "tool_callstool_calls"),
        ("stopping", "unknown", "stopping"),
        ("Observation: my secret", "unknown", "(other)"),
        ("x" * 65, "unknown", "(other)"),
        (2, "unknown", "2"),
        (True, "unknown", "(other)"),
        ("", "unknown", None),
        ("FINISH_REASON_UNSPECIFIED", "unknown", None),
    ],
)
def test_spellings(native, reason, stored):
    assert TABLE.read(native) == (reason, stored)


@pytest.mark.parametrize(
    ("natives", "expected"),
    [
        (["stop", "tool_use"], ("tool_calls", "tool_use")),
        (["stop", None], ("unknown", "stop")),
        ([None, "SAFETY"], ("content_filter", "SAFETY")),
        (["SAFETY", "max_tokens", "stop"], ("length", "max_tokens")),
        ([None, None], ("unknown", None)),
    ],
)
def test_several_choices_give_the_gravest(natives, expected):
    assert TABLE.gravest(natives) == expected


def test_users_add_and_override_values():
    table = ReasonTable({"Out-Of-Budget": "length", "pause_turn": "stop"})
    assert [table.read(value)[0] for value in ("OUT_OF_BUDGET", "pause_turn")] == ["length", "stop"]
    with pytest.raises(ValueError, match="not one of"):
        ReasonTable({"x": "cut"})
