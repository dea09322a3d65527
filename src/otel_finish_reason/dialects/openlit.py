"""What OpenLIT invents or damages."""

from __future__ import annotations

from ..contract.facts import Facts, content_of
from ..providers.values import fields, items, structured
from .messages import doubt_calls, doubt_counts
from .view import SpanView


def repair(span: SpanView, facts: Facts) -> None:
    facts.habit = "starts_late"
    stated = items(span.attributes.get("gen_ai.response.finish_reasons"))
    # Its messages default to `stop`, so only the attribute is believed.
    facts.reasons = [None if reason in ("", "None") else reason for reason in stated]
    if span.attributes.get("gen_ai.request.stream") and not any(facts.reasons):
        if span.scope.endswith("openai") or "openai.api.type" in span.attributes:
            doubt_counts(facts)  # estimated, since usage comes only after a reason
        facts.output_tokens = None
    doubt_calls(facts.content)
    if (content := facts.content) and content.has_tool_call:
        # Arguments that do not parse are wrapped as {"raw": ...}.
        messages = items(structured(span.attributes.get("gen_ai.output.messages")))
        parts = [fields(part) for message in messages for part in items(fields(message).get("parts"))]
        wrapped = [each for part in parts if isinstance(each := part.get("arguments"), dict) and each.keys() == {"raw"}]
        content.unfinished = content.unfinished or content_of(None, [each["raw"] for each in wrapped]).unfinished
    elif content is None and "gen_ai.tool.call.id" in span.attributes:
        facts.content = content_of(None, [None])
    if (facts.choices or 1) > 1:
        facts.content = None  # the first choice's alone
