"""What the clients' files share: the wrapper around a client's method that sends a request."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from ...tracing.faults import report
from ..exchange import Exchange

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Hook(NamedTuple):
    """A method that sends a request, and the two steps that are particular to its client."""

    owner: type
    name: str
    begin: Callable[[Arguments, Keywords], Exchange | None]
    """Given the method's arguments, `self` first, returns the exchange if the request may be a model call."""
    watch: Callable[[Exchange, Any], None]
    """Given what the method returned, arranges for the exchange to see the reply as the application reads it."""
    is_async: bool = False
    may_raise: bool = True
    """False where SDKs retry any exception from this method, so that a guard must raise later."""

    def wrap(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Return what takes the method's place. A plain function costs other traffic less than a `wrapt` proxy."""
        begin, watch = self._begin, self._watch

        def send(*args: Any, **kwargs: Any) -> Any:
            if (exchange := begin(args, kwargs)) is None:
                return method(*args, **kwargs)
            with exchange:
                return watch(exchange, method(*args, **kwargs))

        async def send_async(*args: Any, **kwargs: Any) -> Any:
            if (exchange := begin(args, kwargs)) is None:
                return await method(*args, **kwargs)
            with exchange:
                return watch(exchange, await method(*args, **kwargs))

        return wraps(method)(send_async if self.is_async else send)

    def _begin(self, args: Arguments, kwargs: Keywords) -> Exchange | None:
        try:
            return self.begin(args, kwargs)
        except Exception as error:
            report("reading a request", error)
            return None

    def _watch(self, exchange: Exchange, response: Any) -> Any:
        try:
            self.watch(exchange, response)
        except Exception as error:
            exchange.fault(error)
        if exchange.guard is not None and self.may_raise:
            exchange.guard.raise_if_cut()
        return response
