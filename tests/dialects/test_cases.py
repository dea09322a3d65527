import json
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from support import printed
from support.rig import chat, digest, pick

FIELD_CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data" / "field-cases.jsonl").open()]


@pytest.mark.parametrize("case", FIELD_CASES, ids=lambda case: case["name"])
def test_cases_from_bug_reports(rig, case):
    rig.emit(case["attributes"])
    if case["expect"] is None:
        assert rig.records == []
    else:
        assert {key: ({"violations": []} | rig.record)[key] for key in case["expect"]} == case["expect"]


def usage(**counts):
    return {f"gen_ai.usage.{name.replace('__', '.')}": value for name, value in counts.items()}


ANTHROPIC = {"gen_ai.provider.name": "anthropic"}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        *((chat(cap=cap), {"max_tokens": None}) for cap in (0, -2, float("inf"), float("nan"), "inf", True, 2**70)),
        (chat(cap="64", output=64.0), {"max_tokens": 64, "truncated": True}),
        (chat(output=10, **usage(reasoning_tokens=8)), {"output_tokens": 10}),
        (chat(output=10, **usage(reasoning_tokens=8, total_tokens=39)), {"output_tokens": 18}),
        (chat(output=10, **usage(reasoning_tokens=8, total_tokens=31)), {"output_tokens": 10}),
        (chat(**usage(cache_read__input_tokens=900)), {"prompt_tokens": 921}),
        (chat(**usage(cache_read__input_tokens=20)), {"prompt_tokens": 21}),
        (chat(output=None, **usage(completion_tokens=0, prompt_tokens=5)), {"output_tokens": 0}),
        *((chat(None, output=n, **ANTHROPIC), {"output_tokens": None, "prompt_tokens": 21}) for n in (1, 7, 26)),
        (chat(None, output=64, **ANTHROPIC), {"output_tokens": 64, "truncated": True}),
        (chat("end_turn", output=200, **ANTHROPIC), {"truncated": False, "cap_reached": False}),
        (chat("end_turn", output=64, **ANTHROPIC), {"violations": ["cap_without_length"]}),
        (chat(2, **{"gen_ai.provider.name": "gcp.gemini"}), {"finish_reason": "length"}),
        (chat(**{"gen_ai.response.finish_reasons": "['stop', 'length']"}), {"finish_reason": "length", "choices": 2}),
        (chat(**{"gen_ai.request.choice.count": 2}), {"finish_reason": "unknown", "violations": None}),
        (chat(None, **{"error.type": "Rate limit for bob"}), {"error_type": "_OTHER", "violations": None}),
        (chat("length", **{"error.type": "ValueError"}), {"finish_reason": "length", "error_type": None}),
        (chat(None, **{"error.type": "openai.ContentFilterFinishReasonError"}), {"finish_reason": "content_filter"}),
        (chat("length"), {"tool_call_open": None, "text_sha256": None}),
        (chat("tool_calls", output=64), {"tool_call_open": True}),
        (chat("tool_calls", arguments=""), {"tool_call_open": False, "text_sha256": digest("")}),
        (chat("tool_calls", arguments='{"a":1}'), {"tool_args_sha256": digest('{"a":1}')}),
        (chat("tool_calls", arguments={"a": 1}), {"tool_args_sha256": None}),
        (
            chat("length", **{"gen_ai.completion.0.role": "thinking", "gen_ai.completion.0.content": "hm"}),
            {"text_sha256": digest("")},
        ),
        (chat(None, arguments="{}"), {"tool_call_open": None}),
        (chat("length", text="[REDACTED]"), {"text_sha256": None, "tool_call_open": None}),
        ({"gen_ai.response.finish_reasons": ["length"]}, {"truncated": True}),
        ({"langfuse.observation.type": "generation", "gen_ai.response.finish_reason": "length"}, {"truncated": True}),
        (chat(**{"generation.span_type": "generation", "generation.finish_reason": "length"}), {"truncated": True}),
    ],
)
def test_each_kind_of_fault(rig, attributes, expected):
    rig.emit(attributes)
    assert {key: rig.record.get(key) for key in expected} == expected


