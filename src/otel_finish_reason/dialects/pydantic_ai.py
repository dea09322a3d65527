"""pydantic-ai."""

from __future__ import annotations

from ..contract.facts import Facts
from .dialect import Dialect
from .messages import doubt_stop
from .view import SpanView


def repair(span: SpanView, facts: Facts) -> None:
    """A chat stream that just closes is recorded as `stop`. Only its lack of usage gives it away."""
    if facts.output_tokens is None:
        doubt_stop(facts)


DIALECT = Dialect(
    name="pydantic_ai", scopes=("pydantic-ai",), signs=(("model_request_parameters", None),), repair=repair
)
