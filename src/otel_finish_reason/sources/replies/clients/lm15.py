"""`lm15`, which speaks HTTP on its own sockets. DSPy sends its calls through a copy of it."""

from __future__ import annotations

from dataclasses import replace
from operator import methodcaller
from types import ModuleType
from typing import Any

from .hooks import Client, Hook
from .transport import Arguments, Keywords, Request, headers_of_first, with_first


def hooks(transports: ModuleType) -> list[Hook]:
    client = Client(_read_request, _watch, headers_of_first, _rewrite, methodcaller("close"))
    return [
        Hook(transports.StdlibTransport, "stream", client.send),
        Hook(transports.StdlibAsyncTransport, "_do_stream", client._replace(discard=methodcaller("aclose")).send_async),
    ]


def _read_request(_transport: object, args: Arguments, kwargs: Keywords) -> Request:
    request = args[0] if args else kwargs["request"]
    return Request(request.method, request.url, request.url, request.body)


def _rewrite(_transport: object, args: Arguments, kwargs: Keywords, body: bytes, changed: dict[str, str]) -> Any:
    request = args[0] if args else kwargs["request"]
    changed = changed | {"content-length": str(len(body))}
    headers = [*(header for header in request.headers if header[0].lower() not in changed), *changed.items()]
    return with_first(replace(request, body=body, headers=headers), args, kwargs)


def _watch(request: Request, response: Any) -> None:
    """Every way to read a response goes through `_chunks`, and every way to close it through `_release`."""
    relay, chunks, release = request.relay, response._chunks, response._release
    if not relay.exchange.read_head(response.status, {name.lower(): value for name, value in response.headers}):
        return

    def abandon_and_release(body_consumed: bool) -> Any:
        relay.exchange.abandon()
        return release(body_consumed)

    if relay.exchange.is_held:
        relay.source = chunks
    response._chunks = relay.pass_on_async(chunks) if hasattr(chunks, "__aiter__") else relay.pass_on(chunks)
    response._release = abandon_and_release
