"""What holds on every HTTP client, against a real server: the application gets what it would without us."""

import asyncio
import gzip
import inspect
import io
import json
import random
import sys
import threading
import zlib
from contextlib import suppress
from importlib import import_module
from itertools import pairwise

import aiohttp
import boto3
import brotli
import httpx
import openai
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from lm15.transports import StdlibAsyncTransport, StdlibTransport

from otel_finish_reason import TruncatedReply, instrument, scope, uninstrument
from support import mock_provider
from support.programs import command, run
from support.rig import digest, pick
from support.wire import (
    AWS_CLIENTS,
    HTTP_CLIENTS,
    REQUEST,
    STREAMS,
    Script,
    delta,
    events,
    lm15_request,
    scripted_server,
)

CHAT = "/v1/chat/completions"
CUT = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}\n\n'
STREAM = [delta(content="High "), delta(content="water"), CUT]
WHOLE = json.dumps({"choices": [{"message": {"content": "High water"}, "finish_reason": "length"}]}).encode()


@pytest.fixture(scope="module")
def server():
    with scripted_server() as server:
        yield server


def facts(record):
    return {key: value for key, value in record.items() if not key.endswith(("_id", "_at"))}


def test_any_chunking_gives_the_same_bytes_and_record_on_every_client(wire, server):
    @settings(max_examples=40)
    @given(
        st.sampled_from(sorted(STREAMS)),
        st.sampled_from(["stop", "tool_cut", "length", "dropped"]),
        st.booleans(),
        st.integers(),
    )
    def check(api, scenario, compressed, seed):
        wire.path.write_bytes(b"")
        path, chunks = STREAMS[api][0], events(api, scenario)[1]
        aws = AWS_CLIENTS if api.startswith("bedrock") else {}
        request = {"messages": []} if aws else REQUEST | {"contents": []}
        server.script = Script(chunks)
        HTTP_CLIENTS["httpx"](server.url + path, request)

        plain = b"".join(chunks)
        body = gzip.compress(plain) if compressed and not aws else plain
        cuts = sorted({0, *random.Random(seed).choices(range(len(body)), k=40), len(body)})
        headers = {} if body is plain else {"Content-Encoding": "gzip"}
        server.script = Script([body[start:end] for start, end in pairwise(cuts)], headers=headers)
        assert {send(server.url + path, request) for send in HTTP_CLIENTS.values()} == {plain}
        for send in aws.values():
            send(server.url + path, request)
        by_event, *by_chance = map(facts, wire.records)
        assert by_chance == [by_event] * (len(HTTP_CLIENTS) + len(aws))

    check()


async def _joined(pieces):
    return b"".join([piece async for piece in pieces])


def test_an_invoke_model_body_read_in_a_with_block(wire, server):
    server.script = Script([WHOLE])
    reply = boto3.client("bedrock-runtime", endpoint_url=server.url).invoke_model(modelId="m", body=json.dumps(REQUEST))
    assert wire.records == []
    with reply["body"] as body:
        assert body.read() == WHOLE
    assert wire.record["truncated"]


def test_an_aiohttp_read_that_timed_out_can_be_tried_again(wire, server):
    async def main():
        async with aiohttp.ClientSession() as session, session.post(server.url + CHAT, json=REQUEST) as response:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(response.content.readline(), 0.01)
            go_on.set()
            await response.read()

    go_on = threading.Event()
    server.script = Script([go_on.wait, *STREAM])
    asyncio.run(main())
    assert pick(wire.record, "finish_reason", "error_type") == ("length", None)


@pytest.mark.parametrize("client", HTTP_CLIENTS)
def test_a_broken_connection_raises_as_without_us_and_is_a_failed_call(make_rig, server, client):
    def raised():
        with pytest.raises(Exception) as caught:
            HTTP_CLIENTS[client](server.url + CHAT, REQUEST)
        return caught.type

    server.script = Script([delta(content="High "), None])
    without = raised()
    wire = make_rig(capture=True)
    assert raised() is without
    assert wire.record["error_type"] and pick(wire.record, "finish_reason", "violations") == ("unknown", None)


