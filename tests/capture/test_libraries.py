"""Libraries as they come, sync and async, whole and streamed: on the wire, and through `generation().observe()`."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager

import aiohttp
import anthropic
import boto3
import cohere
import pytest
import requests
from aiobotocore.config import AioConfig
from azure.ai import inference
from azure.ai.inference import aio as async_inference
from azure.core.credentials import AzureKeyCredential
from google import genai

from otel_finish_reason import generation, uninstrument
from support import mock_provider
from support.rig import digest, pick
from support.wire import aiobotocore_session

CLAUDE = "anthropic.claude-haiku-4-5-20251001-v1:0"
USAGE = {"stream_options": {"include_usage": True}}


def user(prompt):
    return [{"role": "user", "content": prompt}]


def chat(prompt, stream):
    return {"model": "m", "messages": user(prompt), "max_tokens": 64, "stream": stream, **USAGE}


def claude(prompt):
    return json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": user(prompt), "max_tokens": 64})


async def settled(result):
    return await result if inspect.isawaitable(result) else result


async def read(result, stream):
    """Return a reply, or each event of a stream, in a list."""
    result = await settled(result)
    if not stream:
        return [result]
    return [event async for event in result] if hasattr(result, "__aiter__") else list(result)


async def gemini(url, prompt, stream, is_async):
    client = genai.Client(http_options={"base_url": url})
    assert client._api_client._use_aiohttp()
    async with client.aio:
        models = (client.aio if is_async else client).models
        create = models.generate_content_stream if stream else models.generate_content
        return await read(create(model="m", contents=prompt, config={"max_output_tokens": 64}), stream)


async def gemini_interactions(url, prompt, stream, is_async):
    client = genai.Client(http_options={"base_url": url})
    async with client.aio:
        create = (client.aio if is_async else client).interactions.create
        return await read(
            create(model="m", input=prompt, generation_config={"max_output_tokens": 64}, stream=stream), stream
        )


@asynccontextmanager
async def bedrock(url, is_async, **config):
    if not is_async:
        yield boto3.client("bedrock-runtime", endpoint_url=url)
        return
    session = aiobotocore_session()
    async with session.create_client("bedrock-runtime", endpoint_url=url, config=AioConfig(**config)) as client:
        yield client


async def bedrock_converse(url, prompt, stream, is_async):
    request = {"modelId": CLAUDE, "messages": user([{"text": prompt}]), "inferenceConfig": {"maxTokens": 64}}
    async with bedrock(url, is_async) as client:
        reply = await settled((client.converse_stream if stream else client.converse)(**request))
        return await read(reply["stream"] if stream else reply, stream)


async def bedrock_invoke(url, prompt, stream, is_async, **config):
    async with bedrock(url, is_async, **config) as client:
        invoke = client.invoke_model_with_response_stream if stream else client.invoke_model
        body = (await settled(invoke(modelId=CLAUDE, body=claude(prompt))))["body"]
        return await read(body, stream) if stream else [json.loads(await settled(body.read()))]


async def anthropic_bedrock(url, prompt, stream, is_async):
    client = (anthropic.AsyncAnthropicBedrock if is_async else anthropic.AnthropicBedrock)(base_url=url)
    return await read(client.messages.create(model=CLAUDE, messages=user(prompt), max_tokens=64, stream=stream), stream)


async def cohere_v2(url, prompt, stream, is_async):
    client = (cohere.AsyncClientV2 if is_async else cohere.ClientV2)("unused", base_url=url)
    create = client.chat_stream if stream else client.chat
    return await read(create(model="m", messages=user(prompt), max_tokens=64), stream)


async def cohere_v1(url, prompt, stream, is_async):
    client = (cohere.AsyncClient if is_async else cohere.Client)("unused", base_url=url)
    return await read((client.chat_stream if stream else client.chat)(message=prompt, max_tokens=64), stream)


async def azure_ai_inference(url, prompt, stream, is_async):
    client = (async_inference if is_async else inference).ChatCompletionsClient(url, AzureKeyCredential("unused"))
    try:
        reply = client.complete(messages=user(prompt), max_tokens=64, stream=stream, model_extras=USAGE)
        return await read(reply, stream)
    finally:
        await settled(client.close())


async def bare_http(url, prompt, stream, is_async):
    if is_async:
        async with (
            aiohttp.ClientSession(f"{url}/v1/") as session,
            session.post("chat/completions", json=chat(prompt, stream)) as response,
        ):
            if not stream:
                return [await response.json()]
            lines = [line async for line in response.content]
    else:
        response = requests.post(f"{url}/v1/chat/completions", json=chat(prompt, stream), stream=stream)
        if not stream:
            return [response.json()]
        lines = list(response.iter_lines())
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


LIBRARIES = (
    *(gemini, gemini_interactions, bedrock_converse, bedrock_invoke, anthropic_bedrock),
    *(cohere_v2, cohere_v1, azure_ai_inference, bare_http),
)
FACTS = ("finish_reason", "truncated", "max_tokens", "output_tokens", "prompt_tokens", "text_sha256", "violations")


def truth(scenario):
    facts = mock_provider.SCENARIOS[scenario]["truth"]
    return (scenario, scenario == "length", 64, facts["output_tokens"], 21, digest(facts["text"] or ""), None)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_one_exact_record_on_the_wire_and_again_by_hand(make_rig, mock_url, library, is_async, stream):
    scenarios = ("stop", "length", "tool_calls")
    wire = make_rig(capture=True)
    replies = [asyncio.run(library(mock_url, f"scenario:{name}", stream, is_async)) for name in scenarios]
    assert [pick(record, *FACTS) for record in wire.records] == list(map(truth, scenarios))

    uninstrument()
    by_hand = make_rig()
    for events in replies:
        with generation(max_tokens=64, tracer_provider=by_hand.provider) as call:
            for event in events:
                call.observe(event)
    assert [pick(record, *FACTS) for record in by_hand.records] == list(map(truth, scenarios))


def test_aiobotocore_over_httpx(wire, mock_url):
    sessions = pytest.importorskip("aiobotocore.httpxsession")
    asyncio.run(bedrock_invoke(mock_url, "scenario:length", False, True, http_session_cls=sessions.HttpxSession))
    assert pick(wire.record, *FACTS) == truth("length")
