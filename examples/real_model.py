"""The main job against a real model, on CPU and with no key.

    pip install "transformers[serving]" torch requests pillow openai opentelemetry-instrumentation-genai-openai
    transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1
    python examples/real_model.py
    finish-reason check generations.jsonl

The server's Responses endpoint says `completed` for a reply cut at the cap. That call is a `cap without length`
violation, so its span goes to quarantine.json in place of the back end. Set OTEL_EXPORTER_OTLP_ENDPOINT to ship
the other spans over OTLP/HTTP; without it they go to spans.json.
"""

import argparse
import os
from pathlib import Path

import openai
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from otel_finish_reason import instrument, scope

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG = "Write a Python function that parses a CSV file, and explain every line."


def ask(client: openai.OpenAI) -> None:
    def chat(prompt: str, **options: object) -> object:
        return client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}], **options)

    with scope(slot="short-answer"):
        chat("What is the capital of France?", max_tokens=200)
    with scope(slot="coder"):
        chat(LONG, max_tokens=16)
        list(chat(LONG, max_tokens=16, stream=True))
    with scope(slot="coder-responses"):
        client.responses.create(model=MODEL, input=LONG, max_output_tokens=16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8000/v1", help="the model server")
    url = parser.parse_args().url
    with Path("spans.json").open("a") as spans, Path("quarantine.json").open("a") as quarantine:
        ships = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        provider = TracerProvider()
        instrument(
            tracer_provider=provider,
            audit="generations.jsonl",
            on_violation="reject",
            downstream=BatchSpanProcessor(OTLPSpanExporter() if ships else ConsoleSpanExporter(out=spans)),
            quarantine=ConsoleSpanExporter(out=quarantine),
        )
        OpenAIInstrumentor().instrument(tracer_provider=provider)
        with scope(run_id="real-model"), provider.get_tracer("example").start_as_current_span("agent.run"):
            ask(openai.OpenAI(base_url=url, api_key="unused"))
        provider.shutdown()
    print("Now run: finish-reason check generations.jsonl")


if __name__ == "__main__":
    main()
