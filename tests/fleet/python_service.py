"""A service with the real openai SDK, OpenTelemetry's instrumentation of it, and our processor.

Arguments: `processor` or `instrument`, the Collector's gRPC address, the model's URL, then a scenario for each call.
Prints each call's trace id.
"""

import sys

from support import guard

# isort: split
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_finish_reason import FinishReasonProcessor, instrument
from support.calls import openai_chat

mode, collector, model, *scenarios = sys.argv[1:]
provider = TracerProvider(resource=Resource({"service.name": "python-agent"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(collector, insecure=True)))
if mode == "instrument":
    instrument(tracer_provider=provider, slots={"gpt-*": "coder"})
else:
    provider.add_span_processor(FinishReasonProcessor(slots={"gpt-*": "coder"}))
OpenAIInstrumentor().instrument(tracer_provider=provider)

call = openai_chat(model)
for scenario in scenarios:
    with provider.get_tracer("app").start_as_current_span("agent.run") as run:
        try:
            call(f"Refactor app.py. scenario:{scenario}", scenario, False, list)
        except Exception as error:
            print(type(error).__name__, file=sys.stderr)
        print(f"{run.get_span_context().trace_id:032x}")
provider.shutdown()
assert not guard.blocked
