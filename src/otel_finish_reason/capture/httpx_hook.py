"""Observe model calls made through `httpx` or `httpx2`, whose interfaces are the same."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import Any

from ..contract.facts import Facts
from ..providers.ollama import Ollama
from ..providers.registry import route_for
from ..providers.request import read_request, skim_request
from ..providers.values import parse
from ..tracing.faults import report
from .exchange import ABANDONED, Exchange, Target
from .framing import Body

Patch = tuple[type, str, Callable[[Any], Any]]

_sending: ContextVar[object] = ContextVar("finish_reason_sending", default=None)
"""The body of the request being sent, so that a transport that forwards it through a client adds no call."""


def patches(httpx: ModuleType, current: Callable[[], Target | None]) -> list[Patch]:
    """Return the methods to wrap, each with the function that wraps it."""

    class SyncTap(_Tap, httpx.SyncByteStream):  # type: ignore[name-defined,misc]
        def __iter__(self) -> Iterator[bytes]:
            try:
                for chunk in self._stream:
                    self._see(chunk)
                    yield chunk
            except BaseException as error:
                self._end(error)
                raise
            self._end(None)

        def close(self) -> None:
            self._end(ABANDONED)
            self._stream.close()

    class AsyncTap(_Tap, httpx.AsyncByteStream):  # type: ignore[name-defined,misc]
        async def __aiter__(self) -> AsyncIterator[bytes]:
            chunks = aiter(self._stream)
            try:
                async for chunk in chunks:
                    self._see(chunk)
                    yield chunk
            except BaseException as error:
                self._end(error)
                if isinstance(error, GeneratorExit) and hasattr(chunks, "aclose"):
                    await chunks.aclose()
                raise
            self._end(None)

        async def aclose(self) -> None:
            self._end(ABANDONED)
            await self._stream.aclose()

    def wrap_sync(original: Any) -> Any:
        @wraps(original)
        def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (sending := _begin(current(), request)) is None:
                return original(client, request, *args, **kwargs)
            with sending:
                return sending.observe(original(client, request, *args, **kwargs), SyncTap)

        return send

    def wrap_async(original: Any) -> Any:
        @wraps(original)
        async def send(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            if (sending := _begin(current(), request)) is None:
                return await original(client, request, *args, **kwargs)
            with sending:
                return sending.observe(await original(client, request, *args, **kwargs), AsyncTap)

        return send

    return [(httpx.Client, "send", wrap_sync), (httpx.AsyncClient, "send", wrap_async)]


def _begin(target: Target | None, request: Any) -> _Sending | None:
    """Start observing a request if it is a model call."""
    try:
        if target is None or request.method != "POST" or (route := route_for(path := request.url.path)) is None:
            return None
        content = getattr(request, "_content", None)  # absent where the body is an upload, which we must not read
        if (content or request.stream) == _sending.get():
            return None
        body = parse(content, skim_request) if content else None
        if isinstance(body, dict):
            if not any(map(body.keys().__ge__, route.keys)):
                return None
        elif not route.distinctive:
            return None
        facts = Facts(model=_model_in(path) if route.suffix[0] == ":" else None)
        read_request(body, facts)
        return _Sending(Exchange(target, route.adapter(facts)), content or request.stream)
    except Exception as error:
        report("reading a request", error)
        return None


def _model_in(path: str) -> str:
    """Google's paths end in `models/NAME:method`."""
    return path.rpartition("/")[2].rpartition(":")[0]


class _Sending:
    """The time inside `send`."""

    def __init__(self, exchange: Exchange, body: object) -> None:
        self._exchange = exchange
        self._body = body

    def __enter__(self) -> None:
        self._outer = _sending.get()
        _sending.set(self._body)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _sending.set(self._outer)
        if error is not None:
            self._exchange.finish(error, replied=False)

    def observe(self, response: Any, tap: type[_Tap]) -> Any:
        exchange = self._exchange
        try:
            if not 200 <= response.status_code < 300:
                exchange.finish(str(response.status_code), replied=False)
                return response
            body = Body(exchange.reply, lines=isinstance(exchange.reply, Ollama))
            if hasattr(response, "_content"):
                body.feed(response.content)
                body.end()
                exchange.finish()
            else:
                exchange.outlive_request()
                response.stream = tap(response, exchange, body)
        except Exception as error:
            exchange.fault(error)
        return response


class _Tap:
    """Stands in for a response's stream, and sees each chunk just before the application does."""

    def __init__(self, response: Any, exchange: Exchange, body: Body) -> None:
        self._stream = response.stream
        self._exchange = exchange
        self._body = body
        self._decoder = None
        if encoding := response.headers.get("content-encoding"):
            # A decoder of the client's own, so that we can read exactly what it can.
            self._decoder = type(response)(200, headers={"content-encoding": encoding}, stream=self._stream)
            self._decoder = self._decoder._get_content_decoder()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_stream"), name)

    def _see(self, chunk: bytes) -> None:
        exchange = self._exchange
        if exchange.finished:
            return
        try:
            if self._decoder is None:
                self._body.feed(chunk)
            else:
                self._feed_decoded(self._decoder.decode(chunk))
            if exchange.reply.done:
                exchange.finish()
        except Exception as error:
            exchange.fault(error)

    def _end(self, error: BaseException | str | None) -> None:
        exchange = self._exchange
        if exchange.finished:
            return
        try:
            if self._decoder is not None and error is None:
                self._feed_decoded(self._decoder.flush())
            self._body.end()
            exchange.finish(error)
        except Exception as fault:
            exchange.fault(fault)

    def _feed_decoded(self, decoded: bytes | Iterator[bytes]) -> None:
        for piece in [decoded] if isinstance(decoded, bytes) else decoded:  # httpx gives bytes, httpx2 pieces
            self._body.feed(piece)
            if self._body.reply.done:
                break
