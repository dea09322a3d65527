import asyncio
import json
from types import SimpleNamespace

import anthropic
import httpx
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from otel_finish_reason import JsonlSpanExporter, generation
from support import calls, mock_provider
from support.corpus import measures
from support.rig import chat, digest, pick, read_records
from support.wire import REQUEST, events, fetch

CUT = mock_provider.chat_body(REQUEST, [mock_provider.Reply.load("length")])
CHUNKS = list(mock_provider.chat_events(REQUEST, [mock_provider.Reply.load("length")]))


@pytest.mark.parametrize("api", sorted(calls.APIS.keys() - {"openai_chat_parse"}))
def test_every_sdks_replies_and_streams(rig, mock_url, api):
    create, missed = getattr(calls, api)(mock_url), []
    for scenario, stream, truth in calls.cases(api):
        if scenario in ("embeddings", "abandoned", "http_error"):
            continue
        with generation(max_tokens=64, tracer_provider=rig.provider) as call:
            reply = create(f"scenario:{scenario}", scenario, stream, lambda events: list(call.watch(events)))
            if not stream:
                assert call.observe(reply) is reply
        case, record = {"case": scenario, "truth": truth}, rig.records[-1]
        missed += [(scenario, stream, measure) for measure, held in measures(case, [record], live=True) if not held]
    assert missed == []


def test_a_dict_with_a_slot_and_a_run(rig):
    with rig.current(), generation(slot="coder", run_id="run_19", max_tokens=64, tracer_provider=rig.provider) as call:
        call.observe(CUT)
    assert pick(rig.record, "model_slot", "parent_run_id", "source") == ("coder", "run_19", "response")
    attributes = rig.span("generation").attributes
    assert attributes["generation.truncated"] is True and "generation.text_sha256" not in attributes
    assert rig.span("agent.run").attributes["generation.run.truncated"] == 1


def test_an_async_stream_passes_through_unchanged(rig):
    async def stream():
        for chunk in CHUNKS:
            yield chunk

    async def main():
        with generation(tracer_provider=rig.provider) as call:
            return [chunk async for chunk in call.watch(stream())]

    assert all(got is sent for got, sent in zip(asyncio.run(main()), CHUNKS, strict=True))
    assert pick(rig.record, "finish_reason", "output_tokens") == ("length", 64)


def test_a_stream_that_can_be_read_either_way(rig):
    class Both(list):
        async def __aiter__(self):
            for chunk in self:
                yield chunk

    async def read(stream):
        return [chunk async for chunk in stream]

    for consume in (list, lambda stream: asyncio.run(read(stream))):
        with generation(tracer_provider=rig.provider) as call:
            assert consume(call.watch(Both(CHUNKS))) == CHUNKS
    assert [record["output_tokens"] for record in rig.records] == [64, 64]


def test_a_streams_final_message_is_not_a_second_call(rig, mock_url):
    messages = anthropic.Anthropic(base_url=mock_url).messages
    with (
        generation(tracer_provider=rig.provider) as call,
        messages.stream(model="m", messages=[], max_tokens=64) as stream,
    ):
        list(call.watch(stream))
        final = call.observe(stream.get_final_message())
    assert rig.record["text_sha256"] == digest(final.content[0].text)


def test_an_exception_is_a_failed_call_and_goes_on(rig):
    with pytest.raises(KeyError), generation(tracer_provider=rig.provider):
        raise KeyError("SECRET")
    assert pick(rig.record, "finish_reason", "error_type", "violations") == ("unknown", "KeyError", None)
    assert "SECRET" not in rig.span("generation").to_json()


def test_an_exception_after_the_reply_leaves_its_ending(rig):
    with pytest.raises(ValueError), generation(tracer_provider=rig.provider) as call:
        call.observe(CUT)
        raise ValueError
    assert pick(rig.record, "finish_reason", "error_type") == ("length", None)


