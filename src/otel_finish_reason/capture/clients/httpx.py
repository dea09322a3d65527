"""`httpx` and `httpx2`, whose interfaces are the same."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from ..exchange import Exchange, begin
from ..nomination import nominate
from .hooks import Arguments, Hook, Keywords
from .httpx_guard import guard_response

# This is the step under `send`. OpenAI's SDK buffers and retries in another way if it finds `send` itself wrapped.
_METHOD = "_send_handling_auth"


def hooks(module: ModuleType) -> list[Hook]:
    return [
        Hook(module.Client, _METHOD, _begin, watch, may_raise=False),
        Hook(module.AsyncClient, _METHOD, _begin, watch, is_async=True, may_raise=False),
    ]


def _begin(args: Arguments, kwargs: Keywords) -> Exchange | None:
    request = args[1] if len(args) > 1 else kwargs["request"]
    body = getattr(request, "_content", None)  # absent where the body is an upload, which we must not read
    nomination = nominate(request.method, request.url._uri_reference.path or "", body)  # `path` would unquote it
    return None if nomination is None else begin(nomination, request.url, body)


def watch(exchange: Exchange, response: Any) -> None:
    if exchange.guard is not None:
        guard_response(response, exchange.guard)
    if not exchange.see_head(response.status_code, response.headers):
        return
    if hasattr(response, "_content"):  # an event hook or a mock has read it
        exchange.see_whole(response.content)
    else:
        response.stream = _tap_class(response.stream.__class__)(response, exchange)


class _Tap:
    """Stands in for a response's stream, and shows each chunk to the exchange just before the application."""

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = response.stream, exchange
        if encoding := exchange.content_encoding:
            # A decoder of the client's own, so that we can read exactly what it can.
            twin = type(response)(200, headers={"content-encoding": encoding}, stream=self._stream)
            exchange.decompress_with(twin._get_content_decoder())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_stream"), name)


class _SyncTap(_Tap):
    def __iter__(self) -> Iterator[bytes]:
        return self._exchange.relay(self._stream)

    def close(self) -> None:
        self._exchange.abandon()
        self._stream.close()


class _AsyncTap(_Tap):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._exchange.relay_async(self._stream)

    async def aclose(self) -> None:
        self._exchange.abandon()
        await self._stream.aclose()


@cache
def _tap_class(stream_class: type) -> type[_Tap]:
    """httpx insists that a stream inherits from its own base class, for sync or for async."""
    taps = {"SyncByteStream": _SyncTap, "AsyncByteStream": _AsyncTap}
    bases = [base for base in stream_class.__mro__ if base.__name__ in taps]
    return type("Tap", (*(taps[base.__name__] for base in bases), *bases), {})
