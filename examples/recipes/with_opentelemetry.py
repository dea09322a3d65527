"""Keep your provider, your OTLP exporter and OpenTelemetry's own instrumentation, and add one line.

Needs: pip install openai opentelemetry-instrumentation-genai-openai
"""

import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_finish_reason import instrument

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
OpenAIInstrumentor().instrument()

instrument(audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
