"""Bytes on the wire, through httpx and httpx2."""

import gzip
import importlib
import json
import random
import tracemalloc
import zlib
from dataclasses import replace
from itertools import chain, pairwise, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_finish_reason.providers import openai_chat, transcript
from otel_finish_reason.sources.replies import framing
from support.mock_provider import Reply
from support.rig import digest, pick
from support.wire import CHAT_URL, REQUEST, STREAMS, client, delta, events, fetch

APIS = ("openai_chat", "openai_responses", "anthropic", "gemini", "gemini_interactions", "cohere", "ollama")
FINISH = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}\n\n'


@pytest.fixture(params=["httpx", "httpx2"])
def httpx(request):
    return importlib.import_module(request.param)


def facts(record):
    return {key: value for key, value in record.items() if not key.endswith(("_id", "_at"))}


def test_any_chunking_gives_the_same_record(wire, httpx):
    @settings(max_examples=150)
    @given(
        st.sampled_from(APIS),
        st.sampled_from(["stop", "tool_cut", "reasoning_length", "dropped"]),
        st.sampled_from([b"\n", b"\r\n", b"\r"]),
        st.sampled_from([None, "gzip", "deflate"]),
        st.integers(0, 40),
        st.integers(),
    )
    def check(api, scenario, newline, encoding, pieces, seed):
        wire.path.write_bytes(b"")
        url, chunks = events(api, scenario)
        fetch(httpx, chunks, url)
        body = plain = (b"" if api == "ollama" else b": keep-alive\n\n").join([b"", *chunks]).replace(b"\n", newline)
        if encoding:
            body = gzip.compress(plain) if encoding == "gzip" else zlib.compress(plain)
        cuts = random.Random(seed).choices(range(len(body)), k=pieces) if pieces else range(len(body))
        split = [body[start:end] for start, end in pairwise(sorted({0, *cuts, len(body)}))]
        assert fetch(httpx, split, url, **({"content_encoding": encoding} if encoding else {})) == plain
        by_event, by_chance = map(facts, wire.records)
        assert by_chance == by_event

    check()


@pytest.mark.parametrize("api", STREAMS)
def test_a_long_stream_read_in_runs_gives_the_record_that_each_event_alone_does(wire, api, monkeypatch):
    chance = random.Random(api)
    text = "".join(chance.choices(["tide ", "潮", "\n", "\ndata: ", '"', "\nevent: error"], k=3000))
    path, make = STREAMS[api]
    httpx = importlib.import_module("httpx")
    for scenario in ("length", "tool_cut", "reasoning_length", "dropped"):
        chunks = list(make(replace(Reply.load(scenario), text=text)))
        body = b"".join(chunks)
        cuts = sorted({0, *chance.choices(range(len(body)), k=300), len(body)})
        wire.path.write_bytes(b"")
        fetch(httpx, chunks, f"http://127.0.0.1{path}")
        fetch(httpx, [body[start:end] for start, end in pairwise(cuts)], f"http://127.0.0.1{path}")
        with monkeypatch.context() as patch:
            patch.setattr(framing, "_SHORTEST_RUN", len(body) + 1)
            fetch(httpx, chunks, f"http://127.0.0.1{path}")
        *in_runs, one_by_one = map(facts, wire.records)
        assert in_runs == [one_by_one] * 2
        assert scenario != "length" or one_by_one["text_sha256"] == digest(text)


@pytest.mark.parametrize("form", ["in pieces", "resent", "beside another call"])
def test_long_arguments_are_joined_however_they_come(wire, httpx, form):
    whole = json.dumps(list(range(200)))
    ends = range(4, len(whole) + 4, 4)
    pieces = [whole[0 if form == "resent" else end - 4 : end] for end in ends]
    indexes = (0, 1) if form == "beside another call" else (0,)
    chunks = [
        delta(content="", tool_calls=[{"index": index, "function": {"arguments": piece}}])
        for piece in pieces
        for index in indexes
    ]
    fetch(httpx, [*chunks, FINISH])
    assert wire.record["tool_args_sha256"] == digest(whole * len(indexes))


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_a_loop_is_found_in_long_reasoning_beside_empty_text(wire, httpx, key):
    words = ["Wait, ", "let ", "me ", "check ", "that ", "again. "] * 300
    fetch(httpx, [*(delta(content="", **{key: word}) for word in words), FINISH])
    assert wire.record["looping"]


