"""Bedrock through `botocore`, one attempt at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from .hooks import Arguments, Client, Hook, Keywords, Request
from .urllib3_body import tapped

METHOD = "_do_get_response"
_OPERATIONS = frozenset({"Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream"})

WatchBody = Callable[[Request, Any, Any], None]
"""Given the request, botocore's response, and the stream or body in its result."""


def hooks(endpoint: ModuleType) -> list[Hook]:
    return [Hook(endpoint.Endpoint, METHOD, client_with(_watch_body).send)]


def client_with(watch_body: WatchBody) -> Client:
    return Client(_read_request, partial(_watch, watch_body))


def _read_request(_endpoint: object, args: Arguments, _kwargs: Keywords) -> Request | None:
    request, operation = args[:2]
    return Request(request.method, request.url, request.url, request.body) if operation.name in _OPERATIONS else None


def _watch(watch_body: WatchBody, request: Request, outcome: Any) -> None:
    answer, error = outcome
    if answer is None:
        request.relay.exchange.end(error)
        return
    response, result = answer
    if (body := result.get("stream", result.get("body"))) is not None:
        watch_body(request, response, body)
    elif request.relay.exchange.read_head(response.status_code, response.headers):
        request.relay.pass_whole(response._content)


def _watch_body(request: Request, response: Any, body: Any) -> None:
    if request.relay.exchange.read_head(response.status_code, response.headers):
        body._raw_stream = tapped(body._raw_stream, request.relay)