def test_the_reply_inside_openais_parse_error(rig, mock_url):
    with pytest.raises(openai.LengthFinishReasonError), generation(tracer_provider=rig.provider):
        calls.openai_chat_parse(mock_url)("scenario:tool_cut", "tool_cut", False, None)
    assert pick(rig.record, "finish_reason", "output_tokens", "tool_call_open") == ("length", 64, True)


def test_an_abandoned_stream_has_failed_and_a_dropped_one_violates(rig):
    with generation(tracer_provider=rig.provider) as call:
        next(call.watch(CHUNKS))
    with generation(tracer_provider=rig.provider) as call:
        list(call.watch(CHUNKS[:2]))
    outcomes = [pick(record, "error_type", "violations") for record in rig.records]
    assert outcomes == [("abandoned", None), (None, ["missing_finish_reason"])]


def test_a_client_that_we_have_never_heard_of(rig):
    with generation(max_tokens=8, tracer_provider=rig.provider) as call:
        call.observe(SimpleNamespace(words="who knows"))
        call.report(finish_reason="eos", text="who knows")
        call.report(output_tokens=8)
    assert pick(rig.record, "violations", "text_sha256") == (["cap_without_length"], digest("who knows"))


def test_two_replies_in_one_block_are_two_calls(rig):
    with generation(slot="coder", max_tokens=64, tracer_provider=rig.provider) as call:
        call.observe(CUT)
        call.observe(mock_provider.chat_body(REQUEST, [mock_provider.Reply.load("stop")]))
    outcomes = [pick(record, "finish_reason", "model_slot", "max_tokens") for record in rig.records]
    assert outcomes == [("length", "coder", 64), ("stop", "coder", 64)]


def test_the_reply_wins_over_a_span_inside_the_block(rig):
    with generation(tracer_provider=rig.provider) as call:
        rig.emit(chat("stop", output=None))
        call.observe(CUT)
    assert pick(rig.record, "finish_reason", "max_tokens") == ("length", 64)


def test_with_nothing_observed_the_span_inside_gives_the_facts(rig):
    with generation(slot="coder", tracer_provider=rig.provider):
        rig.emit(chat("length"))
    assert pick(rig.record, "finish_reason", "model_slot", "source") == ("length", "coder", "span")


def test_beside_the_capture_there_is_one_record(wire):
    with generation(slot="coder") as call:
        fetch(httpx, events("openai_chat", "length")[1])
        call.report(finish_reason="length")
    assert pick(wire.record, "model_slot", "output_tokens") == ("coder", 64)


def test_sampled_out(make_rig):
    rig = make_rig(provider=TracerProvider(sampler=ALWAYS_OFF))
    with generation(tracer_provider=rig.provider) as call:
        call.observe(CUT)
    assert rig.record["truncated"]


def test_with_only_an_exporter_or_no_sdk_at_all(tmp_path):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(JsonlSpanExporter(tmp_path / "out.jsonl")))
    for chosen in (provider, None):
        with generation(slot="coder", tracer_provider=chosen) as call:
            call.observe(CUT)
    (record,) = read_records(tmp_path / "out.jsonl")
    assert pick(record, "model_slot", "truncated") == ("coder", True) and record["text_sha256"]


@pytest.mark.parametrize("is_wrapped", [True, False])
@pytest.mark.parametrize(
    ("event", "reason"),
    [({"generation": "High", "stop_reason": "stop"}, "stop"), ({"words_of_a_new_model": "High"}, "unknown")],
)
def test_bedrocks_own_counts_show_a_cut_in_an_invoke_model_stream(rig, event, reason, is_wrapped):
    last = event | {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 21, "outputTokenCount": 64}}
    stream = [{"chunk": {"bytes": json.dumps(last).encode()}} if is_wrapped else last]
    with generation(max_tokens=64, tracer_provider=rig.provider) as call:
        assert list(call.watch(stream)) == stream
    assert pick(rig.record, "finish_reason", "prompt_tokens", "truncated", "dropped") == (reason, 21, True, None)
