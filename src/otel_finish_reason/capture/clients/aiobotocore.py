"""Bedrock through `aiobotocore` and `aioboto3`, which follow botocore step for step over aiohttp or httpx."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..exchange import Exchange
from . import aiohttp, httpx
from .botocore import METHOD, begin_attempt, watch_attempt
from .hooks import Hook


def hooks(endpoint: ModuleType) -> list[Hook]:
    return [Hook(endpoint.AioEndpoint, METHOD, begin_attempt, _watch, is_async=True)]


def _watch(exchange: Exchange, outcome: Any) -> None:
    def watch_body(response: Any, _body: Any) -> None:
        client = httpx if hasattr(response.raw, "aiter_raw") else aiohttp
        client.watch(exchange, response.raw)

    watch_attempt(exchange, outcome, watch_body)
