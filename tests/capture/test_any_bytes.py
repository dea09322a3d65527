"""Whatever a server sends, the parser gives one valid record."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import mock_provider, properties
from support.damage import damage
from support.wire import REQUEST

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
    )
]


@settings(max_examples=200)
@given(st.sampled_from(range(len(STREAMS))), st.data())
def test_events_with_any_value_anywhere(number, data):
    events = [damage(event, data) if data.draw(st.booleans()) else event for event in STREAMS[number]]
    content = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    properties.any_bytes_give_one_valid_record_however_chunked(content)


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe", b"data: {\xff}\n\n", b"[" * 5000, b"data: " + b'{"a":' * 5000 + b"\n\n", b"[1, null]", b"{}\n{"],
    ids=lambda content: repr(content[:12]),
)
def test_odd_bytes(content):
    properties.any_bytes_give_one_valid_record_however_chunked(content)
    properties.whole_json_is_finished_and_its_prefixes_are_not(content)
