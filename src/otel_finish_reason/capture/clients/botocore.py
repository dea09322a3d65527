"""Bedrock through `botocore`, one attempt at a time."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from ..exchange import Exchange, begin
from ..nomination import nominate
from .hooks import Arguments, Hook, Keywords
from .urllib3_body import tapped

METHOD = "_do_get_response"
_OPERATIONS = frozenset({"Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream"})


def hooks(endpoint: ModuleType) -> list[Hook]:
    return [Hook(endpoint.Endpoint, METHOD, begin_attempt, _watch)]


def begin_attempt(args: Arguments, _kwargs: Keywords) -> Exchange | None:
    request, operation = args[1:3]
    if operation.name not in _OPERATIONS:
        return None
    nomination = nominate(request.method, request.url, request.body)
    return None if nomination is None else begin(nomination, request.url, request.body)


def _watch(exchange: Exchange, outcome: Any) -> None:
    def watch_body(_response: Any, body: Any) -> None:
        body._raw_stream = tapped(body._raw_stream, exchange)

    watch_attempt(exchange, outcome, watch_body)


def watch_attempt(exchange: Exchange, outcome: Any, watch_body: Callable[[Any, Any], None]) -> None:
    """Take what botocore has parsed, so that nothing is parsed twice. Only InvokeModel leaves a body unread."""
    answer, error = outcome
    if answer is None:
        exchange.finish(error)
        return
    response, parsed = answer
    if not exchange.see_head(response.status_code, response.headers):
        return
    body = parsed.get("stream", parsed.get("body"))
    if hasattr(body, "get_initial_response"):
        body._finish_reason_exchange = exchange
        body.__class__ = _watching(body.__class__)
    elif body is not None:
        watch_body(response, body)
    else:
        exchange.see_event({"error": {"message": parsed["Error"].get("Message")}} if "Error" in parsed else parsed)
        exchange.finish()


@cache
def _watching(base: Any) -> type:
    """Subclass botocore's `EventStream` or aiobotocore's, so that the application keeps the object that it expects."""

    class EventStream(base):  # type: ignore[misc]
        _finish_reason_exchange: Exchange

        if hasattr(base, "__aiter__"):

            def __aiter__(self) -> AsyncIterator[Any]:
                return self._finish_reason_exchange.relay_async(super().__aiter__(), parsed=True, resumable=True)
        else:

            def __iter__(self) -> Iterator[Any]:
                return self._finish_reason_exchange.relay(super().__iter__(), parsed=True, resumable=True)

        def close(self) -> Any:
            self._finish_reason_exchange.abandon()
            return super().close()

    return EventStream
