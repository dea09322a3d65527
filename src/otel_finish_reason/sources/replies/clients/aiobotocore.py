"""Bedrock through `aiobotocore` and `aioboto3`, which follow botocore step for step over aiohttp or httpx."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from . import aiohttp, httpx
from .botocore import METHOD, client_with
from .hooks import Hook, Request


def hooks(endpoint: ModuleType) -> list[Hook]:
    return [Hook(endpoint.AioEndpoint, METHOD, client_with(_watch_body).send_async)]


def _watch_body(request: Request, response: Any, _body: Any) -> None:
    client = httpx if hasattr(response.raw, "aiter_raw") else aiohttp
    client.watch(request, response.raw)
