"""However a body is read, a whole reply arrives as it was sent, and under a guard a cut one never does."""

import asyncio
import json
import threading
from contextlib import nullcontext, suppress

import aiohttp
import httpx
import openai
import pytest
import requests

from otel_finish_reason import TruncatedReply, scope
from otel_finish_reason.sources.replies import framing
from support.reading import WAYS
from support.rig import digest, pick
from support.wire import REQUEST, Script, delta, scripted_server

CHAT = "/v1/chat/completions"
STOP = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\n'
AS_IT_COMES = ["httpx iter_raw", "httpx aiter_raw", "requests read1", "requests readline", "requests read_chunked"]
AS_IT_COMES += ["aiohttp lines", "aiohttp iter_any", "aiohttp iter_chunks", "aiohttp read_some", "lm15"]
"""The ways that return without waiting for a given number of bytes."""


def stream(output):
    """With 64 tokens it is cut, and only the count after its finish reason shows that."""
    usage = b'data: {"choices": [], "usage": {"prompt_tokens": 21, "completion_tokens": %d}}\n\n' % output
    return [delta(content="High "), delta(content="water"), STOP, usage, b"data: [DONE]\n\n"]


def document(output):
    choice = {"message": {"content": "High water"}, "finish_reason": "stop"}
    body = json.dumps({"choices": [choice], "usage": {"completion_tokens": output}}).encode()
    return [body[:40], body[40:]]


def array(output):
    """Gemini's stream without `alt=sse`."""
    first = {"candidates": [{"content": {"parts": [{"text": "High "}]}}]}
    last = {"content": {"parts": [{"text": "water"}]}, "finishReason": "STOP"}
    body = json.dumps([first, {"candidates": [last], "usageMetadata": {"candidatesTokenCount": output}}]).encode()
    return [body[start : start + 25] for start in range(0, len(body), 25)]


@pytest.fixture(scope="module")
def server():
    with scripted_server() as server:
        yield server


def pause():
    """A step of a script that gives the client time to read what came before it."""
    threading.Event().wait(0.1)


def until(condition, met):
    """Return a step of a script that waits, and notes in `met` whether the condition came true."""

    def wait():
        met.append(any(condition() or threading.Event().wait(0.005) for _ in range(2000)))

    return wait


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_reply_has_the_same_bytes_with_a_guard_and_without(wire, server, way):
    for form in (stream, document, array):
        for block in (nullcontext(), scope(on_cut="raise")):
            server.script, got = Script(form(12)), []
            with block:
                WAYS[way](server.url + CHAT, got)
            assert b"".join(got) == b"".join(form(12))
    assert [pick(each, "finish_reason", "text_sha256") for each in wire.records] == [("stop", digest("High water"))] * 6


@pytest.mark.parametrize("form", [stream, document, array])
@pytest.mark.parametrize("way", WAYS)
def test_a_stop_that_the_count_belies_never_reaches_the_application(wire, server, way, form):
    server.script, got = Script(form(64)), []
    with pytest.raises(TruncatedReply) as raised, scope(on_cut="raise"):
        WAYS[way](server.url + CHAT, got)
        pytest.fail("the reply ended as if it were whole")
    looks_finished = {stream: STOP.strip(), document: b"".join(document(64)), array: b'"STOP"'}[form]
    assert looks_finished not in b"".join(got)
    assert raised.value.record.span_id == wire.record["span_id"]


def test_the_first_read_of_an_sdks_streamed_response_raises(wire, server):
    server.script = Script(document(64))
    create = openai.OpenAI(base_url=f"{server.url}/v1").chat.completions.with_streaming_response.create
    with (
        pytest.raises(TruncatedReply),
        scope(on_cut="raise"),
        create(model="m", messages=[], max_tokens=64) as response,
    ):
        response.read()
        pytest.fail("the reply was handed over")


@pytest.mark.parametrize("way", AS_IT_COMES)
def test_text_is_not_held_and_the_hold_ends_at_the_verdict(wire, server, way):
    got, met, chunks = [], [], stream(12)
    has_text, has_all = (until(lambda end=end: end in b"".join(got), met) for end in (b"water", b"[DONE]"))
    server.script = Script([*chunks[:2], has_text, *chunks[2:], has_all, b": keep-alive\n\n"])
    with scope(on_cut="raise"):
        WAYS[way](server.url + CHAT, got)
    assert met == [True, True]


