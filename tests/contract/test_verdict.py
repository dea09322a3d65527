"""The verdicts that rest on counts and on the end of the text."""

import json
import random

import pytest

from otel_finish_reason.contract.derive import derive
from otel_finish_reason.contract.facts import Facts, content_of
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.providers.request import read_request
from otel_finish_reason.providers.transcript import Transcript
from support.rig import chat

HIDDEN_CUT, NOT_APPLIED, CUT = (True, None, ("cap_without_length",)), (False, False, ()), (True, None, ())


def record_of(facts):
    return derive(facts, Policy(), trace_id=1, span_id=1)


@pytest.mark.parametrize(
    ("reasons", "output", "reasoning", "expected"),
    [
        (["stop"], 63, None, (False, None, ())),
        (["stop"], 64, None, HIDDEN_CUT),
        (["stop"], 72, None, HIDDEN_CUT),
        (["stop"], 73, None, NOT_APPLIED),
        (["tool_calls"], 640, None, NOT_APPLIED),
        (["stop"], 363, 300, NOT_APPLIED),
        (["stop"], 364, 300, HIDDEN_CUT),
        (["stop"], 373, 300, NOT_APPLIED),
        (["stop", "stop"], 144, None, HIDDEN_CUT),
        (["stop", "stop"], 145, None, NOT_APPLIED),
        (["length"], 640, None, CUT),
        (["abort"], 640, None, CUT),
    ],
)
def test_a_cap_of_64(reasons, output, reasoning, expected):
    record = record_of(Facts(reasons, 64, output, reasoning_tokens=reasoning))
    assert (record.truncated, record.cap_reached, record.violations) == expected


def test_an_expected_cut_breaks_no_rule_whatever_its_reason():
    cut, whole = (record_of(Facts(["stop"], 64, output, expects_cut=True)) for output in (64, 5))
    assert (cut.truncated, cut.expected, cut.violations, whole.expected) == (True, True, (), None)


WORDS = ("tide", "moon", "high", "low", "water", "noon", "ebb", "flow")
PROSE = " ".join(random.Random(0).choices(WORDS, k=2000))
LOOPS = (
    PROSE + " and so on" * 30,
    "{" + "\n" * 300,
    PROSE + PROSE[:1500] * 2 + PROSE[:20],
    "".join(f"{number}. The tide is high.\n" for number in range(90, 110)) + "11",
    "潮が満ちる。" * 50 + "\ufffd",
)
NO_LOOPS = (
    "",
    "tide " * 10,
    PROSE,
    " and so on" * 30 + PROSE,
    PROSE + "\n" + "-" * 120,
    "".join(f"| {hour}:00 | {hour * 7 % 31} cm |\n" for hour in range(200)),
    json.dumps([{"id": number, "tide": "high"} for number in range(200)]),
)


@pytest.mark.parametrize("text", LOOPS + NO_LOOPS, ids=lambda text: ascii(text[-20:]))
def test_looping_whole_or_streamed_and_only_when_cut(text):
    transcript = Transcript()
    for start in range(0, len(text), 3):
        transcript.text(text[start : start + 3])
    for content in (content_of(text), transcript.content()):
        assert record_of(Facts(["length"], content=content)).looping is (text in LOOPS or None)
        assert record_of(Facts(["stop"], content=content)).looping is None


def test_a_loop_is_found_on_a_span_and_no_text_is_stored(rig):
    rig.emit(chat("length", output=64, text="tide " * 100))
    assert rig.record["looping"] is True and "tide" not in rig.path.read_text()


@pytest.mark.parametrize(
    "request_body",
    [
        {"stop": "END"},
        {"stop": ["END", None]},
        {"stop_sequences": ["END"]},
        {"options": {"stop": ["END"]}},
        {"generation_config": {"stop_sequences": ["END"]}},
        *({group: {"stopSequences": ["END"]}} for group in ("generationConfig", "inferenceConfig")),
    ],
)
def test_stop_sequences_are_read_from_every_request(request_body):
    read_request(request_body, facts := Facts(["END"]))
    assert (facts.stop_sequences, record_of(facts).native_finish_reason) == (["END"], "(other)")
