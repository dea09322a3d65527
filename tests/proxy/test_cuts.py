"""What the providers' Python SDKs make of a cut, of keep-alives and of an upstream that is down."""

import gzip
import json
import sys
import threading
import zlib
from contextlib import contextmanager
from importlib import import_module

import anthropic
import cohere
import httpx
import ollama
import openai
import pytest
from cohere.core import ApiError
from google import genai

from support import mock_provider
from support.mock_provider import Reply, chat_body, chat_events, sse
from support.proxies import CHAT, chat, fetch, proxying, sent

RAISE, RETRY = ("--on-cut", "raise"), ("--on-cut", "retry", "--max-cap", "4096")
MESSAGES = [{"role": "user", "content": "Edit app.py."}]


def openai_chat(url, model, stream):
    client = openai.OpenAI(base_url=url + "/v1")
    return client.chat.completions.create(model=model, messages=MESSAGES, max_tokens=64, stream=stream)


def openai_responses(url, model, stream):
    return openai.OpenAI(base_url=url + "/v1").responses.create(
        model=model, input="Go.", max_output_tokens=64, stream=stream
    )


def anthropic_messages(url, model, stream):
    return anthropic.Anthropic(base_url=url).messages.create(
        model=model, messages=MESSAGES, max_tokens=64, stream=stream
    )


def gemini(url, model, stream):
    with genai.Client(http_options={"base_url": url}) as client:
        options = {"model": model, "contents": "Go.", "config": {"max_output_tokens": 64}}
        yield from (
            client.models.generate_content_stream(**options) if stream else [client.models.generate_content(**options)]
        )


def ollama_chat(url, model, stream):
    return ollama.Client(url).chat(model, MESSAGES, options={"num_predict": 64}, stream=stream)


def cohere_chat(url, model, stream):
    client = cohere.ClientV2("dummy", base_url=url)
    return (client.chat_stream if stream else client.chat)(model=model, messages=MESSAGES, max_tokens=64)


ERRORS = {
    openai_chat: openai.APIError,
    openai_responses: openai.APIError,
    anthropic_messages: anthropic.APIStatusError,
    gemini: genai.errors.APIError,
    ollama_chat: ollama.ResponseError,
    cohere_chat: ApiError,
}
every_sdk = pytest.mark.parametrize("call", ERRORS)
both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def model(request):
    """The proxy learns a cap for each model, so each test has its own."""
    return f"model-{abs(hash(request.node.name))}"


@every_sdk
@both_ways
def test_a_cut_is_an_error_that_the_sdk_raises_and_does_not_retry(upstream, proxy_with, call, stream, model):
    upstream.next("cut call")
    proxy, is_broken_off = proxy_with(*RAISE), call is cohere_chat and stream
    with pytest.raises(httpx.RemoteProtocolError if is_broken_off else ERRORS[call]) as caught:
        list(call(proxy.url, model, stream))
    assert is_broken_off or "reply was cut" in str(caught.value)
    assert upstream.requests == 1
    assert [(record["truncated"], record["max_tokens"]) for record in proxy.records()] == [(True, 64)]


@every_sdk
@both_ways
def test_a_cut_is_mended(upstream, proxy_with, call, stream, model):
    upstream.next("cut call", "whole call")
    proxy = proxy_with(*RETRY)
    assert list(call(proxy.url, model, stream))
    cut, whole = proxy.records()
    assert (upstream.caps, whole["recovers"], whole["truncated"]) == ([64, 4096], [cut["span_id"]], False)


@both_ways
def test_a_cut_that_cannot_be_mended_is_an_error(upstream, proxy_with, stream, model):
    upstream.next("cut call", "cut call")
    with pytest.raises(openai.BadRequestError, match="max_cap allows no higher cap") as caught:
        list(openai_chat(proxy_with(*RETRY).url, model, stream))
    assert (caught.value.code, upstream.requests) == ("truncated_reply", 2)


