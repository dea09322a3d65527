"""Whatever a server sends, the parser gives one valid record."""

import json
import random
from base64 import b64encode
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import mock_provider, properties, wire
from support.damage import damage
from support.wire import REQUEST, events

REPLIES = [mock_provider.Reply.load(name) for name in ("stop", "tool_cut", "reasoning_length")]
STREAMS = [
    stream
    for reply in REPLIES
    for stream in (
        [mock_provider.chat_body(REQUEST, [reply])],
        [mock_provider.responses_body(REQUEST, reply)],
        [mock_provider.anthropic_body(REQUEST, reply)],
        [mock_provider.bedrock_body(reply)],
        list(mock_provider.chat_events(REQUEST, [reply, reply])),
        list(mock_provider.responses_events(REQUEST, reply)),
        list(mock_provider.anthropic_events(REQUEST, reply)),
        list(mock_provider.gemini_events("gemini", reply)),
        list(mock_provider.ollama_events(REQUEST, reply)),
        [{name: payload} for name, payload in mock_provider.bedrock_events(reply)],
        list(mock_provider.interaction_events(reply)),
        list(mock_provider.cohere_events(reply)),
        list(mock_provider.cohere_v1_events(reply)),
    )
]
CASES = list(map(json.loads, (Path(__file__).parents[1] / "data/reply-cases.jsonl").read_text().splitlines()))
STREAMS += [reply if isinstance(reply := case.get("response", {}), list) else [reply] for case in CASES]
FORMS = (
    lambda event: f"data: {json.dumps(event)}\n\n".encode(),
    lambda event: f"{json.dumps(event)}\n".encode(),
    lambda event: mock_provider.aws_frame("chunk", {"bytes": b64encode(json.dumps(event).encode()).decode()}),
)


@settings(max_examples=300)
@given(st.sampled_from(range(len(STREAMS))), st.sampled_from(FORMS), st.data())
def test_events_with_any_value_anywhere(number, form, data):
    damaged = [damage(event, data) if data.draw(st.booleans()) else event for event in STREAMS[number]]
    properties.any_bytes_give_one_valid_record_however_chunked(b"".join(map(form, damaged)))


@settings(max_examples=100)
@given(st.sampled_from(["bedrock_converse", "bedrock_invoke"]), st.integers(0, 1200), st.binary(max_size=4))
def test_aws_events_with_any_bytes_anywhere(api, place, other):
    content = b"".join(events(api, "tool_cut")[1])
    properties.any_bytes_give_one_valid_record_however_chunked(content[:place] + other + content[place + len(other) :])


@settings(max_examples=200)
@given(st.sampled_from(range(len(CASES))), st.data())
def test_requests_with_any_value_anywhere(number, data):
    request = json.dumps(damage(CASES[number]["request"], data))
    properties.any_request_is_nominated_or_not_without_a_fault(f"{CASES[number]['path']} {request}".encode())


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe", b"data: {\xff}\n\n", b"[" * 5000, b"data: " + b'{"a":' * 5000 + b"\n\n", b"[1, null]", b"{}\n{"],
    ids=lambda content: repr(content[:12]),
)
def test_odd_bytes(content):
    properties.any_bytes_give_one_valid_record_however_chunked(content)
    properties.whole_json_is_finished_and_its_prefixes_are_not(content)


def test_a_byte_that_is_not_utf8_in_a_run():
    stream = list(wire.STREAMS["anthropic"][1](replace(REPLIES[0], text="tide " * 100)))
    stream[15] = stream[15].replace(b"text_delta", b"\xf4ext_delta")
    properties.any_bytes_give_one_valid_record_however_chunked(b"".join(stream))


@pytest.mark.parametrize("api", wire.STREAMS)
def test_stray_events_among_runs_are_read_as_they_are_alone(api):
    make_events = wire.STREAMS[api][1]
    strays = [event for reply in REPLIES for event in make_events(reply)]
    if "bedrock" not in api:
        strays += [b": keep-alive\n\n", b"event: error\n", b"event: ping\n", b"data: {\n", b"\n", b'{"error":"x"}\n']
    for seed in range(60):
        chance = random.Random(seed)
        words = "".join(chance.choices("ab \n", k=640))
        long_part = ({"text": words}, {"arguments": json.dumps({"text": words})[:-9]}, {"reasoning": words * 8})
        stream = list(make_events(replace(REPLIES[seed % 3], **long_part[seed % 3])))
        for stray in chance.choices(strays, k=chance.randrange(3)):
            stream.insert(chance.randint(1, len(stream)), stray)
        content = b"".join(stream)
        cuts = [0, *sorted(chance.sample(range(len(content)), chance.randrange(4))), len(content)]
        in_batches = [content[start:end] for start, end in pairwise(cuts)]
        too_short_for_runs = [content[start : start + 40] for start in range(0, len(content), 40)]
        request = properties.REQUESTS[0]
        assert properties.record_from(request, in_batches) == properties.record_from(request, too_short_for_runs), seed
