"""`lm15`, which speaks HTTP on its own sockets. DSPy sends its calls through a copy of it."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..exchange import Exchange, begin
from ..nomination import nominate
from .hooks import Arguments, Hook, Keywords


def hooks(transports: ModuleType) -> list[Hook]:
    return [
        Hook(transports.StdlibTransport, "stream", _begin, _watch, may_raise=False),
        Hook(transports.StdlibAsyncTransport, "_do_stream", _begin, _watch, is_async=True, may_raise=False),
    ]


def _begin(args: Arguments, kwargs: Keywords) -> Exchange | None:
    request = args[1] if len(args) > 1 else kwargs["request"]
    nomination = nominate(request.method, request.url, request.body)
    return None if nomination is None else begin(nomination, request.url, request.body)


def _watch(exchange: Exchange, response: Any) -> None:
    """Every way to read a response goes through `_chunks`, and every way to close it through `_release`."""
    if not exchange.see_head(response.status, {name.lower(): value for name, value in response.headers}):
        return
    chunks, release = response._chunks, response._release

    def abandon_and_release(body_consumed: bool) -> Any:
        exchange.abandon()
        return release(body_consumed)

    response._chunks = exchange.relay_async(chunks) if hasattr(chunks, "__aiter__") else exchange.relay(chunks)
    response._release = abandon_and_release
