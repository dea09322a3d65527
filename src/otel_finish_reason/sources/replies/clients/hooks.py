"""What the clients' files share: the wrappers around a method that sends a request."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import unquote
from weakref import ref

import msgspec

from ....recording.guard import TruncatedReply
from ....runtime.faults import report
from ... import registration
from ..exchange import Exchange
from ..nomination import nominate
from ..relay import Relay

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Wrapper = Callable[[Any, Any, Arguments, Keywords], Any]
"""As `wrapt` calls it: with the wrapped method, the instance and the arguments."""


class Hook(NamedTuple):
    """A method of a client's, and the wrapper to put on it."""

    owner: type
    name: str
    wrapper: Wrapper
    has_fallback: bool = False
    """Another hook sees the same requests, so this one can stay out of the way of other libraries' patches."""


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
    outer: ref[Request] | None = None
    """The model call, if any, that was being sent when this one began."""


_sending: ContextVar[ref[Request] | None] = ContextVar("finish_reason_sending", default=None)
"""The model call that is being sent. The reference is weak, since tasks and pooled connections inherit it."""


class Client(NamedTuple):
    """The two steps that are particular to one client."""

    read_request: Callable[[Any, Arguments, Keywords], Request | None]
    """Given the instance and the arguments of the method that sends."""
    watch: Callable[[Request, Any], None]
    """Given what that method returned, arranges for the body to go through the request's relay."""

    def send(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if (request := self._begin(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        try:
            _sending.set(ref(request))
            response = wrapped(*args, **kwargs)
        except BaseException as error:
            self._finish(request, None, error)
            raise
        return self._finish(request, response, None)

    async def send_async(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if (request := self._begin(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        try:
            _sending.set(ref(request))
            response = await wrapped(*args, **kwargs)
        except BaseException as error:
            self._finish(request, None, error)
            raise
        return self._finish(request, response, None)

    def _begin(self, instance: Any, args: Arguments, kwargs: Keywords) -> Request | None:
        """Return the request if it may be a model call, unless it is excluded or a hook above is reading it."""
        try:
            if (target := registration.target) is None or not (request := self.read_request(instance, args, kwargs)):
                return None
            if (outer := (sending := _sending.get()) and sending()) and outer.is_being_sent:
                if _carries_on(request, outer):
                    return None
                request.outer = sending
            if (nomination := nominate(request.method, request.path, request.body)) is None:
                return None
            if target.excluded_urls is not None and target.excluded_urls.search(str(request.url)):
                return None
            request.relay = Relay(Exchange(target, nomination, request.url))
            return request
        except TruncatedReply:
            raise
        except Exception as error:
            report("reading a request", error)
            return None

    def _finish(self, request: Request, response: Any, error: BaseException | None) -> Any:
        """The sending is over. Return the response, unless it is a cut one that has been read already."""
        request.is_being_sent, exchange = False, request.relay.exchange
        # On a GeneratorExit a finalizer is closing the task, in some other code's context.
        if request.outer is not None and not isinstance(error, GeneratorExit):
            _sending.set(request.outer)
        try:
            if error is None:
                self.watch(request, response)
            else:
                exchange.end(error)
        except Exception as fault:
            exchange.fail(fault)
        if exchange.cut is not None and error is None:
            raise TruncatedReply(exchange.cut)
        return response


def _carries_on(request: Request, outer: Request) -> bool:
    """Tell a transport or a redirect that carries a request on, from a hook or an in-process app that makes its own."""
    if request.body is outer.body and request.body is not None:
        return True
    if isinstance(request.body, bytes) and isinstance(outer.body, bytes) and request.body != outer.body:
        return False
    return unquote(str(request.url)) == unquote(str(outer.url))
