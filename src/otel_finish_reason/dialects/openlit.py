"""What OpenLIT invents or damages."""

from __future__ import annotations

from ..contract.facts import Facts, content_of
from ..providers.values import fields, items, structured
from . import semconv
from .dialect import Dialect, Traits
from .messages import doubt_calls, doubt_counts
from .view import SpanView

STREAM, TOOL_CALL_ID = "gen_ai.request.stream", "gen_ai.tool.call.id"

# It starts a stream's span when the stream has been read, and estimates counts where the stream has none.
_WHOLE = Traits(starts_late=True, invents_stop=True)
_STREAM = Traits(starts_late=True, invents_stop=True, rewrites_counts=True)


def repair(span: SpanView, facts: Facts) -> None:
    stated = items(span.attributes.get(semconv.REASONS))
    # Its messages default to `stop`, so only the attribute is believed.
    facts.reasons = [None if reason in ("", "None") else reason for reason in stated]
    if span.attributes.get(STREAM) and not any(facts.reasons):
        if span.scope.endswith("openai") or "openai.api.type" in span.attributes:
            doubt_counts(facts)  # estimated, since usage comes only after a reason
        facts.output_tokens = None
    doubt_calls(facts.content)
    if (content := facts.content) and content.has_tool_call:
        # Arguments that do not parse are wrapped as {"raw": ...}.
        messages = items(structured(span.attributes.get(semconv.MESSAGES)))
        parts = [fields(part) for message in messages for part in items(fields(message).get("parts"))]
        wrapped = [each for part in parts if isinstance(each := part.get("arguments"), dict) and each.keys() == {"raw"}]
        content.unfinished = content.unfinished or content_of(None, [each["raw"] for each in wrapped]).unfinished
    elif content is None and TOOL_CALL_ID in span.attributes:
        facts.content = content_of(None, [None])
    if (facts.choices or 1) > 1:
        facts.content = None  # the first choice's alone


DIALECT = Dialect(
    name="openlit",
    scopes=("openlit.",),
    signs=(("gen_ai.sdk.version", None),),
    repair=repair,
    traits=lambda span, facts: _STREAM if span.attributes.get(STREAM) else _WHOLE,
)
