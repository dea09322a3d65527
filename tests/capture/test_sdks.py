"""Real provider SDKs against the mock, with `instrument()` on."""

import asyncio
import gc
import time
from contextlib import nullcontext
from functools import cache
from http.server import BaseHTTPRequestHandler

import anthropic
import boto3
import httpx
import ollama
import openai
import pytest
from botocore.config import Config
from botocore.eventstream import EventStream
from google import genai

from otel_finish_reason import scope
from support import calls, mock_provider
from support.corpus import measures
from support.official import instrumented
from support.rig import digest, pick


def user(scenario):
    return [{"role": "user", "content": f"scenario:{scenario}"}]


@pytest.fixture
def official(wire):
    with instrumented(wire.provider):
        yield wire


@pytest.mark.parametrize(("set_up", "enclosed"), [("wire", True), ("official", True), ("official", False)])
@pytest.mark.parametrize("api", calls.APIS)
def test_every_scenario_gives_one_exact_record(request, mock_url, api, set_up, enclosed):
    rig = request.getfixturevalue(set_up)
    call, missed = getattr(calls, api)(mock_url), []
    for scenario, stream, truth in calls.cases(api):
        before = len(rig.records)
        with rig.current() if enclosed else nullcontext():
            calls.make(call, scenario, stream)
        if scenario == "abandoned":
            gc.collect()
        if api == "openai_chat_parse" and stream and scenario != "tool_calls":
            truth |= {"output_tokens": None, "prompt_tokens": None}  # the SDK raises before it reads the usage
        case = {"case": f"/{scenario}", "truth": truth}
        records = rig.records[before:]
        missed += [(scenario, stream, measure) for measure, held in measures(case, records, live=True) if not held]
        if scenario in ("dropped", "abandoned", "http_error"):
            expected = {"dropped": None, "abandoned": "abandoned", "http_error": "400"}[scenario]
            assert pick(records[0], "error_type", "violations") == (
                expected,
                None if expected else ["missing_finish_reason"],
            )
    assert missed == []


def test_the_instrumentations_span_shows_the_verdict_and_ours_adds_no_usage(official, mock_url):
    with official.current() as root:
        calls.make(calls.openai_chat(mock_url), "tool_cut", stream=True)
    theirs, ours = official.span("chat gpt-4o-mini"), official.span("generation")
    assert theirs.attributes["generation.tool_call_open"] is True and "generation.span_type" not in theirs.attributes
    assert theirs.parent.span_id == root.get_span_context().span_id
    assert f"{ours.context.span_id:016x}" == official.record["span_id"]
    assert [key for key in ours.attributes if "usage" in key or "sha256" in key or "model" in key.split(".")] == []
    assert official.span("agent.run").attributes["generation.run.truncated"] == 1


async def _openai(url, stream):
    client = openai.AsyncOpenAI(base_url=f"{url}/v1")
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return await client.chat.completions.create(model="m", messages=user("length"), max_tokens=64, **options)


async def _responses(url, stream):
    client = openai.AsyncOpenAI(base_url=f"{url}/v1")
    return await client.responses.create(model="m", input="scenario:length", max_output_tokens=64, stream=stream)


async def _anthropic(url, stream):
    client = anthropic.AsyncAnthropic(base_url=url)
    return await client.messages.create(model="m", messages=user("length"), max_tokens=64, stream=stream)


@cache  # a client that is collected closes its streams
def _gemini_client(url, _stream):
    return genai.Client(http_options={"base_url": url, "httpx_async_client": httpx.AsyncClient()})


async def _gemini(url, stream):
    models = _gemini_client(url, stream).aio.models
    create = models.generate_content_stream if stream else models.generate_content
    return await create(model="m", contents="scenario:length", config={"max_output_tokens": 64})


