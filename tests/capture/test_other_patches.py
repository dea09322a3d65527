"""Beside the patches that tests and libraries put on the same clients. Real agents are in `tests/vendors`."""

import asyncio
import json
from unittest import mock

import aiohttp
import httpx
import pytest
import requests
import vcr
import wrapt

from otel_finish_reason import TruncatedReply, instrument, scope, uninstrument
from support.wire import HTTP_CLIENTS, REQUEST

CHAT = "/v1/chat/completions"
CUT_REQUEST = REQUEST | {"messages": ["scenario:length"]}
CUT = json.dumps({"choices": [{"message": {"content": "High"}, "finish_reason": "length"}]}).encode()


def by_aiohttp(url, request):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=request) as response:
            return await response.json()

    return asyncio.run(post())


SENDERS = {name: HTTP_CLIENTS[name] for name in ("httpx", "requests", "requests_stream")} | {"aiohttp": by_aiohttp}


@pytest.mark.parametrize("client", SENDERS)
@pytest.mark.parametrize("ours_first", [True, False])
def test_vcrpy_records_and_replays_under_the_guard(make_rig, mock_url, tmp_path, client, ours_first):
    def ask():
        with pytest.raises(TruncatedReply), scope(on_cut="raise") as block:
            SENDERS[client](mock_url + CHAT, CUT_REQUEST)
            pytest.fail("the reply was handed over")
        assert len(block.records) == 1

    for plays in (0, 1):
        wire = make_rig(capture=True) if ours_first else None
        with vcr.use_cassette(tmp_path / "cassette.yaml") as cassette:
            wire = wire or make_rig(capture=True)
            ask()
        assert (len(cassette), cassette.play_count) == (1, plays)
        ask()
        uninstrument()


@pytest.mark.parametrize("autospec", [None, True])
def test_a_mocked_adapter_is_called_as_without_us_and_its_reply_is_read(wire, mock_url, autospec):
    reply = requests.Response()
    reply.status_code, reply._content = 200, CUT
    with mock.patch.object(requests.adapters.HTTPAdapter, "send", autospec=autospec, return_value=reply) as send:
        instrument(tracer_provider=wire.provider)
        assert requests.post(mock_url + CHAT, json=REQUEST) is reply
    assert len(send.call_args.args) == (2 if autospec else 1)
    requests.post(mock_url + CHAT, json=CUT_REQUEST)
    assert [record["truncated"] for record in wire.records] == [True, True]


@pytest.mark.parametrize(
    ("owner", "name", "client"),
    [(httpx.Client, "_send_handling_auth", "httpx"), (requests.Session, "send", "requests")],
)
def test_calling_instrument_again_repairs_a_hook_that_was_lost(make_rig, mock_url, owner, name, client):
    adapter = requests.adapters.HTTPAdapter
    with mock.patch.object(owner, name, vars(owner)[name]), mock.patch.object(adapter, "send", vars(adapter)["send"]):
        wire = make_rig(capture=True)
    SENDERS[client](mock_url + CHAT, CUT_REQUEST)
    assert wire.records == []
    for _ in range(2):
        instrument(tracer_provider=wire.provider)
    SENDERS[client](mock_url + CHAT, CUT_REQUEST)
    assert wire.record["truncated"]


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_wrapt_patch_keeps_its_instance_and_can_be_taken_off_alone(make_rig, mock_url, ours_first):
    def trace(wrapped, instance, args, kwargs):
        traced.append((type(instance), args[0].method))
        return wrapped(*args, **kwargs)

    traced, wire = [], make_rig(capture=True) if ours_first else None
    wrapt.wrap_function_wrapper(requests.Session, "send", trace)
    try:
        wire = wire or make_rig(capture=True)
        requests.post(mock_url + CHAT, json=CUT_REQUEST)
    finally:
        requests.Session.send = vars(requests.Session)["send"].__wrapped__
    requests.post(mock_url + CHAT, json=CUT_REQUEST)
    assert traced == [(requests.Session, "POST")] and len(wire.records) == 2
