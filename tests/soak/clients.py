"""Each client, kept for many calls as a service keeps it.

`chunks(call)` makes the call, and yields the reply a piece at a time. Leaving it early closes the reply.
"""

import json
from contextlib import AsyncExitStack, closing
from functools import cache

import aiohttp
import boto3
import httpx
import httpx2
import requests
from lm15.transports import StdlibAsyncTransport, StdlibTransport

from support.wire import REQUEST, aiobotocore_session, lm15_request

SYNC = ("httpx", "httpx2", "requests", "lm15", "botocore")
ASYNC = ("httpx", "httpx2", "aiohttp", "lm15", "aiobotocore")
PATIENCE = 120


def _chat(call):
    messages = [{"role": "user", "content": f"scenario:{call.scenario}"}]
    return REQUEST | {"model": call.model, "messages": messages, "stream": call.is_streamed}


def _invoke(call):
    """InvokeModel is the one Bedrock operation whose body the application reads itself."""
    return {"modelId": call.model, "body": json.dumps(_chat(call))}


def _converse(call):
    return {"modelId": call.model, "messages": [{"role": "user", "content": [{"text": f"scenario:{call.scenario}"}]}]}


@cache
def _ssl_context():
    return httpx.create_ssl_context()  # it is slow to make


@cache
def bedrock(url):
    return boto3.client("bedrock-runtime", endpoint_url=url, config=boto3.session.Config(max_pool_connections=32))


class Clients:
    """One thread's."""

    def __init__(self, url):
        self.url, self.chat_url = url, f"{url}/v1/chat/completions"
        self.httpx, self.httpx2 = (each.Client(verify=_ssl_context(), timeout=PATIENCE) for each in (httpx, httpx2))
        self.requests, self.lm15 = requests.Session(), StdlibTransport()

    def close(self):
        for client in (self.httpx, self.httpx2, self.requests, self.lm15):
            client.close()

    def chunks(self, call):
        if call.client == "requests":
            with self.requests.post(self.chat_url, json=_chat(call), stream=call.is_streamed) as response:
                yield from response.iter_content(None)
        elif call.client == "lm15":
            with self.lm15.stream(lm15_request(self.chat_url, _chat(call))) as response:
                yield from response
        elif call.client == "botocore" and call.is_streamed:
            with closing(bedrock(self.url).converse_stream(**_converse(call))["stream"]) as events:
                yield from events
        elif call.client == "botocore":
            with closing(bedrock(self.url).invoke_model(**_invoke(call))["body"]) as body:
                yield body.read()
        else:
            with getattr(self, call.client).stream("POST", self.chat_url, json=_chat(call)) as response:
                yield from response.iter_bytes()


class AsyncClients(AsyncExitStack):
    """One event loop's."""

    async def open(self, url):
        enter, self.chat_url = self.enter_async_context, f"{url}/v1/chat/completions"
        self.httpx = await enter(httpx.AsyncClient(verify=_ssl_context(), timeout=PATIENCE))
        self.httpx2 = await enter(httpx2.AsyncClient(verify=_ssl_context(), timeout=PATIENCE))
        self.aiohttp = await enter(aiohttp.ClientSession())
        self.lm15 = await enter(StdlibAsyncTransport())
        self.bedrock = await enter(aiobotocore_session().create_client("bedrock-runtime", endpoint_url=url))

    async def chunks(self, call):
        if call.client == "aiohttp":
            async with self.aiohttp.post(self.chat_url, json=_chat(call)) as response:
                async for line in response.content:
                    yield line
        elif call.client == "lm15":
            async with self.lm15.stream(lm15_request(self.chat_url, _chat(call))) as response:
                async for chunk in response:
                    yield chunk
        elif call.client == "aiobotocore" and call.is_streamed:
            with closing((await self.bedrock.converse_stream(**_converse(call)))["stream"]) as events:
                async for event in events:
                    yield event
        elif call.client == "aiobotocore":
            yield await self.bedrock.converse(**_converse(call))
        else:
            async with getattr(self, call.client).stream("POST", self.chat_url, json=_chat(call)) as response:
                async for chunk in response.aiter_bytes():
                    yield chunk
