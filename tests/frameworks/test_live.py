"""Frameworks, live against the mock. Each runs in a process of its own, since they set global state."""

import json
from importlib.util import find_spec
from textwrap import dedent

import pytest

from support.programs import command, run
from support.rig import pick, read_records

# A set-up defines `ask(prompt, stream)`, and may replace `provider`.
BEFORE = """
import asyncio, json, sys, time
from contextlib import nullcontext
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from otel_finish_reason import FinishReasonProcessor, instrument, scope

url, mode = sys.argv[1:]
memory = InMemorySpanExporter()

def use_global_provider():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    trace.set_tracer_provider(provider)
    return provider

def user(prompt):
    return [{"role": "user", "content": prompt}]

def ask_openai(client, prompt, stream):
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    create = client.chat.completions.create
    reply = create(model="gpt-4o-mini", messages=user(prompt), max_tokens=64, stream=stream, **usage)
    if stream:
        list(reply)
"""
AFTER = """
if mode != "spans":
    instrument(audit="audit.jsonl")
elif provider:
    provider.add_span_processor(FinishReasonProcessor(audit="audit.jsonl"))
for scenario in ("stop", "length"):
    for stream in (False, True):
        enclosing = nullcontext() if mode == "unenclosed" else trace.get_tracer("app").start_as_current_span("run")
        with scope(slot=scenario), enclosing:
            ask(f"scenario:{scenario}", stream)
time.sleep(0.5)
trace.get_tracer_provider().force_flush()
print(json.dumps([dict(span.attributes) for span in memory.get_finished_spans()], default=str))
"""
SET_UPS = {
    "langchain_openai": """
        from langchain_openai import ChatOpenAI
        from openinference.instrumentation.langchain import LangChainInstrumentor

        provider = use_global_provider()
        LangChainInstrumentor().instrument()
        model = ChatOpenAI(model="gpt-4o-mini", base_url=f"{url}/v1", max_tokens=64, stream_usage=True)
        loop = asyncio.new_event_loop()

        def ask(prompt, stream):
            list(model.stream(prompt)) if stream else loop.run_until_complete(model.ainvoke(prompt))
    """,
    "langchain_anthropic": """
        from langchain_anthropic import ChatAnthropic
        from openinference.instrumentation.langchain import LangChainInstrumentor

        provider = use_global_provider()
        LangChainInstrumentor().instrument()
        model = ChatAnthropic(model="claude-haiku-4-5", base_url=url, max_tokens=64)

        def ask(prompt, stream):
            list(model.stream(prompt)) if stream else model.invoke(prompt)
    """,
    "litellm": """
        import litellm

        provider = use_global_provider()
        litellm.callbacks = ["otel"]

        def ask(prompt, stream):
            usage = {"stream_options": {"include_usage": True}} if stream else {}
            reply = litellm.completion(
                "openai/gpt-4o-mini", user(prompt), api_base=f"{url}/v1", max_tokens=64, stream=stream, **usage
            )
            if stream:
                list(reply)
            time.sleep(0.5)  # it makes its spans on another thread
    """,
    "pydantic_ai": """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = use_global_provider()
        Agent.instrument_all()

        async def run_agent(prompt, stream):
            model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(base_url=f"{url}/v1"))
            agent = Agent(model, model_settings={"max_tokens": 64})
            if not stream:
                return await agent.run(prompt)
            async with agent.run_stream(prompt) as result:
                await result.get_output()

        def ask(prompt, stream):
            asyncio.run(run_agent(prompt, stream))
    """,
    "logfire": """
        import logfire, openai

        provider, ours = None, [FinishReasonProcessor(audit="audit.jsonl")] if mode == "spans" else []
        logfire.configure(
            send_to_logfire=False, console=False, additional_span_processors=[*ours, SimpleSpanProcessor(memory)]
        )
        client = openai.OpenAI(base_url=f"{url}/v1")
        logfire.instrument_openai(client)

        def ask(prompt, stream):
            ask_openai(client, prompt, stream)
    """,
    "langfuse": """
        from langfuse import Langfuse
        from langfuse.openai import openai

        Langfuse(public_key="pk", secret_key="sk", base_url=url, span_exporter=memory)
        provider = trace.get_tracer_provider()
        client = openai.OpenAI(base_url=f"{url}/v1")

        def ask(prompt, stream):
            ask_openai(client, prompt, stream)
    """,
}


def play(name, set_up, mode, folder, url):
    if find_spec(name) is None:
        pytest.skip(f"{name} is not installed: it is in the `frameworks` extra")
    done = run(command(BEFORE + dedent(set_up) + AFTER, url, mode), cwd=folder)
    assert "The application is not affected" not in done.stderr
    return read_records(folder / "audit.jsonl"), json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("mode", ["spans", "replies", "unenclosed"])
@pytest.mark.parametrize("name", SET_UPS)
def test_one_record_for_each_call_and_the_frameworks_span_shows_the_cut(tmp_path, mock_url, name, mode):
    records, spans = play(name, SET_UPS[name], mode, tmp_path, mock_url)
    assert [pick(record, "truncated", "max_tokens", "output_tokens") for record in records] == [
        *[(False, 64, 12)] * 2,
        *[(True, 64, 64)] * 2,
    ]
    if mode != "spans":
        assert [pick(record, "finish_reason", "model_slot", "violations") for record in records] == [
            (scenario, scenario, None) for scenario in ("stop", "stop", "length", "length")
        ]
    theirs = [span for span in spans if mode == "spans" or "generation.span_type" not in span]
    assert sum(span.get("generation.truncated") is True for span in theirs) >= 2


def test_litellm_overwriting_the_callers_span_loses_no_call(tmp_path, mock_url):
    set_up = dedent(SET_UPS["litellm"]) + dedent("""
        ask_once = ask

        def ask(prompt, stream):
            ask_once(prompt, stream)
            ask_once("scenario:content_filter", stream)
    """)
    records, _ = play("litellm", set_up, "spans", tmp_path, mock_url)
    reasons = [record["finish_reason"] for record in records]
    assert reasons[::2] == ["stop", "stop", "length", "length"] and reasons[1::2] == ["content_filter"] * 4