@pytest.mark.parametrize("provider", ["openai", "cerebras", "my_gateway"])
def test_litellms_raw_span_under_any_providers_name(rig, provider):
    values = {"model": "m", "max_tokens": "64", "choices": "[{'finish_reason': 'length', 'message': {'content': 'a'}}]"}
    rig.emit({f"llm.{provider}.{key}": value for key, value in values.items()}, name="raw_gen_ai_request")
    assert pick(rig.record, "truncated", "max_tokens", "text_sha256") == (True, 64, digest("a"))


def test_choice_events(rig):
    span = rig.start(chat(None))
    span.add_event("gen_ai.choice", {"finish_reason": "length", "message": '{"content": "cut of"}'})
    span.end()
    assert pick(rig.record, "finish_reason", "text_sha256") == ("length", digest("cut of"))


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "llm.request.type": "chat",
            "gen_ai.completion.0.finish_reason": "tool_calls",
            "gen_ai.completion.0.content": "x" * 100,
            "gen_ai.completion.0.tool_calls.0.name": "save",
            "gen_ai.completion.0.tool_calls.0.arguments": json.dumps({"a": "y" * 100}),
        },
        {
            "openinference.span.kind": "LLM",
            "llm.finish_reason": "tool_calls",
            "llm.output_messages.0.message.content": "x" * 100,
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": json.dumps({"a": "y" * 100}),
        },
    ],
)
def test_text_clipped_by_the_sdk_has_no_digest_and_opens_no_call(make_rig, attributes):
    rig = make_rig(provider=TracerProvider(span_limits=SpanLimits(max_span_attribute_length=50)))
    rig.emit(attributes)
    assert pick(rig.record, "text_sha256", "tool_args_sha256", "tool_call_open") == (None, None, False)


@pytest.mark.parametrize(
    ("reason", "output", "expected"),
    [
        ("stopstop", 66, ("stop", False, 2, None)),
        ("stopstop", 100, ("stop", False, 2, None)),
        ("stoplength", 76, ("length", True, 2, None)),
        ("stop", 64, ("stop", True, None, None)),  # a gateway ignored `n`
    ],
)
def test_choices_that_langchain_joined_keep_a_cap_each(rig, reason, output, expected):
    result = {"generations": [[{"text": "One.Two.", "generation_info": {"finish_reason": reason}}]]}
    rig.emit(
        {
            "openinference.span.kind": "LLM",
            "llm.invocation_parameters": json.dumps({"n": 2, "max_tokens": 64}),
            "llm.token_count.prompt": 21,
            "llm.token_count.completion": output,
            "output.value": json.dumps(result),
        }
    )
    assert tuple(map(rig.record.get, ("finish_reason", "truncated", "choices", "cap_reached"))) == expected


@pytest.mark.parametrize(
    ("scope", "expected"),
    [("litellm", 30), ("opentelemetry.instrumentation.langchain", 30), ("pydantic-ai", None)],
)
def test_a_count_without_a_reason_is_kept_from_libraries_that_report_only_final_counts(rig, scope, expected):
    rig.provider.get_tracer(scope).start_span("chat", attributes=chat(None, output=30, **ANTHROPIC)).end()
    assert pick(rig.record, "finish_reason", "output_tokens") == ("unknown", expected)


@pytest.mark.parametrize(("attributes", "reason"), printed.CASES)
def test_a_reason_that_is_only_in_a_repr(rig, attributes, reason):
    rig.emit(attributes)
    violations = ["missing_finish_reason"] if reason == "unknown" else None
    assert pick(rig.record, "finish_reason", "violations") == (reason, violations)


def test_a_cut_haystack_reply_may_have_lost_its_tool_call(rig):
    tracer = rig.provider.get_tracer("openinference.instrumentation.haystack")
    tracer.start_span("OpenAIChatGenerator.run", attributes=printed.haystack("length")).end()
    assert pick(rig.record, "truncated", "tool_call_open") == (True, None)