@pytest.mark.parametrize("place", [0, 1])
def test_a_damaged_event_leaves_the_text_unknown(wire, httpx, place):
    chunks = [delta(content="tide"), FINISH]
    chunks.insert(place, b'data: {"choices": [{"delta": {"content": "low \n\n')
    fetch(httpx, chunks)
    assert pick(wire.record, "truncated", "text_sha256") == (True, None)


def test_brotli(wire, httpx):
    brotli = pytest.importorskip("brotli")
    fetch(httpx, [brotli.compress(FINISH)], content_encoding="br")
    assert wire.record["truncated"]


@pytest.mark.parametrize("api", APIS)
def test_nothing_is_read_ahead_and_the_record_comes_before_the_last_event(wire, httpx, api):
    url, chunks = events(api, "length")
    sent = []
    source = (sent.append(chunk) or chunk for chunk in chunks)
    with client(httpx, source).stream("POST", url, json=REQUEST | {"contents": []}) as response:
        assert sent == []
        for chunk in response.iter_raw():
            assert chunk == sent[-1]
            recorded = len(wire.records)
    assert sent == chunks and recorded == 1 and response.elapsed.total_seconds() > 0


@pytest.mark.parametrize(
    ("api", "event", "error"),
    [
        ("openai_chat", b'data: {"error": {"type": "server_error", "message": "m"}}\n\n', "server_error"),
        ("openai_responses", b'data: {"type": "error", "code": "rate_limit", "message": "m"}\n\n', "rate_limit"),
        ("anthropic", b'data: {"type": "error", "error": {"type": "overloaded_error"}}\n\n', "overloaded_error"),
        ("gemini", b'data: {"error": {"code": 503, "status": "UNAVAILABLE"}}\n\n', "UNAVAILABLE"),
        ("ollama", b'{"error": "out of memory"}\n', "error"),
    ],
)
def test_an_error_event_is_a_failed_call(wire, httpx, api, event, error):
    url, chunks = events(api, "dropped")
    fetch(httpx, [*chunks, event], url)
    assert pick(wire.record, "finish_reason", "error_type", "violations") == ("unknown", error, None)


def test_a_servers_error_code_is_stored_only_if_it_looks_like_one(wire, httpx):
    codes = ["context_length_exceeded", "ThrottlingException", "invalid-request", "Throttling.RateQuota", "50001"]
    others = ["Bad prompt: my diagnosis is", "sk-proj-4fQ9x2Lk81Zt", "ann@example.com", "4111111111111111", "ключ"]
    for code in (*codes, *others):
        fetch(httpx, [delta(content="High"), b"data: %s\n\n" % json.dumps({"error": {"code": code}}).encode()])
    assert [record["error_type"] for record in wire.records] == [*codes, *["_OTHER"] * len(others)]


@pytest.mark.parametrize(
    ("chunks", "text"),
    [
        ([b'\xef\xbb\xbfdata:{"choices":\ndata: [{"delta": {"content": "a"}}]}\n\n'], "a"),
        ([delta(content="\ud83d"), delta(content="\ude00")], "😀"),
        ([*repeat(delta(content="x"), 255), delta(content="\ud83d"), delta(content="\ude00")], "x" * 255 + "😀"),
        ([delta(reasoning_content="hm"), delta(content=[{"type": "text", "text": "b"}])], "b"),
        ([delta(content="a"), b'data: {"choices": [{"del\n\n'], None),
    ],
)
def test_the_digest_is_of_the_visible_text(wire, httpx, chunks, text):
    fetch(httpx, [*chunks, FINISH])
    assert pick(wire.record, "finish_reason", "text_sha256") == ("length", text and digest(text))


def test_a_json_array_stream(wire, httpx):
    url, chunks = events("gemini", "length")
    fetch(httpx, [json.dumps([json.loads(chunk[6:]) for chunk in chunks], indent=1).encode()], url)
    assert pick(wire.record, "finish_reason", "output_tokens") == ("length", 64)


def peak_while_reading(httpx, chunks, url, request):
    with client(httpx, chunks).stream("POST", url, json=request) as reply:
        tracemalloc.start()
        for _ in reply.iter_raw():
            pass
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


def test_a_long_stream_takes_little_memory(wire, httpx):
    piece = "word " * 100
    peak = peak_while_reading(httpx, chain(repeat(delta(content=piece), 8000), [FINISH]), CHAT_URL, REQUEST)
    assert peak < 1_000_000 and wire.record["text_sha256"] == digest(piece * 8000)


