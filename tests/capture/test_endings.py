"""A flush, a shutdown or a signal in the middle of a call, on every client."""

import asyncio
import gc
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import aiohttp
import boto3
import httpx
import pytest
import requests

import otel_finish_reason
from support import finalizers
from support.mock_provider import aws_frame
from support.rig import pick
from support.wire import AWS_CLIENTS, HTTP_CLIENTS, REQUEST, Script, aiobotocore_session, delta, events, scripted_server

CONVERSE = {"modelId": "m", "messages": [], "inferenceConfig": {"maxTokens": 64}}
COUNTS = aws_frame("metadata", {"usage": {"inputTokens": 5, "outputTokens": 64}})


@pytest.fixture(scope="module")
def server():
    with scripted_server() as server:
        yield server


def _httpx(url, after_two_events):
    with httpx.stream("POST", f"{url}/model/m/converse-stream", json=CONVERSE) as response:
        _pause(response.iter_bytes(), after_two_events)


def _requests(url, after_two_events):
    with requests.post(f"{url}/model/m/converse-stream", json=CONVERSE, stream=True) as response:
        _pause(response.iter_content(None), after_two_events)


def _botocore(url, after_two_events):
    _pause(boto3.client("bedrock-runtime", endpoint_url=url).converse_stream(**CONVERSE)["stream"], after_two_events)


async def _aiohttp(url, after_two_events):
    async with aiohttp.request("POST", f"{url}/model/m/converse-stream", json=CONVERSE) as response:
        await _pause_async((chunk async for chunk, _ in response.content.iter_chunks() if chunk), after_two_events)


async def _aiobotocore(url, after_two_events):
    async with aiobotocore_session().create_client("bedrock-runtime", endpoint_url=url) as client:
        await _pause_async((await client.converse_stream(**CONVERSE))["stream"], after_two_events)


def _pause(pieces, action):
    for number, _ in enumerate(pieces):
        if number == 1:
            action()


async def _pause_async(pieces, action):
    numbers = count()
    async for _ in pieces:
        if next(numbers) == 1:
            action()


@pytest.fixture(params=[_httpx, _requests, _botocore, _aiohttp, _aiobotocore])
def interrupt_stream(request, server, wire):
    """Stream two events, call `action`, and read on. Return the records as they stood just after the action."""

    def interrupt_stream(second_event, action):
        def act():
            action()
            seen.extend(wire.records)
            go_on.set()

        seen, go_on = [], threading.Event()
        text = aws_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "High"}})
        server.script = Script([text, second_event or text, lambda: go_on.wait(10), COUNTS])
        if asyncio.iscoroutine(reading := request.param(server.url, act)):
            asyncio.run(reading)
        return seen

    return interrupt_stream


def test_a_flush_writes_a_call_whose_ending_has_been_seen(wire, interrupt_stream):
    (record,) = interrupt_stream(aws_frame("messageStop", {"stopReason": "max_tokens"}), wire.provider.force_flush)
    assert pick(record, "finish_reason", "error_type") == ("length", None) and wire.records == [record]


def test_a_flush_leaves_a_call_that_has_not_ended(wire, interrupt_stream):
    assert interrupt_stream(None, wire.provider.force_flush) == []
    assert wire.record["output_tokens"] == 64


def test_a_flush_just_before_the_count_loses_no_hidden_cut(wire, interrupt_stream):
    interrupt_stream(aws_frame("messageStop", {"stopReason": "end_turn"}), wire.provider.force_flush)
    assert [record["truncated"] for record in wire.records] == [False, True]


def test_a_shutdown_writes_a_stream_in_flight(wire, interrupt_stream):
    (record,) = interrupt_stream(None, wire.provider.shutdown)
    assert record["error_type"] == "abandoned" and wire.records == [record]


@pytest.mark.parametrize("client", HTTP_CLIENTS | AWS_CLIENTS)
def test_a_shutdown_writes_a_call_that_is_waiting_for_its_whole_reply(wire, server, client):
    def shut_down():
        wire.provider.shutdown()
        seen.extend(wire.records)

    seen = []
    server.script = Script([shut_down, json.dumps({"stopReason": "end_turn"}).encode()])
    (HTTP_CLIENTS | AWS_CLIENTS)[client](f"{server.url}/model/m/converse", {"messages": []})
    assert [record["error_type"] for record in seen] == ["abandoned"] and wire.records == seen


PACKAGE = Path(otel_finish_reason.__file__).parent
OURS = tuple(str(PACKAGE / name) + os.sep for name in ("sources/replies", "providers", "contract"))
OPEN_CALL = delta(tool_calls=[{"index": 0, "function": {"name": "f", "arguments": '{"a": tr'}}])
ODD_ENDING = b'data: {"choices": [{"finish_reason": "length"}], "usage": {"completion_tokens": "64", "cost": NaN}}\n\n'
ODD_STREAM = ("/v1/chat/completions", [delta(content="\ud83d"), b"data: {\n\n", OPEN_CALL, ODD_ENDING])
AWS_STREAM = ("/model/m/invoke-with-response-stream", events("bedrock_invoke", "tool_cut")[1])


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("client", "reply", "kind"),
    [
        ("httpx", ODD_STREAM, ValueError),
        ("httpx", AWS_STREAM, ValueError),
        ("requests", ODD_STREAM, RecursionError),
        ("requests_stream", ODD_STREAM, TimeoutError),
        ("aiohttp", ODD_STREAM, ValueError),
        ("botocore", AWS_STREAM, TimeoutError),
    ],
)
def test_a_signal_handlers_exception_reaches_the_application_from_every_line(wire, server, client, reply, kind):
    class SoftTimeLimit(kind):
        pass

    def handler(_number, _frame):
        raise SoftTimeLimit

    def send(at_line):
        """Return the lines that ran before the signal, or all of them."""
        lines = set()

        def trace(frame, event, _):
            if (
                not frame.f_code.co_filename.startswith(OURS) or finalizers.in_finalizer()
            ):  # Python drops what one raises
                return None
            if event == "line":
                lines.add(line := (frame.f_code.co_filename, frame.f_lineno))
                if line == at_line:
                    sys.settrace(None)
                    reached.append(line)
                    signal.raise_signal(signal.SIGUSR1)
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            (HTTP_CLIENTS | AWS_CLIENTS)[client](server.url + reply[0], REQUEST)
        finally:
            sys.settrace(earlier)
        return lines

    server.script, reached, swallowed = Script(reply[1]), [], []
    earlier = signal.signal(signal.SIGUSR1, handler)
    # A botocore stream that is left half read is a cycle. Collected while urllib3 holds its pool's lock, it deadlocks.
    gc.disable()
    try:
        every_line = sorted(send(None))
        # Each client has its own file and the exchange to itself. The rest is shared, so httpx covers it.
        particular = ("clients", "exchange", "relay", "sized_reads")
        for line in (line for line in every_line if client == "httpx" or any(part in line[0] for part in particular)):
            with suppress(SoftTimeLimit):
                send(line)
                swallowed += reached[-1:] if reached[-1:] == [line] else []
    finally:
        signal.signal(signal.SIGUSR1, earlier)
        gc.collect()
        gc.enable()
    assert len(reached) > 50 and swallowed == []
    assert "unreadable_reply" not in {record.get("error_type") for record in wire.records}
