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
    """What a client is about to send. As a context manager, it stands around the sending."""

    method: str
    path: str
    """The URL as text, or just its end, which may be cheaper to get."""
    url: object
    body: object
    is_decompressed: bool = True
    """False where the client has been told to leave the reply's `Content-Encoding` on."""
    relay: Any = None
    """Its `Relay`, while it is being sent."""
    outer: ref[Request] | None = None

    def __enter__(self) -> None:
        _sending.set(ref(self))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        relay, self.relay = self.relay, None
        if kind is not GeneratorExit:  # then a finalizer is closing a task, in some other code's context
            _sending.set(self.outer)
        if error is not None:
            relay.exchange.end(error)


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
        with request:
            return self._hand_over(request, wrapped(*args, **kwargs))

    async def send_async(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if (request := self._begin(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        with request:
            return self._hand_over(request, await wrapped(*args, **kwargs))

    def _begin(self, instance: Any, args: Arguments, kwargs: Keywords) -> Request | None:
        """Return the request if it may be a model call, unless it is excluded or a hook above is reading it."""
        try:
            if (target := registration.target) is None or not (request := self.read_request(instance, args, kwargs)):
                return None
            request.outer = _sending.get()
            if (outer := request.outer and request.outer()) and outer.relay and _carries_on(request, outer):
                return None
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

    def _hand_over(self, request: Request, response: Any) -> Any:
        try:
            self.watch(request, response)
        except Exception as error:
            request.relay.exchange.fail(error)
        if request.relay.exchange.is_guarded:
            request.relay.raise_if_cut()
        return response


def _carries_on(request: Request, outer: Request) -> bool:
    """Tell a transport or a redirect that carries a request on, from a hook or an in-process app that makes its own."""
    if request.body is outer.body and request.body is not None:
        return True
    if isinstance(request.body, bytes) and isinstance(outer.body, bytes) and request.body != outer.body:
        return False
    return unquote(str(request.url)) == unquote(str(outer.url))
