"""Observe Bedrock's Converse and ConverseStream in botocore, one attempt at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, wraps
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from ..contract.facts import Facts
from ..providers.bedrock import Bedrock
from ..providers.request import read_request, skim_request
from ..providers.values import parse
from ..tracing.faults import report
from .exchange import ABANDONED, Exchange, Target
from .httpx_hook import Patch


def patches(endpoint: ModuleType, current: Callable[[], Target | None]) -> list[Patch]:
    """Return the method to wrap, with the function that wraps it."""

    def wrap(original: Any) -> Any:
        @wraps(original)
        def attempt(self: Any, request: Any, operation_model: Any, *args: Any, **kwargs: Any) -> Any:
            if (exchange := _begin(current(), request, operation_model)) is None:
                return original(self, request, operation_model, *args, **kwargs)
            try:
                outcome = original(self, request, operation_model, *args, **kwargs)
            except BaseException as error:
                exchange.finish(error, replied=False)
                raise
            try:
                _observe(exchange, *outcome)
            except Exception as fault:
                exchange.fault(fault)
            return outcome

        return attempt

    return [(endpoint.Endpoint, "_do_get_response", wrap)]


def _begin(target: Target | None, request: Any, operation: Any) -> Exchange | None:
    try:
        if target is None or operation.name not in ("Converse", "ConverseStream"):
            return None
        facts = Facts(model=unquote(urlsplit(request.url).path.split("/")[-2]))
        read_request(parse(request.body or b"", skim_request), facts)
        return Exchange(target, Bedrock(facts))
    except Exception as error:
        report("reading a request", error)
        return None


def _observe(exchange: Exchange, answer: tuple[Any, dict[str, Any]] | None, error: Exception | None) -> None:
    if answer is None:
        exchange.finish(error, replied=False)
        return
    response, parsed = answer
    if response.status_code >= 300:
        exchange.finish(str(response.status_code), replied=False)
    elif (stream := parsed.get("stream")) is None:
        exchange.reply.read(parsed)
        exchange.finish()
    else:
        exchange.outlive_request()
        stream._finish_reason_exchange = exchange
        stream.__class__ = _watching(stream.__class__)


@cache
def _watching(base: Any) -> type:
    """Subclass botocore's `EventStream`, so that the application keeps the object that it expects."""

    class EventStream(base):  # type: ignore[misc]
        def __iter__(self) -> Iterator[Any]:
            exchange = self._finish_reason_exchange
            try:
                for event in super().__iter__():
                    _see(exchange, event)
                    yield event
            except GeneratorExit:  # a later loop can go on from here
                raise
            except BaseException as error:
                exchange.finish(error)
                raise
            exchange.finish()

        def close(self) -> None:
            self._finish_reason_exchange.finish(ABANDONED)
            super().close()

    return EventStream


def _see(exchange: Exchange, event: dict[str, Any]) -> None:
    if not exchange.finished:
        try:
            exchange.reply.read(event)
            if exchange.reply.done:
                exchange.finish()
        except Exception as error:
            exchange.fault(error)