async def _ollama(url, stream):
    return await ollama.AsyncClient(host=url).chat("m", user("length"), options={"num_predict": 64}, stream=stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("create", [_openai, _responses, _anthropic, _gemini, _ollama])
def test_async_clients(wire, mock_url, create, stream):
    async def main():
        reply = await create(mock_url, stream)
        if stream:
            async for _ in reply:
                pass

    asyncio.run(main())
    text = mock_provider.SCENARIOS["length"]["truth"]["text"]
    assert pick(wire.record, "finish_reason", "max_tokens", "output_tokens") == ("length", 64, 64)
    assert wire.record["text_sha256"] == digest(text)


def test_200_concurrent_calls_under_one_parent(official, mock_url):
    scenarios = ["stop", "length", "tool_calls", "content_filter", "http_error", "dropped"]

    async def one(client, number):
        scenario = scenarios[number % len(scenarios)]
        stream = scenario == "dropped" or number % 4 < 2
        with scope(slot=scenario, run_id=number):
            reply = await client.chat.completions.create(
                model="m", messages=user(scenario), max_tokens=100 + number, stream=stream
            )
            if stream:
                async for _ in reply:
                    pass

    async def main():
        client = openai.AsyncOpenAI(base_url=f"{mock_url}/v1", max_retries=0)
        with official.current():
            await asyncio.gather(*(one(client, number) for number in range(200)), return_exceptions=True)

    asyncio.run(main())
    records = official.records
    assert sorted(int(record["parent_run_id"]) for record in records) == list(range(200))
    for record in records:
        assert record["max_tokens"] == 100 + int(record["parent_run_id"])
        assert record["finish_reason"] == mock_provider.SCENARIOS[record["model_slot"]]["truth"]["finish_reason"]
    theirs = [span.attributes for span in official.spans if span.name == "chat m"]
    assert sorted(each["generation.max_tokens"] for each in theirs) == list(range(100, 300))
    assert all(each["generation.max_tokens"] == each["gen_ai.request.max_tokens"] for each in theirs)


def flaky(failures):
    class Flaky(mock_provider.Handler):
        def generate(self, *arguments):
            if failures:
                self.start_reply(failures.pop(), {"Content-Length": "0", "retry-after-ms": "1"})
            else:
                super().generate(*arguments)

    return mock_provider.serving(Flaky)


def test_each_retry_is_a_call(official):
    with flaky([503, 429]) as url:
        openai.OpenAI(base_url=f"{url}/v1", max_retries=2).chat.completions.create(model="m", messages=user("stop"))
    assert [record.get("error_type") for record in official.records] == ["429", "503", None]
    assert official.span("chat m").attributes["generation.finish_reason"] == "stop"


def bedrock(url, attempts=1):
    return boto3.client("bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": attempts}))


def test_each_botocore_retry_is_a_call(make_rig):
    with flaky([503]) as url:
        client = bedrock(url, attempts=2)
        wire = make_rig(capture=True, slots={"anthropic.*:0": "coder"})
        client.converse(modelId="anthropic.claude-v1:0", messages=[])
    assert [pick(record, "error_type", "model_slot") for record in wire.records] == [("503", "coder"), (None, "coder")]


def test_a_bedrock_stream_stays_an_event_stream_that_can_be_resumed_or_closed(wire, mock_url):
    first, second = (bedrock(mock_url).converse_stream(modelId="m", messages=[])["stream"] for _ in range(2))
    assert isinstance(first, EventStream) and "messageStart" in next(iter(first))
    assert wire.records == [] and "metadata" in list(first)[-1]
    second.close()
    assert [pick(record, "finish_reason", "error_type") for record in wire.records] == [
        ("stop", None),
        ("unknown", "abandoned"),
    ]


class Stalls(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "so far"}}]}\n\n')
        time.sleep(5)

    def log_message(self, *_):
        pass


def test_a_timeout_and_a_cancellation_are_failed_calls(wire):
    async def cancelled(url):
        arrived = asyncio.Event()

        async def read():
            client = openai.AsyncOpenAI(base_url=url)
            async for _ in await client.chat.completions.create(model="m", messages=[], stream=True):
                arrived.set()

        task = asyncio.create_task(read())
        await arrived.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with mock_provider.serving(Stalls) as url:
        client = openai.OpenAI(base_url=url, timeout=0.5, max_retries=0)
        with pytest.raises(Exception, match=r"(?i)timed out"):
            list(client.chat.completions.create(model="m", messages=[], stream=True))
        asyncio.run(cancelled(url))
    assert [pick(record, "error_type", "text_sha256", "violations") for record in wire.records] == [
        (error, digest("so far"), None) for error in ("ReadTimeout", "CancelledError")
    ]


def test_connections_are_reused_as_without_us(make_rig):
    def connections():
        ports = set()

        class Counting(mock_provider.Handler):
            def do_POST(self):
                ports.add(self.client_address[1])
                super().do_POST()

        with mock_provider.serving(Counting) as url:
            for api in ("openai_chat", "anthropic", "ollama", "bedrock"):
                call = getattr(calls, api)(url)
                for stream in (False, True, False, True):
                    calls.make(call, "stop", stream)
        return len(ports)

    without = connections()
    wire = make_rig(capture=True)
    assert connections() == without < 16 and len(wire.records) == 16
