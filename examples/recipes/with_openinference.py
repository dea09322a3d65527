"""Record calls beside OpenInference's instrumentation of LangChain.

Its instrumentors for provider SDKs, LlamaIndex and the OpenAI Agents SDK are set up the same way.

Needs: pip install langchain-openai openinference-instrumentation-langchain
"""

from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider

from otel_finish_reason import instrument

provider = TracerProvider()
LangChainInstrumentor().instrument(tracer_provider=provider)
instrument(tracer_provider=provider, audit="generations.jsonl")

ChatOpenAI(model="gpt-4o-mini", max_tokens=1024).invoke("Refactor app.py.")