@pytest.mark.parametrize("client", ["httpx", "botocore", "aiobotocore"])
def test_an_exception_in_an_aws_stream_is_a_failed_call(wire, server, client):
    error = mock_provider.aws_frame("throttlingException", {"message": "Slow down."}, kind="exception")
    server.script = Script([*events("bedrock_converse", "dropped")[1], error])
    (HTTP_CLIENTS | AWS_CLIENTS)[client](f"{server.url}/model/m/converse-stream", {"messages": []})
    error_type = "throttlingException" if client == "httpx" else "EventStreamError"
    assert pick(wire.record, "error_type", "violations") == (error_type, None)


def test_a_stream_is_not_read_ahead_and_closing_it_abandons_the_call(wire, server):
    async def through_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(server.url + CHAT, json=REQUEST) as response:
            return await response.content.readuntil(b"\n\n")

    closed = threading.Event()
    server.script = Script([STREAM[0], closed.wait, *STREAM[1:]])
    with requests.post(server.url + CHAT, json=REQUEST, stream=True) as response:
        assert next(response.iter_content(None)) == STREAM[0]
    assert asyncio.run(through_aiohttp()) == STREAM[0]
    with StdlibTransport() as transport, transport.stream(lm15_request(server.url + CHAT, REQUEST)) as response:
        chunks = iter(response)
        assert next(chunks) == STREAM[0]
    closed.set()
    assert [pick(record, "error_type", "text_sha256") for record in wire.records] == [
        ("abandoned", digest("High "))
    ] * 3


def test_lm15_reuses_its_one_connection_and_has_it_back_after_the_guard_has_raised(wire, server):
    request, limits = lm15_request(server.url + CHAT, REQUEST), {"max_connections": 1, "pool_timeout": 5}

    def read(transport):
        with transport.stream(request) as response:
            return response.read()

    async def read_async(transport):
        async with transport.stream(request) as response:
            return await response.read()

    async def main():
        async with StdlibAsyncTransport(**limits) as transport:
            with pytest.raises(TruncatedReply), scope(on_cut="raise"):
                await read_async(transport)
            assert await read_async(transport) == await read_async(transport) == b"".join(STREAM)

    server.script, server.ports = Script(STREAM), []
    with StdlibTransport(**limits) as transport:
        with pytest.raises(TruncatedReply), scope(on_cut="raise"):
            read(transport)
        assert read(transport) == read(transport) == b"".join(STREAM)
    asyncio.run(main())
    assert server.ports[1] == server.ports[2] and server.ports[4] == server.ports[5]
    assert [record["truncated"] for record in wire.records] == [True] * 6


def test_connections_are_reused(wire, server):
    async def through_aiohttp():
        async with aiohttp.ClientSession() as session:
            for _ in range(3):
                async with session.post(server.url + CHAT, json=REQUEST) as response:
                    await _joined(response.content)

    server.script, server.ports = Script(STREAM), []
    with requests.Session() as session:
        for stream in (True, False, True):
            list(session.post(server.url + CHAT, json=REQUEST, stream=stream).iter_lines())
    asyncio.run(through_aiohttp())
    assert len(set(server.ports)) == 2 and len(wire.records) == 6


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd", "unheard-of"])
def test_bytes_that_the_application_takes_compressed_are_read_too(wire, server, encoding):
    async def through_aiohttp():
        async with (
            aiohttp.ClientSession() as session,
            session.post(server.url + CHAT, json=REQUEST, auto_decompress=False) as response,
        ):
            return await response.read()

    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    body = {"deflate": zlib, "br": brotli, "zstd": zstd}.get(encoding, gzip).compress(WHOLE)
    server.script = Script([body[:20], body[20:]], headers={"Content-Encoding": encoding})
    assert requests.post(server.url + CHAT, json=REQUEST, stream=True).raw.read() == body
    assert asyncio.run(through_aiohttp()) == body
    expected = (False, "unreadable_reply", None) if encoding == "unheard-of" else (True, None, None)
    assert [pick(record, "truncated", "error_type", "violations") for record in wire.records] == [expected] * 2


