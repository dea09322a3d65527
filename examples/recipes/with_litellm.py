"""Record calls beside LiteLLM's own spans.

Needs: pip install litellm
"""

import litellm
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import instrument

trace.set_tracer_provider(TracerProvider())
litellm.callbacks = ["otel"]
instrument(audit="generations.jsonl")

litellm.completion("openai/gpt-4o-mini", [{"role": "user", "content": "Refactor app.py."}], max_tokens=1024)