def test_a_slot_starts_from_the_cap_that_it_needed(upstream, proxy_with, model):
    upstream.next("cut prose", "long prose", "long prose")
    for _ in range(2):
        openai_chat(proxy_with(*RETRY).url, model, stream=False)
    assert upstream.caps == [64, 4096, 376]


@pytest.mark.parametrize("step", ["dropped call", "mislabelled cut call"])
def test_a_stream_that_hides_its_cut_raises_too(upstream, proxy_with, step, model):
    upstream.next(step)
    client = openai.OpenAI(base_url=proxy_with(*RAISE).url + "/v1")
    options = {"stream": True, "stream_options": {"include_usage": True}}
    with pytest.raises(openai.APIError, match="in the middle of a tool call"):
        for chunk in client.chat.completions.create(model=model, messages=MESSAGES, max_tokens=64, **options):
            assert not chunk.choices[0].finish_reason


@pytest.mark.parametrize("is_compressed", [False, True])
def test_the_error_follows_whole_events_however_the_stream_is_sent(upstream, proxy_with, is_compressed, model):
    body = b"".join([*sse(chat_events({"model": model}, [Reply.load("tool_cut")])), b"data: [DONE]\n\n"])
    body = gzip.compress(body) if is_compressed else body

    def dribble(handler):
        headers = {"Content-Type": "text/event-stream; charset=utf-8", "Content-Length": str(len(body))}
        handler.start_reply(200, headers | ({"Content-Encoding": "gzip"} if is_compressed else {}))
        for start in range(0, len(body), 37):
            handler.wfile.write(body[start : start + 37])
            threading.Event().wait(0.002)

    upstream.next(dribble)
    with pytest.raises(openai.APIError, match="reply was cut"):
        list(openai_chat(proxy_with(*RAISE).url, model, stream=True))


@pytest.mark.parametrize("label", [{}, {"Content-Type": "application/json"}, {"Content-Encoding": "identity"}])
def test_a_mislabelled_stream_gets_the_error_too(upstream, proxy_with, label, model):
    def mislabel(handler):
        handler.start_reply(200, label)
        for event in sse(chat_events({"model": model}, [Reply.load("tool_cut")])):
            handler.wfile.write(event)
            threading.Event().wait(0.02)
        handler.close_connection = True

    upstream.next(mislabel)
    with pytest.raises(openai.APIError, match="reply was cut"):
        list(openai_chat(proxy_with(*RAISE).url, model, stream=True))


@pytest.mark.parametrize("encoding", ["gzip", "zstd", "deflate"])
def test_a_stream_that_is_compressed_in_pieces_or_with_no_header_comes_whole(upstream, proxy_with, encoding):
    events = [*sse(chat_events({"model": "m"}, [Reply.load("stop")])), b"data: [DONE]\n\n"]
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    bare = zlib.compress(b"".join(events))[2:-4]
    body = bare if encoding == "deflate" else b"".join(map({"gzip": gzip, "zstd": zstd}[encoding].compress, events))

    def send(handler):
        headers = {"Content-Type": "text/event-stream", "Content-Encoding": encoding, "Content-Length": str(len(body))}
        handler.start_reply(200, headers)
        handler.wfile.write(body)

    upstream.next(send)
    proxy = proxy_with(*RAISE)
    assert fetch(proxy.url, CHAT, chat(stream=True)).body == b"".join(events)
    assert [record["finish_reason"] for record in proxy.records()] == ["stop"]


