"""Vendors' own set-up, before and after `instrument()`: their spans still arrive, now with the verdict."""

from textwrap import dedent

import pytest

from support import otlp
from support.environments import python_with
from support.programs import command, run
from support.rig import pick, read_records

# The packages, and a set-up that sends OTLP over HTTP to `back_end`.
VENDORS = {
    "phoenix": (
        ["arize-phoenix-otel"],
        """
        from phoenix.otel import register
        register(endpoint=f"{back_end}/v1/traces", protocol="http/protobuf", verbose=False)
        """,
    ),
    "traceloop": (
        ["traceloop-sdk", "requests"],
        """
        from traceloop.sdk import Traceloop
        os.environ["TRACELOOP_METRICS_ENABLED"] = "false"
        Traceloop.init(app_name="shop", api_endpoint=back_end, telemetry_enabled=False)
        """,
    ),
    "logfire": (
        ["logfire"],
        """
        import logfire
        os.environ["OTEL_TRACES_EXPORTER"] = "otlp"
        os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{back_end}/v1/traces"
        logfire.configure(send_to_logfire=False, console=False)
        """,
    ),
    "langfuse": (
        ["langfuse"],
        """
        from langfuse import Langfuse
        Langfuse(public_key="pk", secret_key="sk", base_url=back_end)
        """,
    ),
    "openlit": (
        ["openlit"],
        """
        import openlit
        with open("prices.json", "w") as prices:
            prices.write("{}")
        openlit.init(otlp_endpoint=back_end, disable_metrics=True, pricing_json="prices.json")
        """,
    ),
    "distro": (
        ["opentelemetry-distro"],
        """
        from opentelemetry.instrumentation.auto_instrumentation import initialize
        os.environ.update(OTEL_TRACES_EXPORTER="otlp", OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf")
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = back_end
        initialize(swallow_exceptions=False)
        """,
    ),
}
START = """
import os, sys
from opentelemetry import trace
from otel_finish_reason import instrument
from otel_finish_reason.otel.sdk import processors_of

back_end, model_url = sys.argv[1:]
"""
OURS = """
theirs = processors_of(trace.get_tracer_provider())
instrument(audit="audit.jsonl")
assert processors_of(trace.get_tracer_provider())[: len(theirs)] == theirs
"""
CALLS = """
cut = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["length"]}
trace.get_tracer("library").start_span("first span", attributes=cut).end()

import httpx
httpx.post(f"{model_url}/v1/chat/completions", json={"model": "m", "messages": ["scenario:length"], "max_tokens": 64})
trace.get_tracer_provider().force_flush()
"""


@pytest.fixture(scope="module", params=VENDORS)
def vendor(request, tmp_path_factory):
    packages, set_up = VENDORS[request.param]
    return python_with([*packages, "httpx"], tmp_path_factory.mktemp(request.param)), dedent(set_up)


@pytest.mark.parametrize("ours_first", [False, True])
def test_spans_still_arrive(vendor, ours_first, tmp_path, mock_url):
    python, set_up = vendor
    program = START + (OURS + set_up if ours_first else set_up + OURS) + CALLS
    with otlp.http_receiver() as (back_end, received):
        done = run([python, *command(program, back_end, mock_url)[1:]], cwd=tmp_path)
    assert "The application is not affected" not in done.stderr, done.stderr
    assert [span["generation.truncated"] for span in received if span["name"] == "first span"] == [True]
    records = read_records(tmp_path / "audit.jsonl")
    assert [pick(record, "truncated", "source") for record in records] == [(True, "span"), (True, "response")]


LLAMA_INDEX = """
import asyncio, sys
from contextlib import nullcontext
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAI, OpenAIResponses
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from otel_finish_reason import instrument

trace.set_tracer_provider(TracerProvider())
LlamaIndexInstrumentor().instrument()
instrument(audit="audit.jsonl")
address = {"model": "gpt-4o-mini", "api_base": sys.argv[1] + "/v1"}
messages = [ChatMessage(content="scenario:length")]

async def read_async(model):
    return [piece async for piece in await model.astream_chat(messages)]

for enclosing in (nullcontext, lambda: trace.get_tracer("app").start_as_current_span("run")):
    for make in (lambda: OpenAI(max_tokens=64, **address), lambda: OpenAIResponses(max_output_tokens=64, **address)):
        with enclosing():
            make().chat(messages)
            list(make().stream_chat(messages))
            list(make().stream_complete("scenario:length"))
            asyncio.run(read_async(make()))
trace.get_tracer_provider().force_flush()
"""


def test_llamaindex_streams_give_one_record_each(tmp_path, mock_url):
    python = python_with(["llama-index-llms-openai", "openinference-instrumentation-llama-index"], tmp_path / "venv")
    run([python, *command(LLAMA_INDEX, mock_url)[1:]], cwd=tmp_path)
    records = read_records(tmp_path / "audit.jsonl")
    assert [pick(record, "source", "truncated") for record in records] == [("response", True)] * 16
