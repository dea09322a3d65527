"""Every way that an application can read a reply's body. Each appends the pieces to `got` as it is given them."""

import asyncio
import warnings
from functools import cache

import aiohttp
import httpx
import requests
from lm15.transports import StdlibTransport

from .wire import REQUEST, lm15_request


def _read_into(raw):
    buffer = bytearray(7)
    while size := raw.readinto(buffer):
        yield bytes(buffer[:size])


_REQUESTS = {
    "content": lambda response: [response.content],
    "iter_content": lambda response: response.iter_content(5),
    "read": lambda response: [response.raw.read()],
    "read_some": lambda response: iter(lambda: response.raw.read(9), b""),
    "read_plenty": lambda response: iter(lambda: response.raw.read(10**6), b""),
    "read1": lambda response: iter(lambda: response.raw.read1(99), b""),
    "readinto": lambda response: _read_into(response.raw),
    "readline": lambda response: iter(response.raw.readline, b""),
    "readlines": lambda response: response.raw.readlines(),
    "lines": lambda response: response.raw,
    "next": lambda response: iter(lambda: next(response.raw, b""), b""),
    "read_chunked": lambda response: response.raw.read_chunked(),
    "data": lambda response: [response.raw.data],
}
_HTTPX = {
    "read": lambda response: [response.read()],
    "iter_bytes": lambda response: response.iter_bytes(),
    "iter_raw": lambda response: response.iter_raw(),
    "stream": lambda response: response.stream,
}


async def _once(read):
    yield await read


async def _until_empty(read):
    while piece := await read():
        yield piece


async def _read_exactly(content):
    try:
        while True:
            yield await content.readexactly(64)
    except asyncio.IncompleteReadError as end:
        yield end.partial


async def _peek_first(content):
    start = await content.read(30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        content.unread_data(start)
    yield await content.read()


async def _read_nowait(content):
    while not content.at_eof():
        await asyncio.sleep(0.001)
        yield content.read_nowait()


_AIOHTTP = {
    "read": lambda response: _once(response.read()),
    "read_some": lambda response: _until_empty(lambda: response.content.read(9)),
    "lines": lambda response: response.content,
    "readuntil": lambda response: _until_empty(lambda: response.content.readuntil(b"\n\n")),
    "iter_any": lambda response: response.content.iter_any(),
    "iter_chunked": lambda response: response.content.iter_chunked(9),
    "iter_chunks": lambda response: (chunk async for chunk, _ in response.content.iter_chunks()),
    "readexactly": lambda response: _read_exactly(response.content),
    "read_nowait": lambda response: _read_nowait(response.content),
    "unread_data": lambda response: _peek_first(response.content),
}
_ASYNC_HTTPX = {"aread": lambda response: _once(response.aread()), "aiter_raw": lambda response: response.aiter_raw()}


def _by_requests(pieces):
    def read(url, got):
        with requests.post(url, json=REQUEST, stream=True) as response:
            got.extend(pieces(response))

    return read


@cache
def _ssl_context():
    return httpx.create_ssl_context()  # it is slow to make


def _by_httpx(pieces):
    def read(url, got):
        with httpx.stream("POST", url, json=REQUEST, verify=_ssl_context()) as response:
            got.extend(pieces(response))

    return read


def _by_async(make_client, open_response, pieces):
    async def read(url, got):
        async with make_client() as client, open_response(client)("POST", url, json=REQUEST) as response:
            async for piece in pieces(response):
                got.append(piece)

    return lambda url, got: asyncio.run(read(url, got))


def _by_lm15(url, got):
    with StdlibTransport() as transport, transport.stream(lm15_request(url, REQUEST)) as response:
        got.extend(response)


WAYS = {
    **{f"requests {name}": _by_requests(pieces) for name, pieces in _REQUESTS.items()},
    **{f"httpx {name}": _by_httpx(pieces) for name, pieces in _HTTPX.items()},
    **{
        f"httpx {name}": _by_async(
            lambda: httpx.AsyncClient(verify=_ssl_context()), lambda client: client.stream, pieces
        )
        for name, pieces in _ASYNC_HTTPX.items()
    },
    **{
        f"aiohttp {name}": _by_async(aiohttp.ClientSession, lambda session: session.request, pieces)
        for name, pieces in _AIOHTTP.items()
    },
    "lm15": _by_lm15,
}
