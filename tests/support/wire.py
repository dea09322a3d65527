"""Scripted HTTP replies for httpx and httpx2 clients, with no server."""

import json

from . import mock_provider

CHAT_URL = "http://127.0.0.1/v1/chat/completions"
REQUEST = {"model": "gpt-4o-mini", "messages": [], "max_tokens": 64, "stream_options": {"include_usage": True}}


def events(api, scenario):
    """Return the URL and the bytes of each event of a streamed reply."""
    reply = mock_provider.Reply.load(scenario)
    if api == "openai_chat":
        done = [] if reply.dropped else [b"data: [DONE]\n\n"]
        return CHAT_URL, [*mock_provider.sse(mock_provider.chat_events(REQUEST, [reply])), *done]
    if api == "ollama":
        lines = mock_provider.ollama_events(REQUEST, reply)
        return "http://127.0.0.1/api/chat", [mock_provider.encode(line) + b"\n" for line in lines]
    if api == "gemini":
        url = "http://127.0.0.1/v1beta/models/gemini:streamGenerateContent"
        return url, list(mock_provider.sse(mock_provider.gemini_events("gemini", reply)))
    path, make = {
        "openai_responses": ("responses", mock_provider.responses_events),
        "anthropic": ("messages", mock_provider.anthropic_events),
    }[api]
    return f"http://127.0.0.1/v1/{path}", list(mock_provider.sse(make(REQUEST, reply), named=True))


def delta(**fields):
    return b"data: " + json.dumps({"choices": [{"index": 0, "delta": fields}]}).encode() + b"\n\n"


def client(httpx, chunks, **headers):
    """Return a client whose every request is answered with these chunks."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.Client(
        transport=httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=iter(chunks)))
    )


def fetch(httpx, chunks, url=CHAT_URL, **headers):
    """Stream a reply to its end and return what the application got."""
    with client(httpx, chunks, **headers).stream("POST", url, json=REQUEST | {"contents": []}) as response:
        return b"".join(response.iter_bytes())