def test_a_requests_adapter_whose_body_is_a_plain_file(wire):
    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **_):
            response = requests.Response()
            response.status_code, response.raw = 200, io.BytesIO(WHOLE)
            return response

    session = requests.Session()
    session.mount("http://", Adapter())
    assert session.post(f"http://127.0.0.1{CHAT}", json=REQUEST, stream=True).content == WHOLE
    assert wire.record["truncated"]


def test_one_client_on_another_gives_one_record(wire, server):
    class OverAiohttp(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with aiohttp.ClientSession() as session:
                response = await session.post(str(request.url), data=bytes(bytearray(request.content)))
                return httpx.Response(200, content=await response.read())

    def over_requests(request):
        return httpx.Response(200, content=requests.post(server.url + CHAT, data=request.content).content)

    server.script = Script([WHOLE])
    asyncio.run(httpx.AsyncClient(transport=OverAiohttp()).post(server.url + CHAT, json=REQUEST))
    httpx.Client(transport=httpx.MockTransport(over_requests)).post(f"http://127.0.0.1/gateway{CHAT}", json=REQUEST)
    assert [record["truncated"] for record in wire.records] == [True, True]


def test_an_in_process_app_that_calls_a_model_loses_no_call(wire, server):
    def app(request):
        requests.post(server.url + "/api/chat", json=json.loads(request.content))
        return httpx.Response(200, json={"answer": "High water"})

    server.script = Script([WHOLE])
    httpx.Client(transport=httpx.MockTransport(app)).post("http://127.0.0.1/api/chat", json=REQUEST)
    assert wire.record["truncated"]


def _follow_by_hand(url):
    moved = httpx.post(url, json=REQUEST)
    httpx.post(moved.url.join(moved.headers["location"]), json=REQUEST)


FOLLOWERS = {
    "httpx": lambda url: httpx.post(url, json=REQUEST, follow_redirects=True),
    "requests": lambda url: requests.post(url, json=REQUEST),
    "requests with text": lambda url: requests.post(url, data=json.dumps(REQUEST)),
    "requests as a stream": lambda url: HTTP_CLIENTS["requests_stream"](url, REQUEST),
    "aiohttp": lambda url: HTTP_CLIENTS["aiohttp"](url, REQUEST),
    "by hand": _follow_by_hand,
}


@pytest.mark.parametrize("follower", FOLLOWERS)
def test_a_redirect_is_one_call_and_is_guarded(wire, server, follower):
    def then_answer():
        server.script = Script([WHOLE])

    server.script = Script([then_answer], 307, {"Location": f"/moved{CHAT}"})
    with pytest.raises(TruncatedReply), scope(on_cut="raise"):
        FOLLOWERS[follower](server.url + CHAT)
        pytest.fail("the reply was handed over")
    assert wire.record["truncated"]


def test_the_openai_sdk_retries_a_broken_reply_as_without_us(make_rig, server):
    def attempts():
        server.ports = []
        with suppress(Exception):
            openai.OpenAI(base_url=f"{server.url}/v1").chat.completions.create(model="m", messages=[])
        return len(server.ports)

    server.script = Script([b'{"id"', None], headers={"x-should-retry": "false"})
    without = attempts()
    wire = make_rig(capture=True)
    assert attempts() == without == len(wire.records)


def test_a_background_response_is_recorded_once_when_it_is_finished(wire, server):
    def answer(status, **more):
        reply = {"id": identity, "object": "response", "status": status, "background": True, "output": [], **more}
        server.script = Script([json.dumps(reply).encode()])
        return reply

    responses = openai.OpenAI(base_url=f"{server.url}/v1").responses
    cut = {"incomplete_details": {"reason": "max_output_tokens"}}
    identity = mock_provider.new_id("resp_")
    answer("queued")
    with scope(slot="researcher"):
        responses.create(model="m", input="hi", background=True, max_output_tokens=64)
    answer("in_progress")
    responses.retrieve(identity)
    assert wire.records == []
    answer("incomplete", **cut)
    for _ in range(2):
        responses.retrieve(identity)
    assert pick(wire.record, "finish_reason", "max_tokens", "model_slot") == ("length", 64, "researcher")

    # A stream that is dropped and resumed, a call that is cancelled, and a stored reply that ran in the foreground.
    identity = mock_provider.new_id("resp_")
    server.script = Script(list(mock_provider.sse([{"type": "response.created", "response": answer("queued")}])))
    list(responses.create(model="m", input="hi", background=True, stream=True))
    server.script = Script(list(mock_provider.sse([{"type": "response.completed", "response": answer("completed")}])))
    list(responses.retrieve(identity, stream=True, starting_after=1))
    identity = mock_provider.new_id("resp_")
    answer("cancelled")
    responses.cancel(identity)
    identity = mock_provider.new_id("resp_")
    answer("incomplete", background=False, **cut)
    responses.retrieve(identity)
    assert [record["native_finish_reason"] for record in wire.records[1:]] == ["completed", "cancelled"]


def test_a_background_interaction_is_recorded_once_without_its_input(wire, server):
    head = {"id": mock_provider.new_id("v1_"), "object": "interaction"}
    steps = [{"type": kind, "content": [{"type": "text", "text": kind}]} for kind in ("user_input", "model_output")]
    server.script = Script([json.dumps(head | {"status": "in_progress"}).encode()])
    requests.post(f"{server.url}/v1beta/interactions", json={"agent": "a", "input": "hi", "background": True})
    server.script = Script([json.dumps(head | {"status": "completed", "steps": steps}).encode()])
    for _ in range(2):
        requests.get(f"{server.url}/v1beta/interactions/{head['id']}")
    assert pick(wire.record, "finish_reason", "text_sha256") == ("stop", digest("model_output"))


@pytest.mark.parametrize("source", ["option", "OTEL_PYTHON_FINISH_REASON_EXCLUDED_URLS", "OTEL_PYTHON_EXCLUDED_URLS"])
def test_excluded_urls(make_rig, server, monkeypatch, source):
    patterns = r"nothing, 127\.0\.0\.1:\d+/own/"
    if source != "option":
        monkeypatch.setenv(source, patterns)
    wire = make_rig(capture=True, **({"excluded_urls": patterns} if source == "option" else {}))
    instrument(tracer_provider=wire.provider)  # a later call that does not name the option keeps it
    server.script = Script([WHOLE])
    for send in HTTP_CLIENTS.values():
        send(f"{server.url}/own{CHAT}", REQUEST)
    assert wire.records == []
    requests.post(server.url + CHAT, json=REQUEST)
    assert wire.record["truncated"]
    with pytest.raises(ValueError, match="excluded_urls"):
        instrument(tracer_provider=wire.provider, excluded_urls="(")


def test_uninstrument_restores_every_client(make_rig):
    def methods():
        owners = (httpx.Client, httpx.AsyncClient, requests.Session, aiohttp.ClientSession)
        return [id(value) for owner in owners for value in vars(owner).values()]

    before = methods()
    make_rig(capture=True)
    assert methods() != before and inspect.iscoroutinefunction(aiohttp.ClientSession._request)
    uninstrument()
    assert methods() == before


def test_a_client_is_hooked_when_it_is_imported_and_not_before(tmp_path, mock_url):
    program = """
        import sys
        from otel_finish_reason import instrument

        instrument(audit="audit.jsonl")
        assert __import__("importlib.util").util.find_spec("requests").origin  # as libraries ask what is installed
        assert not {"httpx", "httpx2", "requests", "aiohttp", "botocore", "aiobotocore"} & sys.modules.keys()
        from support.wire import AWS_CLIENTS, HTTP_CLIENTS

        for send in (HTTP_CLIENTS | AWS_CLIENTS).values():
            send(f"{sys.argv[1]}/model/m/converse", {"messages": []})
    """
    run(command(program, mock_url), cwd=tmp_path)
    assert len((tmp_path / "audit.jsonl").read_text().splitlines()) == len(HTTP_CLIENTS | AWS_CLIENTS)
