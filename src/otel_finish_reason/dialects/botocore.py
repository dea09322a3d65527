"""OpenTelemetry's botocore instrumentation."""

from __future__ import annotations

import re

from ..contract.facts import Facts
from .dialect import Dialect
from .messages import doubt_counts
from .view import SpanView

METHOD, INVOKE = "rpc.method", "InvokeModel"
ESTIMATED_MODELS = re.compile(r"(?:cohere|mistral)\.")


def repair(span: SpanView, facts: Facts) -> None:
    """InvokeModel's counts for some vendors are characters divided by six."""
    if str(span.attributes.get(METHOD)).startswith(INVOKE) and ESTIMATED_MODELS.search(facts.model or ""):
        doubt_counts(facts)


DIALECT = Dialect(name="botocore", scopes=("opentelemetry.instrumentation.botocore.bedrock",), repair=repair)
