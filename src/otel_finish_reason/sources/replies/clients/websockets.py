"""`websockets`, sync and async. Only a connection to a model's API has its own methods wrapped."""

from __future__ import annotations

from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from websockets.exceptions import ConnectionClosed, ConnectionClosedOK
from wrapt import FunctionWrapper

from ..conversation import Conversation, conversation_at, safely
from .hooks import Hook
from .transport import Arguments, Keywords


def hooks(module: ModuleType) -> list[Hook]:
    is_async = iscoroutinefunction(module.ClientConnection.recv)
    return [Hook(module.ClientConnection, "handshake", _handshake_async if is_async else _handshake)]


def _handshake(wrapped: Any, connection: Any, args: Arguments, kwargs: Keywords) -> None:
    wrapped(*args, **kwargs)
    safely(_watch, connection, _Tap)


async def _handshake_async(wrapped: Any, connection: Any, args: Arguments, kwargs: Keywords) -> None:
    await wrapped(*args, **kwargs)
    safely(_watch, connection, _AsyncTap)


def _watch(connection: Any, tap_class: type[_Tap]) -> None:
    request = connection.request
    host = next(iter(request.headers.get_all("Host")), "")
    if (conversation := conversation_at(f"//{host}{request.path}")) is not None:
        tap = tap_class(conversation)
        for name in ("send", "recv", "close"):  # iterating and leaving a `with` go through these
            setattr(connection, name, FunctionWrapper(getattr(connection, name), getattr(tap, name)))


class _Tap:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def send(self, wrapped: Any, _connection: object, args: Arguments, kwargs: Keywords) -> Any:
        exchange = safely(self._conversation.sending, args[0] if args else kwargs.get("message"))
        try:
            return wrapped(*args, **kwargs)
        except BaseException as error:
            if exchange is not None:
                exchange.end(error)
            raise

    def recv(self, wrapped: Any, _connection: object, args: Arguments, kwargs: Keywords) -> Any:
        try:
            message = wrapped(*args, **kwargs)
        except ConnectionClosed as error:  # after a time-out or a cancellation, the connection can still be read
            self._note_closing(error)
            raise
        safely(self._conversation.received, message)
        return message

    def close(self, wrapped: Any, _connection: object, args: Arguments, kwargs: Keywords) -> Any:
        safely(self._conversation.closed_by_client)
        return wrapped(*args, **kwargs)

    def _note_closing(self, error: ConnectionClosed) -> None:
        safely(self._conversation.closed_by_server, None if isinstance(error, ConnectionClosedOK) else error)


class _AsyncTap(_Tap):
    async def send(self, wrapped: Any, _connection: object, args: Arguments, kwargs: Keywords) -> Any:
        exchange = safely(self._conversation.sending, args[0] if args else kwargs.get("message"))
        try:
            return await wrapped(*args, **kwargs)
        except BaseException as error:
            if exchange is not None:
                exchange.end(error)
            raise

    async def recv(self, wrapped: Any, _connection: object, args: Arguments, kwargs: Keywords) -> Any:
        try:
            message = await wrapped(*args, **kwargs)
        except ConnectionClosed as error:
            self._note_closing(error)
            raise
        safely(self._conversation.received, message)
        return message
