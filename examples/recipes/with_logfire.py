"""Record calls beside Logfire.

Call `instrument()` after `configure()`. To read spans alone, pass a `FinishReasonProcessor` in
`additional_span_processors` instead; do not do both. With Logfire's tail sampling, choose `instrument()`: a processor
in that list is not given the traces that are sampled out, and may get the others too late to know their `scope()`.

Needs: pip install logfire openai
"""

import logfire
import openai

from otel_finish_reason import instrument

logfire.configure()
logfire.instrument_openai()
instrument(audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
