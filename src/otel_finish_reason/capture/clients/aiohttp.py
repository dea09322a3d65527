"""`aiohttp`."""

from __future__ import annotations

from asyncio import CancelledError, IncompleteReadError, get_running_loop
from collections.abc import Awaitable
from types import ModuleType
from typing import Any

from wrapt import ObjectProxy

from ...interrupts import pass_on_interrupt
from ..exchange import Exchange, begin
from ..framing import LARGEST_EVENT
from ..nomination import nominate
from .hooks import Arguments, Hook, Keywords


def hooks(client: ModuleType) -> list[Hook]:
    return [Hook(client.ClientSession, "_request", _begin, watch, is_async=True)]


def _begin(args: Arguments, kwargs: Keywords) -> Exchange | None:
    if len(args) != 3:
        return None
    session, method, url = args
    body = kwargs.get("data") or kwargs.get("json")
    # A URL may be relative to the session's, and then lacks its first slash.
    if (nomination := nominate(method.upper(), f"/{url}", body)) is None:
        return None
    return begin(nomination, url if session._base_url is None else session._build_url(url), body)


def watch(exchange: Exchange, response: Any) -> None:
    if not exchange.see_head(response.status, response.headers):
        return
    if response._body is None:
        response.content = _Tap(response.content, exchange)
    else:  # a middleware or a mock has read it
        exchange.see_whole(response._body)


class _NoConnection:
    """What a `StreamReader` needs of its connection, for one that is only a buffer."""

    connected, _reading_paused = True, False

    def pause_reading(self, *_: object, **__: object) -> None: ...

    resume_reading = pause_reading


class _Tap(ObjectProxy):  # type: ignore[type-arg]
    """Stands in for a response's `StreamReader`, and shows the exchange whatever is read from it."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        super().__init__(reader)
        self._self_exchange = exchange

    async def read(self, n: int = -1) -> Any:
        return await self._read(self.__wrapped__.read(n))

    async def readany(self) -> Any:
        return await self._read(self.__wrapped__.readany())

    async def readline(self, **options: Any) -> Any:
        return await self._read(self.__wrapped__.readline(**options))

    async def readuntil(self, *args: Any, **options: Any) -> Any:
        return await self._read(self.__wrapped__.readuntil(*args, **options))

    async def readexactly(self, n: int) -> Any:
        return await self._read(self.__wrapped__.readexactly(n))

    async def readchunk(self) -> Any:
        return await self._read(self.__wrapped__.readchunk())

    def read_nowait(self, n: int = -1) -> Any:
        self._see(data := self.__wrapped__.read_nowait(n))
        if (guard := self._self_exchange.guard) is not None:
            guard.raise_if_cut()
        return data

    # The reader's own iterators, made to call the methods above.
    def __aiter__(self) -> Any:
        return type(self.__wrapped__).__aiter__(self)

    def iter_any(self) -> Any:
        return type(self.__wrapped__).iter_any(self)

    def iter_chunked(self, n: int) -> Any:
        return type(self.__wrapped__).iter_chunked(self, n)

    def iter_chunks(self) -> Any:
        return type(self.__wrapped__).iter_chunks(self)

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """This is how a response that is closed or released tells its reader."""
        self._self_exchange.abandon()
        self.__wrapped__.set_exception(*args, **kwargs)

    async def _read(self, reading: Awaitable[Any]) -> Any:
        try:
            result = await reading
            self._see(result[0] if type(result) is tuple else result)
            if (guard := self._self_exchange.guard) is not None:
                if guard.awaits_verdict:
                    await self._read_ahead()
                guard.raise_if_cut()
        except CancelledError as error:  # a read that timed out under `wait_for` can be tried again
            self._self_exchange.note_interruption(error)
            raise
        except IncompleteReadError as error:
            self._see(error.partial)
            raise
        except BaseException as error:
            self._self_exchange.finish(error)
            raise
        return result

    async def _read_ahead(self) -> None:
        """Show the exchange the rest of the body, and keep it for the application in a reader of its own."""
        reader = self.__wrapped__
        rest = type(reader)(_NoConnection(), LARGEST_EVENT, loop=get_running_loop())
        try:
            while data := await reader.readany():
                self._see(data)
                rest.feed_data(data)
        except Exception as error:  # the application gets it at its next read
            pass_on_interrupt(error)
            self._self_exchange.finish(error)
            return
        self._self_exchange.finish()
        rest.feed_eof()
        self.__wrapped__ = rest

    def _see(self, data: bytes) -> None:
        self._self_exchange.see(data)
        if self.__wrapped__.at_eof():
            self._self_exchange.finish()