@pytest.mark.parametrize("status", [200, 500])
def test_a_further_attempt_that_gives_no_stream_is_an_error_after_keep_alives(upstream, tmp_path, status):
    def break_off(handler):
        handler.start_reply(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        event = next(sse(chat_events({"model": "m"}, [Reply.load("stop")])))
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        threading.Event().wait(0.5)
        handler.close_connection = True

    upstream.next(break_off, lambda handler: handler.send_json(chat_body({"model": "m"}, [Reply.load("stop")]), status))
    with keeping_alive_often(upstream.url, tmp_path) as proxy, pytest.raises(openai.APIError, match=f"status {status}"):
        list(openai_chat(proxy.url, "m", stream=True))


def test_a_cut_document_that_comes_slowly_is_still_a_status(upstream, proxy_with):
    body = json.dumps(chat_body({"model": "m"}, [Reply.load("length")])).encode()
    upstream.next(lambda handler: handler.send_stream([body[:50], body[50:]], "application/json"))
    reply = fetch(proxy_with(*RAISE).url, CHAT, chat())
    assert (reply.status, reply.getheader("x-should-retry")) == (400, "false")


def test_a_compressed_request_is_sent_again_with_a_higher_cap(tmp_path):
    caps = []

    class Handler(mock_provider.Handler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
            caps.append(request["max_tokens"])
            self.generate(self.path, request, [Reply.load("length" if len(caps) == 1 else "stop")])

    with mock_provider.serving(Handler) as url, proxying(url, tmp_path / "a.jsonl", *RETRY) as proxy:
        assert fetch(proxy.url, CHAT, gzip.compress(chat()), {"Content-Encoding": "gzip"}).status == 200
    assert caps == [64, 4096]


def keeping_alive_often(url, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from otel_finish_reason.proxy import forwarding\nforwarding.KEEP_ALIVE_SECONDS = 0.02\n"
    )
    return proxying(url, tmp_path / "a.jsonl", *RETRY, PYTHONPATH=tmp_path)


@contextmanager
def slow_to_finish(tmp_path):
    """Give a proxy whose upstream pauses within each stream, for as long as several keep-alives take."""

    class Handler(mock_provider.Handler):
        def send_stream(self, chunks, *args):
            def paused():
                for number, chunk in enumerate(chunks):
                    threading.Event().wait(0.3 * (number == 1))
                    yield chunk

            super().send_stream(paused(), *args)

    with (
        mock_provider.serving(Handler) as url,
        keeping_alive_often(url, tmp_path) as proxy,
    ):
        yield proxy


def test_a_held_stream_sends_keep_alives_that_every_sdk_passes_over(tmp_path, mock_url):
    with slow_to_finish(tmp_path) as proxy:
        with sent(proxy.url, CHAT, chat("long", stream=True)) as reply:
            assert (reply.status, reply.readline()) == (200, b": keep-alive\n")
            rest = reply.read()
            assert b'"length"' not in rest and rest.endswith(b"[DONE]\n\n")
        assert b"event: error" in fetch(proxy.url, CHAT, chat("length", stream=True, model="other")).body
        for call in ERRORS:
            assert len(list(call(proxy.url, "m", stream=True))) == len(list(call(mock_url, "m", stream=True)))


def test_an_upstream_that_is_down_gives_a_502_in_the_shape_of_each_api(tmp_path):
    with proxying("http://127.0.0.1:1", tmp_path / "a.jsonl") as proxy:

        def error_at(path, **headers):
            reply = fetch(proxy.url, path, chat(contents=[]), headers)
            assert reply.status == 502
            return json.loads(reply.body)

        message = "finish-reason: The upstream gave no reply (ClientConnectorError)."
        error = {"message": message, "type": "api_error", "param": None, "code": "upstream_failed"}
        assert error_at(CHAT) == error_at("/api/v1/models") == {"error": error}
        assert error_at("/v1/messages") == {"type": "error", "error": error}
        assert error_at("/v1/models", **{"anthropic-version": "2023-06-01"})["type"] == "error"
        assert error_at("/v1beta/models/m:generateContent") == {
            "error": {"code": 502, "message": message, "status": "UNAVAILABLE"}
        }
        assert error_at("/api/chat") == {"error": message}
        assert error_at("/v2/chat") == {"message": message}
        assert {record["error_type"] for record in proxy.records(5)} == {"ClientConnectorError"}
