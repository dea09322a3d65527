"""Record calls beside pydantic-ai's own spans.

Needs: pip install "pydantic-ai-slim[openai]"
"""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent

from otel_finish_reason import instrument

trace.set_tracer_provider(TracerProvider())
Agent.instrument_all()
instrument(audit="generations.jsonl")

Agent("openai:gpt-4o-mini", model_settings={"max_tokens": 1024}).run_sync("Refactor app.py.")
