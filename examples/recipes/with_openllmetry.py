"""Record calls beside OpenLLMetry's instrumentation.

Needs: pip install openai opentelemetry-instrumentation-openai
"""

import openai
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import instrument

provider = TracerProvider()
OpenAIInstrumentor().instrument(tracer_provider=provider)
instrument(tracer_provider=provider, audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
