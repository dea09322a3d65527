"""With default settings, nothing that a user or a model wrote reaches a file, a log or an attribute of ours."""

import json
import logging

import httpx
import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from otel_finish_reason import JsonlSpanExporter, generation
from otel_finish_reason.providers.ollama import Ollama
from support.programs import finish_reason, run
from support.rig import chat

MARKER = "s3cr3t"
TEXT = f"my {MARKER} words"


def test_a_planted_marker_shows_up_nowhere(wire, tmp_path, caplog, monkeypatch, take_faults):
    caplog.set_level(logging.DEBUG, "otel_finish_reason")
    wire.provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(tmp_path / "exported.jsonl")))
    message = {"content": TEXT, "tool_calls": [{"function": {"name": MARKER, "arguments": f'{{"{TEXT}'}}]}
    reply = {"id": MARKER, "model": MARKER, "choices": [{"message": message, "finish_reason": TEXT}]}

    def raising(*_):
        raise httpx.ReadError(TEXT)

    monkeypatch.setattr(Ollama, "read", raising)
    answers = [
        ("v1/chat/completions", lambda _: httpx.Response(200, json=reply, headers={"x-note": MARKER})),
        ("v1/chat/completions", lambda _: httpx.Response(400, json={"error": {"message": TEXT}})),
        ("v1/chat/completions", lambda _: httpx.Response(200, text=f"data: {json.dumps({'error': MARKER})}\n\n")),
        ("v1/chat/completions", lambda _: httpx.Response(200, text=f'{{"broken": {TEXT}')),
        ("api/chat", lambda _: httpx.Response(200, json={"done": True, "model": MARKER})),
        ("v1/messages", raising),
    ]
    for path, answer in answers:
        client = httpx.Client(transport=httpx.MockTransport(answer), headers={"authorization": MARKER})
        try:
            url = f"http://user:{MARKER}@127.0.0.1/{MARKER}/{path}?key={MARKER}"
            client.post(url, json={"model": MARKER, "messages": [{"content": TEXT}]})
        except httpx.ReadError:
            assert answer is raising
    with pytest.raises(ValueError), generation() as call:
        call.observe(reply | {"id": TEXT})
        raise ValueError(TEXT)
    span = wire.start(chat(TEXT, text=TEXT, arguments=TEXT, model=MARKER, **{"error.type": TEXT}), name=TEXT)
    span.set_status(StatusCode.ERROR, TEXT)
    span.end()

    assert len(wire.records) == 8 and len(take_faults()) == 1
    *own, theirs = wire.spans
    written = [
        *(path.read_text() for path in tmp_path.iterdir()),
        *(entry.getMessage() for entry in caplog.records if entry.name == "otel_finish_reason"),
        *(span.to_json() for span in own),
        *(str(value) for key, value in theirs.attributes.items() if key.startswith("generation.")),
        run(finish_reason("check", wire.path), expect=2).stdout,
    ]
    assert [text for text in written if MARKER in text] == []
