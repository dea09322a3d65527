"""Record calls beside OpenLIT.

It sets the global provider. An empty price list keeps it from downloading one.

Needs: pip install openlit
"""

from pathlib import Path

import openai
import openlit

from otel_finish_reason import instrument

Path("prices.json").write_text("{}")
openlit.init(pricing_json="prices.json", disable_metrics=True)
instrument(audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
