"""Calls that overlap a reply on the wire or a `generation()` block, and very many calls at once."""

import json
from contextlib import contextmanager

import httpx
import pytest
from opentelemetry import trace

from otel_finish_reason import generation
from otel_finish_reason.calls import matching
from support.rig import chat, digest, pick
from support.wire import CHAT_URL, REQUEST


def reply(reason="length", output=64, id=None, **usage):
    counts = output and {"prompt_tokens": 21, "completion_tokens": output, **usage}
    return {"id": id, "choices": [{"finish_reason": reason, "message": {"content": "hi"}}], "usage": counts}


def answering(body, status=200):
    content = json.dumps(body).encode()
    return httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(status, content=iter([content]))))


@contextmanager
def in_flight(body):
    with answering(body).stream("POST", CHAT_URL, json=REQUEST) as response:
        yield
        response.read()


def post(body, status=200):
    answering(body, status).post(CHAT_URL, json=REQUEST)


def endings(rig):
    return sorted(pick(record, "source", "finish_reason") for record in rig.records)


@pytest.mark.parametrize("ends_first", [False, True])
@pytest.mark.parametrize(
    "theirs",
    [
        chat("length", output=64, id="another"),
        chat("length", cap=256, output=None),
        chat("length", output=63),
        chat("length", output=64, **{"gen_ai.usage.input_tokens": 9000}),
        chat("length", output=64, model="gpt-5"),
        chat("content_filter", output=None),
        {"gen_ai.response.finish_reasons": ["length"]},  # nothing disagrees, and nothing agrees
    ],
)
def test_a_span_that_disagrees_with_a_reply_is_another_call(wire, theirs, ends_first):
    with wire.current():
        span = wire.start(theirs)
        with in_flight(reply(id="r1")):
            if ends_first:
                span.end()
        if not ends_first:
            span.end()
    assert [source for source, _ in endings(wire)] == ["response", "span"]
    wire.provider.force_flush()
    assert sum("generation.span_type" in span.attributes for span in wire.spans) == 2


def test_a_reply_that_is_never_read_does_not_keep_a_lookalike_cut_back(wire):
    with in_flight(reply()):
        wire.emit(chat("length", output=None))
        assert wire.records == []
        wire.provider.force_flush()
        assert endings(wire) == [("span", "length")]


@pytest.mark.parametrize(
    ("library", "theirs"),
    [
        ("litellm", chat("stop", output=70, id="made-up", **{"llm.is_streaming": True})),
        ("openlit.instrumentation.openai", chat("stop", output=9, **{"gen_ai.request.stream": True})),
        ("opentelemetry.instrumentation.anthropic", chat("length", output=67)),
        ("any", chat("stop", cap=4096, output=3, id="r1", model="alias")),
        ("any", chat("length", output=24, model="openai/gpt-4o-mini-2024-07-18")),  # without the reasoning
    ],
)
def test_a_fact_that_a_library_is_known_to_rewrite_makes_no_second_call(wire, library, theirs):
    span = wire.start(theirs, library=library)
    post(reply(id="r1", completion_tokens_details={"reasoning_tokens": 40}))
    span.end()
    assert endings(wire) == [("response", "length")]


def test_a_span_that_leaves_out_cached_input_makes_no_second_call(wire):
    usage = {"inputTokens": 21, "outputTokens": 64, "cacheReadInputTokens": 9000}
    with wire.current("chat", chat("length", output=64, model="claude")):
        converse = answering({"output": {}, "stopReason": "max_tokens", "usage": usage})
        converse.post("http://127.0.0.1/model/claude/converse", json={"messages": []})
    assert pick(wire.record, "source", "prompt_tokens") == ("response", 9021)


def test_a_span_keeps_a_cut_that_the_reply_with_its_id_did_not_show(wire):
    with wire.current("chat", chat("length", id="r1", output=None)):
        post(reply(None, None, id="r1"))
    assert endings(wire) == [("response", "unknown"), ("span", "length")]


def test_a_span_that_adds_up_the_calls_under_it_is_no_further_call(wire):
    with wire.current("chat", chat("stop", output=70)):
        post(reply("tool_calls", 30))
        post(reply("stop", 40))
    assert [pick(record, "output_tokens", "truncated") for record in wire.records] == [(30, False), (40, False)]


def test_a_lookalike_gets_its_record_once_the_replys_own_span_has_ended(wire):
    with wire.current():
        unseen = wire.start(chat("length", output=None), name="chat")
        with wire.current("chat", chat("length", output=None), "library"):
            post(reply(output=None))
            unseen.end()
    assert endings(wire) == [("response", "length"), ("span", "length")]


def test_a_span_with_an_end_time_from_before_the_request(wire):
    with wire.current():
        facts = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o-mini", "llm.finish_reason": "length"}
        span = wire.start(facts, name="OpenAI.stream_chat", library="openinference.instrumentation.llama_index")
        post(reply())
        span.end(span.start_time + 1)
    assert endings(wire) == [("response", "length")]


@pytest.mark.parametrize("reason", ["length", "stop"])
def test_what_a_user_states_after_a_failed_request_is_kept(wire, reason):
    with generation(max_tokens=64) as call:
        post({"error": {}}, status=503)
        call.report(finish_reason=reason, output_tokens=7, text="from the fallback")
    found = [pick(record, "finish_reason", "error_type", "output_tokens") for record in wire.records]
    assert found == [("unknown", "503", None), (reason, None, 7)]


def test_what_a_user_adds_to_a_reply_is_in_its_one_record(wire):
    with generation(max_tokens=64) as call:
        post(reply("stop", None))
        call.report(output_tokens=64)
    assert pick(wire.record, "violations", "text_sha256") == (["cap_without_length"], digest("hi"))
    assert [span.name for span in wire.spans] == ["generation"]


def test_a_block_beside_an_unrelated_reply_keeps_its_record(wire):
    with in_flight(reply()), generation(max_tokens=64) as call:
        call.report(finish_reason="length")
    assert len(wire.records) == 2


def test_each_reply_that_a_retry_loop_hands_over_has_one_record(wire):
    with generation(max_tokens=64) as call:
        for body in (reply(), reply(), reply("stop", 12)):
            post(body)
            call.observe(body)
    assert sorted(record["output_tokens"] for record in wire.records) == [12, 64, 64]


@pytest.mark.parametrize("current", [False, True])
def test_20000_open_calls_give_20000_records_at_a_steady_cost(make_rig, monkeypatch, current):
    wire, compared = make_rig(capture=True), []
    wire.memory.shutdown()
    can_join = matching.can_join
    monkeypatch.setattr(matching, "can_join", lambda *args, **more: compared.append(1) or can_join(*args, **more))
    http = answering(reply(output=None))
    request = http.build_request("POST", CHAT_URL, json=REQUEST)
    with wire.current():
        spans = [wire.start(chat("length", output=None)) for _ in range(20_000)]
        for span in spans:
            with trace.use_span(span if current else trace.get_current_span()):
                http.send(request)
        for span in spans:
            span.end()
    assert wire.path.read_bytes().count(b"\n") == 20_000 and len(compared) < 40 * 20_000
