"""Record calls beside MLflow's tracing.

By default it keeps a provider of its own, which the variable turns off.

Needs: pip install mlflow-tracing openai
"""

import os

os.environ["MLFLOW_USE_DEFAULT_TRACER_PROVIDER"] = "false"

import mlflow
import openai

from otel_finish_reason import instrument

mlflow.openai.autolog()
instrument(audit="generations.jsonl")

openai.OpenAI().responses.create(model="gpt-5-mini", input="Refactor app.py.", max_output_tokens=1024)