def test_past_the_limits_a_digest_is_null_and_an_event_is_given_up(wire, httpx, monkeypatch):
    monkeypatch.setattr(transcript, "KEPT_CHARACTERS", 1000)
    monkeypatch.setattr(framing, "LARGEST_EVENT", 1000)
    call = {"index": 0, "function": {"arguments": "x" * 100}}
    fetch(httpx, [*repeat(delta(tool_calls=[call]), 20), FINISH])
    assert fetch(httpx, [b"data: {", *repeat(b" " * 100, 20)]).endswith(b" " * 2000)
    long, endless = wire.records
    assert pick(long, "tool_args_sha256", "tool_call_open") == (None, True)
    assert pick(endless, "error_type", "text_sha256") == ("reply_too_large", None)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/embeddings", {"model": "m", "input": "x"}),
        ("POST", "/v1/messages/count_tokens", {"model": "m", "messages": []}),
        ("POST", "/v1/responses/input_tokens", {"model": "m", "input": "x"}),
        ("POST", "/v1beta/models/m:countTokens", {"contents": []}),
        ("GET", "/v1/chat/completions", None),
        ("POST", "/v1/threads/t/messages", {"role": "user", "content": "x"}),
        ("POST", "/surveys/7/responses", {"answers": []}),
        ("POST", "/api/chat", {"room": 1, "text": "hi"}),
    ],
)
def test_other_traffic_is_left_alone(wire, httpx, method, path, body):
    with client(httpx, [b"{}"]).stream(method, f"http://127.0.0.1{path}", json=body) as response:
        assert "otel_finish_reason" not in type(response.stream).__module__
    assert wire.records == [] and wire.spans == ()


@pytest.mark.parametrize(
    "path",
    ["/openai/deployments/d/chat/completions?api-version=1", "/v1/completions", "/proxy/v1/chat/completions/"],
)
def test_a_call_is_known_by_its_path_under_any_prefix(wire, httpx, path):
    reply = {"choices": [{"text": "a", "finish_reason": "length"}], "usage": {"completion_tokens": 5}}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
    httpx.Client(transport=transport).post(
        f"http://127.0.0.1{path}", json={"model": "m", "prompt": "", "max_tokens": 5}
    )
    assert pick(wire.record, "max_tokens", "output_tokens", "text_sha256") == (5, 5, digest("a"))


def test_a_large_body_that_is_no_reply_is_not_held(wire, httpx):
    image = chain([b'{"images": ["'], repeat(b"A" * 65536, 200))
    peak = peak_while_reading(httpx, image, "http://127.0.0.1/api/generate", {"model": "m", "prompt": ""})
    assert peak < 1_000_000 and wire.records == []


def test_an_uploaded_body_is_not_consumed(wire, httpx):
    class Echo(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(200, content=b"".join(request.stream))

    assert httpx.Client(transport=Echo()).post(CHAT_URL, content=iter([FINISH])).content == FINISH
    assert pick(wire.record, "finish_reason", "max_tokens") == ("length", None)


def test_a_transport_that_forwards_through_another_client_makes_one_call(wire, httpx):
    inner = client(httpx, [FINISH])
    outer = httpx.Client(transport=httpx.MockTransport(lambda request: inner.send(request, stream=True)))
    outer.post(CHAT_URL, json=REQUEST)
    assert wire.record["truncated"]


def test_the_applications_exception_is_its_own(wire, httpx):
    error = httpx.ConnectError("refused")

    def refuse(request):
        raise error

    with pytest.raises(httpx.ConnectError) as raised:
        httpx.Client(transport=httpx.MockTransport(refuse)).post(CHAT_URL, json=REQUEST)
    assert raised.value is error
    assert pick(wire.record, "error_type", "text_sha256", "max_tokens") == ("ConnectError", None, 64)


def test_a_fault_of_ours_is_logged_once_and_the_call_goes_on(wire, httpx, monkeypatch, take_faults, caplog):
    monkeypatch.setattr(openai_chat.OpenAIChat, "read", lambda *_: 1 / 0)
    assert [fetch(httpx, [delta(content="a"), FINISH]) for _ in range(2)] == [delta(content="a") + FINISH] * 2
    assert len(take_faults()) == len(caplog.records) == 1
    assert [record["error_type"] for record in wire.records] == ["unreadable_reply"] * 2


def test_a_reply_still_open_at_shutdown_is_recorded(wire, httpx):
    with client(httpx, [FINISH]).stream("POST", CHAT_URL, json=REQUEST):
        wire.provider.shutdown()
        assert wire.record["error_type"] == "abandoned"
    assert len(wire.records) == 1
