"""`requests`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .hooks import Arguments, Client, Hook, Keywords, Request
from .urllib3_body import tapped


def hooks(sessions: ModuleType) -> list[Hook]:
    """The session sees every adapter, and a redirect as one request. But it is also where other agents patch."""
    send = Client(_read_request, _watch).send
    return [Hook(sessions.Session, "send", send, has_fallback=True), Hook(sessions.HTTPAdapter, "send", send)]


def _read_request(_sender: object, args: Arguments, kwargs: Keywords) -> Request:
    request = args[0] if args else kwargs["request"]
    body = getattr(request, "body", None)  # `send` has its own error for a request that was not prepared
    return Request(request.method, request.url or "", request.url, body)


def _watch(request: Request, response: Any) -> None:
    if not request.relay.exchange.read_head(response.status_code, response.headers):
        return
    if response._content is False:  # not read yet
        response.raw = tapped(response.raw, request.relay)
    else:
        request.relay.pass_whole(response.content or b"")
