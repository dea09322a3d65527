"""Bedrock and SageMaker through `botocore`, one attempt at a time, and through `aiobotocore`, which follows it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from wrapt import ObjectProxy

from ..handover import url_behind
from ..relay import Relay
from . import aiohttp, httpx
from .hooks import Client, Hook
from .transport import Arguments, Keywords, Request
from .urllib3_body import tapped

_METHOD = "_do_get_response"
_UNSIGNED = "finish_reason_unsigned"
_OPERATIONS = frozenset(
    {
        *("Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream"),
        *("InvokeEndpoint", "InvokeEndpointWithResponseStream"),
    }
)


def hooks(module: ModuleType) -> list[Hook]:
    is_async = hasattr(module, "AioEndpoint")
    client = Client(_read_request, _watch, _read_headers, _rewrite_async if is_async else _rewrite, _discard)
    endpoint = module.AioEndpoint if is_async else module.Endpoint
    return [
        Hook(endpoint, _METHOD, client.send_async if is_async else client.send),
        Hook(endpoint, "create_request", _keep_unsigned),
    ]


def _keep_unsigned(wrapped: Any, _endpoint: object, args: Arguments, kwargs: Keywords) -> Any:
    """A request is signed before it is sent. To change its body, it is made again from what it was before that."""
    if len(args) > 1 and getattr(args[1], "name", None) in _OPERATIONS:
        args[0]["context"][_UNSIGNED] = args[0] | {"context": None}
    return wrapped(*args, **kwargs)


def _read_headers(_endpoint: object, args: Arguments, _kwargs: Keywords) -> Any:
    return args[2].get(_UNSIGNED, {"headers": args[0].headers})["headers"].items()


def _rewrite(endpoint: Any, args: Arguments, kwargs: Keywords, body: bytes, changed: dict[str, str]) -> Any:
    return (_signed(endpoint, args, body, changed), *args[1:]), kwargs


async def _rewrite_async(endpoint: Any, args: Arguments, kwargs: Keywords, body: bytes, changed: dict[str, str]) -> Any:
    return (await _signed(endpoint, args, body, changed), *args[1:]), kwargs


def _signed(endpoint: Any, args: Arguments, body: bytes, changed: dict[str, str]) -> Any:
    _, operation, context = args
    unsigned = context[_UNSIGNED]
    headers = {name: changed.get(name.lower(), value) for name, value in unsigned["headers"].items()}
    return endpoint.create_request(unsigned | {"body": body, "headers": headers, "context": context}, operation)


def _discard(outcome: Any) -> Any:
    if (answer := outcome[0]) is not None:
        raw = answer[0].raw
        return raw.aclose() if hasattr(raw, "aiter_raw") else raw.close()
    return None


def _read_request(_endpoint: object, args: Arguments, _kwargs: Keywords) -> Request | None:
    request, operation = args[:2]
    if operation.name not in _OPERATIONS or url_behind(request.url):  # `run`'s proxy records what is sent to it
        return None
    return Request(request.method, request.url, request.url, request.body)


def _watch(request: Request, outcome: Any) -> None:
    (answer, error), relay = outcome, request.relay
    if answer is None:
        relay.exchange.end(error)
        return
    response, result = answer
    body = result.get(name := next(filter(result.__contains__, ("stream", "Body")), "body"))
    is_stream = hasattr(body, "get_initial_response")
    if not is_stream and hasattr(body, "__aiter__"):  # aiobotocore leaves InvokeModel's body to its HTTP client
        (httpx if hasattr(response.raw, "aiter_raw") else aiohttp).watch(request, response.raw)
    elif not relay.exchange.read_head(response.status_code, response.headers):
        return
    elif is_stream:
        relay.source = body if relay.exchange.is_held else None
        result[name] = (_AsyncEvents if hasattr(body, "__aiter__") else _Events)(body, relay)
    elif body is not None:
        body._raw_stream = tapped(body._raw_stream, relay)
    else:
        relay.pass_whole(response._content)


class _Events(ObjectProxy):  # type: ignore[type-arg]
    """Stands in for an `EventStream`. Its events are taken as botocore has parsed them."""

    def __init__(self, stream: Any, relay: Relay) -> None:
        super().__init__(stream)
        self._self_relay, relay.feed = relay, relay.exchange.feed_event

    def __iter__(self) -> Iterator[Any]:
        return self._self_relay.pass_on(self.__wrapped__, resumable=True)

    def close(self) -> Any:
        self._self_relay.exchange.abandon()
        return self.__wrapped__.close()


class _AsyncEvents(_Events):
    def __aiter__(self) -> AsyncIterator[Any]:
        return self._self_relay.pass_on_async(self.__wrapped__, resumable=True)

    __anext__ = __aiter__  # in aiobotocore this too gives the generator
