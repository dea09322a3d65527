"""Put a call's verdict on its spans, as the attributes that `dialects/own_attributes.py` reads back."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import msgspec

from ..calls.call import IN_FLIGHT, Call, Observation
from ..contract.derive import Verdict
from ..contract.facts import Content
from ..dialects import own_attributes as names
from ..dialects.semconv import CAP, REASONS
from ..otel import sdk
from ..runtime.worker import Run, worker


class Note(msgspec.Struct):
    """Left on a span that we have judged, for exporters and processors in this process."""

    seen: Observation | None
    """What the record is made from, where this span gave it."""
    audit: str | None
    """The file that takes its call."""
    judge: object
    """The `OpenCalls` that has its call."""


class SpanMarker:
    def __init__(self, *, judge: object, audit: str | None, truncated_is_error: bool) -> None:
        self._judge = judge
        self._audit = audit
        self._truncated_is_error = truncated_is_error

    def mark(self, span: Any, call: Call, *, gives_record: bool, content_on_span: Content | None = None) -> None:
        """Put on one of a call's spans what its record has."""
        main, attributes = call.main, span._attributes._dict
        facts, verdict, policy = main.facts, main.verdict, main.policy
        slot, labels = facts.slot or policy.slot_of(facts.model), (facts.labels or {}).items()
        attributes |= _repeating(verdict, slot, main.service, facts.source, *labels)
        attributes[names.RUN_ID] = facts.run_id or main.trace_id.to_bytes(16, "big").hex()
        if policy.token_counts:
            if facts.max_tokens is not None:
                attributes["generation.max_tokens"] = facts.max_tokens
                attributes.setdefault(CAP, facts.max_tokens)
            if facts.output_tokens is not None:
                attributes["generation.output_tokens"] = facts.output_tokens
            if facts.prompt_tokens is not None:
                attributes["generation.prompt_tokens"] = facts.prompt_tokens
            if facts.reasoning_tokens is not None:
                attributes["generation.reasoning_tokens"] = facts.reasoning_tokens
        if REASONS not in attributes and verdict.finish_reason != "unknown":
            attributes[REASONS] = (verdict.finish_reason,)
        # A short reply can be guessed from its digest, so one goes only on a span that has that content.
        if content_on_span is not None and (content := facts.content) is not None:
            if content.text_sha256 is not None and content.text_sha256 == content_on_span.text_sha256:
                attributes["generation.text_sha256"] = content.text_sha256
            if content.tool_args_sha256 is not None and content.tool_args_sha256 == content_on_span.tool_args_sha256:
                attributes["generation.tool_args_sha256"] = content.tool_args_sha256
        if gives_record:
            attributes[names.SPAN_TYPE] = "generation"
            if call.others and main.kind != "reply":
                attributes[names.JOINED] = tuple(f"{seen.span_id:016x}" for seen in call.others if seen.kind != "reply")
        if self._truncated_is_error and verdict.truncated and not verdict.expected:
            sdk.mark_failed(span, "the reply was truncated")
        sdk.leave_note(span, Note(main if gives_record else None, self._audit, self._judge))

    def mark_unsettled(self, span: Any, call: Call, seen: Observation) -> None:
        """Mark a span that ends before its call has a verdict."""
        facts, attributes = seen.facts, span._attributes._dict
        attributes[names.CONTRACT] = names.DEFERRED if call.state is IN_FLIGHT else names.PENDING
        attributes[names.SLOT] = facts.slot or seen.policy.slot_of(facts.model)
        if facts.run_id is not None:
            attributes[names.RUN_ID] = facts.run_id
        attributes.update((names.LABEL_PREFIX + key, value) for key, value in (facts.labels or {}).items())
        sdk.leave_note(span, Note(None, self._audit, self._judge))

    def take(self, call: Call, _run: Run) -> None:
        """Have a span made for a record that was settled with none in hand, so that the back end sees it."""
        if call.main.late_span is not None:
            worker.put_off(partial(self._make_late_span, call))

    def _make_late_span(self, call: Call) -> None:
        seen = call.main
        planned, seen.late_span = seen.late_span, None
        span = planned.start(seen.start)
        self.mark(span, call, gives_record=True)
        if planned.stands_in:
            attributes = sdk.attributes_of(span)
            attributes[names.SPAN_ID] = f"{seen.span_id:016x}"
            attributes[names.JOINED] = (*attributes.get(names.JOINED, ()), attributes[names.SPAN_ID])
        span.end(seen.end)


@lru_cache(maxsize=512)
def _repeating(
    verdict: Verdict, slot: str, service: str | None, source: str, *labels: tuple[str, str]
) -> dict[str, Any]:
    """Return the attributes that many calls share."""
    values = msgspec.structs.asdict(verdict) | {"model_slot": slot, "service": service, "source": source, "format": 1}
    attributes = {key: value for name, key in names.KEYS.items() if (value := values.get(name)) not in (None, ())}
    attributes[names.CONTRACT] = names.VIOLATED if verdict.violations else names.OK
    attributes.update((names.LABEL_PREFIX + key, value) for key, value in labels)
    return attributes
