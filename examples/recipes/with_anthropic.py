"""Record the calls of Anthropic's SDK.

It makes spans of its own on the global provider.

Needs: pip install anthropic
"""

import anthropic
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import instrument

trace.set_tracer_provider(TracerProvider())
instrument(audit="generations.jsonl")

messages = [{"role": "user", "content": "Refactor app.py."}]
anthropic.Anthropic().messages.create(model="claude-haiku-4-5", messages=messages, max_tokens=1024)