@pytest.mark.parametrize("way", AS_IT_COMES)
def test_a_connection_that_breaks_after_a_stop_gives_what_was_held_and_then_its_own_error(wire, server, way):
    def outcome(block):
        got = []
        server.script = Script([*stream(12)[:3], pause, None])
        with pytest.raises(Exception) as raised, block:
            WAYS[way](server.url + CHAT, got)
        return b"".join(got), raised.type

    assert outcome(scope(on_cut="raise")) == (b"".join(stream(12)[:3]), outcome(nullcontext())[1])


@pytest.mark.parametrize("method", ["readline", "readany", "readchunk"])
@pytest.mark.parametrize("output", [12, 64])
def test_an_aiohttp_read_that_is_cancelled_during_the_hold_loses_no_byte(wire, server, method, output):
    async def main():
        async with aiohttp.ClientSession() as session, session.post(server.url + CHAT, json=REQUEST) as response:
            while not response.content.at_eof():
                try:
                    piece = await asyncio.wait_for(getattr(response.content, method)(), 0.02)
                    got.append(piece[0] if method == "readchunk" else piece)
                except asyncio.TimeoutError:
                    timeouts.append(len(got))

    got, timeouts, chunks = [], [], stream(output)
    server.script = Script([*chunks[:3], until(lambda: len(timeouts) > 5, []), *chunks[3:]])
    with pytest.raises(TruncatedReply) if output == 64 else nullcontext(), scope(on_cut="raise"):
        asyncio.run(main())
    assert b"".join(got) == b"".join(chunks) if output == 12 else STOP not in b"".join(got)
    assert pick(wire.record, "truncated", "error_type") == (output == 64, None)


def test_a_read_that_times_out_during_the_hold_gives_what_was_held_first(wire, server):
    done, got = threading.Event(), []
    server.script = Script([*stream(12)[:3], done.wait])
    reply = httpx.stream("POST", server.url + CHAT, json=REQUEST, timeout=0.2)
    with pytest.raises(httpx.ReadTimeout), scope(on_cut="raise"), reply as response:
        got.extend(response.iter_raw())
    done.set()
    assert b"".join(got).endswith(STOP)


def test_aiohttp_still_says_where_each_http_chunk_ends(wire, server):
    async def main():
        async with aiohttp.ClientSession() as session, session.post(server.url + CHAT, json=REQUEST) as response:
            chunks = [b""]
            async for piece, ends_chunk in response.content.iter_chunks():
                chunks[-1] += piece
                chunks += [b""] * ends_chunk
            return list(filter(None, chunks))

    server.script = Script(stream(12))
    with scope(on_cut="raise"):
        assert asyncio.run(main()) == stream(12)


def test_a_stream_that_is_opened_in_a_block_and_read_after_it_is_still_stopped(wire, server):
    server.script = Script(stream(64))
    with scope(on_cut="raise"):
        response = requests.post(server.url + CHAT, json=REQUEST, stream=True)
    with pytest.raises(TruncatedReply), response:
        list(response.iter_lines())


def test_a_flush_during_the_hold_lets_nothing_through(wire, server):
    chunks, got = stream(64), []
    server.script = Script([*chunks[:3], pause, wire.provider.force_flush, *chunks[3:]])
    with suppress(TruncatedReply), scope(on_cut="raise"):
        WAYS["httpx iter_raw"](server.url + CHAT, got)
    assert STOP not in b"".join(got) and wire.record["truncated"]


def test_a_hold_has_a_limit(wire, server, monkeypatch):
    monkeypatch.setattr(framing, "LARGEST_EVENT", 2000)
    got, met, chunks = [], [], [*stream(12)[:3], *[b": keep-alive\n\n"] * 200]
    server.script = Script([*chunks, until(lambda: STOP in b"".join(got), met)])
    with scope(on_cut="raise"):
        WAYS["httpx iter_raw"](server.url + CHAT, got)
    assert met == [True] and b"".join(got) == b"".join(chunks) and wire.record["text_sha256"] is None
