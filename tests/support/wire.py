"""Scripted HTTP replies: with no server for httpx and httpx2, and from a loopback server for every client."""

import asyncio
import json
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from . import mock_provider
from .mock_provider import aws_chunk, aws_frame, encode, sse

CHAT_URL = "http://127.0.0.1/v1/chat/completions"
REQUEST = {"model": "gpt-4o-mini", "messages": [], "max_tokens": 64, "stream_options": {"include_usage": True}}


def _lines(events):
    return [encode(event) + b"\n" for event in events]


STREAMS = {
    "openai_chat": (
        "/v1/chat/completions",
        lambda reply: [*sse(mock_provider.chat_events(REQUEST, [reply])), *[b"data: [DONE]\n\n"][reply.dropped :]],
    ),
    "openai_responses": (
        "/v1/responses",
        lambda reply: sse(mock_provider.responses_events(REQUEST, reply), named=True),
    ),
    "anthropic": ("/v1/messages", lambda reply: sse(mock_provider.anthropic_events(REQUEST, reply), named=True)),
    "gemini": ("/v1beta/models/g:streamGenerateContent", lambda reply: sse(mock_provider.gemini_events("g", reply))),
    "gemini_interactions": ("/v1beta/interactions", lambda reply: sse(mock_provider.interaction_events(reply))),
    "cohere": ("/v2/chat", lambda reply: sse(mock_provider.cohere_events(reply), named=True)),
    "cohere_v1": ("/v1/chat", lambda reply: _lines(mock_provider.cohere_v1_events(reply))),
    "ollama": ("/api/chat", lambda reply: _lines(mock_provider.ollama_events(REQUEST, reply))),
    "bedrock_converse": (
        "/model/m/converse-stream",
        lambda reply: [aws_frame(*event) for event in mock_provider.bedrock_events(reply)],
    ),
    "bedrock_invoke": (
        "/model/m/invoke-with-response-stream",
        lambda reply: map(aws_chunk, mock_provider.anthropic_events(REQUEST, reply)),
    ),
}


def events(api, scenario):
    """Return the URL and the bytes of each event of a streamed reply."""
    path, make = STREAMS[api]
    return f"http://127.0.0.1{path}", list(make(mock_provider.Reply.load(scenario)))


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


class Script(NamedTuple):
    """A reply. A chunk that is callable is called in its turn, and one that is None breaks the connection."""

    chunks: list
    status: int = 200
    headers: tuple = ()


class ScriptedServer:
    """Answers every request with `script`, and notes the client's port for each."""

    def __init__(self):
        self.url, self.script, self.ports = None, Script([]), []


@contextmanager
def scripted_server():
    server = ScriptedServer()

    class Handler(mock_provider.Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.ports.append(self.client_address[1])
            script = server.script
            self.start_reply(script.status, {"Transfer-Encoding": "chunked", **dict(script.headers)})
            for chunk in script.chunks:
                if chunk is None:
                    self.close_connection = True
                    return
                if callable(chunk):
                    chunk()
                elif chunk:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        do_GET = do_POST

    with mock_provider.serving(Handler) as server.url:
        yield server


@cache
def _httpx_client():
    import httpx

    return httpx.Client()


def _through_httpx(url, request):
    with _httpx_client().stream("POST", url, json=request) as response:
        return response.read()


def _through_requests(url, request):
    import requests

    return requests.post(url, json=request).content


def _through_requests_stream(url, request):
    import requests

    with requests.post(url, json=request, stream=True) as response:
        return b"".join(response.iter_content(None))


def _through_aiohttp(url, request):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=request) as response:
            return b"".join([chunk async for chunk, _ in response.content.iter_chunks()])

    return asyncio.run(post())


def lm15_request(url, request):
    from lm15.transports import TransportRequest

    return TransportRequest("POST", url, body=json.dumps(request).encode())


def _through_lm15(url, request):
    from lm15.transports import StdlibTransport

    with StdlibTransport() as transport, transport.stream(lm15_request(url, request)) as response:
        return response.read()


def _through_async_lm15(url, request):
    from lm15.transports import StdlibAsyncTransport

    async def post():
        async with StdlibAsyncTransport() as transport, transport.stream(lm15_request(url, request)) as response:
            return await response.read()

    return asyncio.run(post())


HTTP_CLIENTS = {
    "httpx": _through_httpx,
    "requests": _through_requests,
    "requests_stream": _through_requests_stream,
    "aiohttp": _through_aiohttp,
    "lm15": _through_lm15,
    "lm15_async": _through_async_lm15,
}
"""Each posts a request and returns the bytes that the application got."""

_OPERATIONS = {
    "converse": "converse",
    "converse-stream": "converse_stream",
    "invoke": "invoke_model",
    "invoke-with-response-stream": "invoke_model_with_response_stream",
}


def _bedrock_call(url, request):
    address, _, rest = url.partition("/model/")
    model, _, action = rest.rpartition("/")
    arguments = {"body": json.dumps(request)} if "invoke" in action else request
    return address, _OPERATIONS[action], {"modelId": model, **arguments}


@cache
def _boto3_client(address):
    import boto3
    from botocore.config import Config

    return boto3.client("bedrock-runtime", endpoint_url=address, config=Config(retries={"total_max_attempts": 1}))


def _through_botocore(url, request):
    from botocore.exceptions import ClientError

    address, operation, arguments = _bedrock_call(url, request)
    with suppress(ClientError):
        reply = getattr(_boto3_client(address), operation)(**arguments)
        list(reply.get("stream") or reply.get("body") or ())


@cache
def aiobotocore_session():
    from aiobotocore.session import get_session

    return get_session()


def _through_aiobotocore(url, request):
    from botocore.exceptions import ClientError

    address, operation, arguments = _bedrock_call(url, request)

    async def call():
        async with aiobotocore_session().create_client("bedrock-runtime", endpoint_url=address) as client:
            reply = await getattr(client, operation)(**arguments)
            if (body := reply.get("stream") or reply.get("body")) is not None:
                async for _ in body:
                    pass

    with suppress(ClientError):
        asyncio.run(call())


AWS_CLIENTS = {"botocore": _through_botocore, "aiobotocore": _through_aiobotocore}
"""The same for Bedrock's paths."""
