"""Record calls beside Langfuse.

It shares the global provider. Its spans have a reason only for streams, so without `instrument()` every other call
is a `missing_finish_reason`.

Needs: pip install langfuse openai
"""

from langfuse import get_client
from langfuse.openai import openai

from otel_finish_reason import instrument

get_client()
instrument(audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
