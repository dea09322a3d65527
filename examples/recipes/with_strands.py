"""Record calls beside Strands' own spans.

Needs: pip install "strands-agents[openai]"
"""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from strands import Agent
from strands.models.openai import OpenAIModel

from otel_finish_reason import instrument

trace.set_tracer_provider(TracerProvider())
instrument(audit="generations.jsonl")

Agent(model=OpenAIModel(model_id="gpt-4o-mini", params={"max_tokens": 1024}))("Refactor app.py.")
