"""`requests`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..exchange import Exchange, begin
from ..nomination import nominate
from .hooks import Arguments, Hook, Keywords
from .urllib3_body import tapped


def hooks(sessions: ModuleType) -> list[Hook]:
    return [Hook(sessions.Session, "send", _begin, _watch)]


def _begin(args: Arguments, kwargs: Keywords) -> Exchange | None:
    request = args[1] if len(args) > 1 else kwargs["request"]
    body = getattr(request, "body", None)  # `send` has its own error for a request that was not prepared
    nomination = nominate(request.method, request.url or "", body)
    return None if nomination is None else begin(nomination, request.url, body)


def _watch(exchange: Exchange, response: Any) -> None:
    if not exchange.see_head(response.status_code, response.headers):
        return
    if response._content is False:  # not read yet, under `stream=True`
        response.raw = tapped(response.raw, exchange)
    else:
        exchange.see_whole(response.content or b"")
