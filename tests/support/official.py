"""OpenTelemetry's own instrumentation of the OpenAI SDK."""

from contextlib import contextmanager

import pytest


def instrumentor():
    reason = "the official instrumentation cannot be installed beside this SDK"
    return pytest.importorskip("opentelemetry.instrumentation.genai.openai", reason=reason).OpenAIInstrumentor()


@contextmanager
def instrumented(provider):
    instrumentor().instrument(tracer_provider=provider)
    try:
        yield
    finally:
        instrumentor().uninstrument()
