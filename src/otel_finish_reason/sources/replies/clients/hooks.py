"""The wrappers around a client's method that sends a request."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote
from weakref import ref

from ....recording import entries, guard
from ....recording.guard import TruncatedReply
from ....runtime.faults import report
from ....runtime.steps import run, run_async
from ... import registration
from ..exchange import Exchange
from ..handover import SEEN_HEADER, proxied, url_behind
from ..mending import Mending
from ..nomination import nominate
from ..relay import Relay
from .resending import attempts
from .transport import Arguments, Keywords, Request, Transport, sending

Wrapper = Callable[[Any, Any, Arguments, Keywords], Any]
"""As `wrapt` calls it: with the wrapped method, the instance and the arguments."""


class Hook(NamedTuple):
    """A method of a client's, and the wrapper to put on it."""

    owner: type
    name: str
    wrapper: Wrapper
    has_fallback: bool = False
    """Another hook sees the same requests, so this one can stay out of the way of other libraries' patches."""


class Client(Transport):
    """Its `send` and `send_async` are the wrappers."""

    def send(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if (request := self._begin(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        args, kwargs = request.marked or (args, kwargs)
        if request.mending is not None:
            return run(attempts(self, request, request.mending, (wrapped, instance, args, kwargs), is_async=False))
        try:
            sending.set(ref(request))
            response = wrapped(*args, **kwargs)
        except BaseException as error:
            self._finish(request, None, error)
            raise
        return self._finish(request, response, None)

    async def send_async(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if (request := self._begin(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        args, kwargs = request.marked or (args, kwargs)
        if request.mending is not None:
            steps = attempts(self, request, request.mending, (wrapped, instance, args, kwargs), is_async=True)
            return await run_async(steps)
        try:
            sending.set(ref(request))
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
            if (outer := (current := sending.get()) and current()) and outer.is_being_sent:
                if _carries_on(request, outer):
                    return None
                request.outer = current
            if (nomination := nominate(request.method, request.path, request.body)) is None:
                return None
            if target.excluded_urls is not None and target.excluded_urls.search(str(request.url)):
                return None
            if real_url := proxied and url_behind(request.url):
                if not isinstance(request.body, (bytes, str, dict)):  # it cannot be marked, so the proxy records it
                    return None
                request.marked = self.rewrite(instance, args, kwargs, request.body, {SEEN_HEADER: "1"})
            url = real_url or request.url
            scope = entries.current_entry() if entries.in_use else None
            if max_cap := (scope and scope.max_cap) or guard.defaults.max_cap:
                sent = (url, request.body, lambda: _by_lower_name(self.read_headers(instance, args, kwargs)))
                request.mending = Mending(target, nomination, scope, max_cap, sent)
                request.relay = Relay(request.mending.begin())
            else:
                request.relay = Relay(Exchange(target, nomination, url, scope))
            return request
        except TruncatedReply:
            raise
        except Exception as error:
            report("reading a request", error)
            return None

    def _finish(self, request: Request, response: Any, error: BaseException | None) -> Any:
        """The sending is over. Return the response, unless it is a cut one that has been read already."""
        self.after_sending(request, response, error)
        if (cut := request.relay.exchange.cut) is not None and error is None:
            raise cut.exception()
        return response


def _by_lower_name(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in headers}


def _carries_on(request: Request, outer: Request) -> bool:
    """Tell a transport or a redirect that carries a request on, from a hook or an in-process app that makes its own."""
    if request.body is outer.body and request.body is not None:
        return True
    if isinstance(request.body, bytes) and isinstance(outer.body, bytes) and request.body != outer.body:
        return False
    return unquote(str(request.url)) == unquote(str(outer.url))
