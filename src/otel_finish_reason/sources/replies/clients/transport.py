"""What each client's file provides, and the request as the code that they share sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import ref

import msgspec

from ..mending import Mending

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Request(msgspec.Struct, weakref=True):
    """What a client is about to send."""

    method: str
    path: str
    """The URL as text, or just its end, which may be cheaper to get."""
    url: object
    body: object
    is_decompressed: bool = True
    """False where the client has been told to leave the reply's `Content-Encoding` on."""
    is_being_sent: bool = True
    relay: Any = None
    """Its `Relay`, once it has been nominated."""
    mending: Mending | None = None
    """It has one under `max_cap`. The body and the relay are then those of the latest attempt."""
    marked: tuple[Arguments, Keywords] | None = None
    """For a call that goes to `run`'s proxy, the arguments that send it marked as seen."""
    outer: ref[Request] | None = None
    """The model call, if any, that was being sent when this one began."""


sending: ContextVar[ref[Request] | None] = ContextVar("finish_reason_sending", default=None)
"""The model call that is being sent. The reference is weak, since tasks and pooled connections inherit it."""


class Transport(NamedTuple):
    """The steps that are particular to one client. For an async one, the last two may return an awaitable."""

    read_request: Callable[[Any, Arguments, Keywords], Request | None]
    """Given the instance and the arguments of the method that sends."""
    watch: Callable[[Request, Any], None]
    """Given what that method returned, arranges for the body to go through the request's relay."""
    read_headers: Callable[[Any, Arguments, Keywords], Iterable[tuple[str, str]]]
    rewrite: Callable[[Any, Arguments, Keywords, Any, dict[str, str]], Any]
    """Returns the arguments and keywords that send this body in place of the request's, with these headers changed."""
    discard: Callable[[Any], Any]
    """Closes a response that the application is not to have."""

    def after_sending(self, request: Request, response: Any, error: BaseException | None) -> None:
        """Watch the response, or end the call with the error that came in its place."""
        request.is_being_sent, exchange = False, request.relay.exchange
        # On a GeneratorExit a finalizer is closing the task, in some other code's context.
        if request.outer is not None and not isinstance(error, GeneratorExit):
            sending.set(request.outer)
        try:
            if error is None:
                self.watch(request, response)
            else:
                exchange.end(error)
        except Exception as fault:
            exchange.fail(fault)


def headers_of_first(_client: object, args: Arguments, kwargs: Keywords) -> Iterable[tuple[str, str]]:
    """Return the headers given to a method that takes `request` first."""
    return dict((args[0] if args else kwargs["request"]).headers).items()


def with_first(request: object, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    """Return the arguments of a method that takes `request` first, with another in its place."""
    return ((request, *args[1:]), kwargs) if args else (args, kwargs | {"request": request})
