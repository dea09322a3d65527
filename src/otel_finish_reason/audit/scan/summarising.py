"""Cut raw spans down to what joining needs, put them aside by trace, and take them back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from ...calls.offline import SpanSummary, summarise
from ...contract.facts import Content, Facts
from ...contract.looping import is_looping
from ...contract.policy import Policy
from ...contract.record import Record
from ...dialects import Traits
from ..input.batch import Rest
from ..input.span import labels_in
from .spill import MOST_MARKS, Spill, unpacked

_MOST_ANCESTORS = 64
_USUAL_ENDINGS = ("stop", "tool_calls", "end_turn", "tool_use", "STOP")


def _unchecked(base: type[msgspec.Struct], **types: Any) -> Any:
    """Return a subclass that decodes whatever its fields held, and gives a type only to these."""
    fields = [(name, types.get(name, Any), None) for name in base.__struct_fields__]
    return msgspec.defstruct(f"_Unchecked{base.__name__}", fields, bases=(base,), module=__name__)


# They are named here so that they pickle.
_UncheckedContent = _unchecked(Content)
_UncheckedFacts = _unchecked(Facts, content=_UncheckedContent | None)
_UncheckedSpanSummary = _unchecked(
    SpanSummary, facts=_UncheckedFacts | None, traits=Traits | None, record=Record | None
)


def spill_spans(rest: Rest, first_number: int, policy: Policy, spill: Spill, counts: Counter[str]) -> None:
    """Marks on the spill say which kinds of call there are: by service, source and being a root."""
    number, has_model = first_number, False
    for place, spans in rest.spans:
        for span in spans:
            try:
                summary, labels = summarise(span, number, place), labels_in(span.attributes)
            except RecursionError:
                rest.damage.append((place, "an attribute is nested too deeply"))
                break
            except ValueError as error:
                rest.damage.append((place, f"not a valid span ({error})"))
                break
            if (facts := summary.facts) is not None:
                if len(spill.marks) <= MOST_MARKS:
                    spill.marks.add((summary.service, span.scope or span.name, not span.parent_id))
                has_model = has_model or facts.model is not None
                if span.resource_labels:
                    labels = span.resource_labels | labels if labels else span.resource_labels
                if facts.content is not None:
                    _drop_text(facts, facts.content, keep_head=policy.keep_text)
            if labels:
                summary.labels = labels
            spill.add(summary.trace_id, summary)
            number += 1
    counts["spans"] += number - first_number
    counts["model_names"] += has_model


def restored(pieces: Iterable[bytes]) -> list[SpanSummary]:
    return unpacked(pieces, _UncheckedSpanSummary)


def add_labels(spans: list[SpanSummary], *, whole_traces: bool) -> None:
    """Give each call the labels of its span and, in whole traces, of those above it. The nearest span wins."""
    labelled = whole_traces and any(span.labels for span in spans if span.facts is None)
    by_id = {(span.trace_id, span.span_id): span for span in spans} if labelled else {}
    for call in spans:
        if call.facts is None or call.facts.labels is not None:
            continue
        labels, parent_id, steps = call.labels, call.parent_id, 0
        # Another service's spans are left out, as a live processor never sees them.
        while parent_id and (parent := by_id.get((call.trace_id, parent_id))) and parent.service == call.service:
            if parent.labels:
                labels = parent.labels | labels if labels else parent.labels
            parent_id, steps = parent.parent_id if steps < _MOST_ANCESTORS else 0, steps + 1
        call.facts.labels = labels


def _drop_text(facts: Facts, content: Content, *, keep_head: bool) -> None:
    """No reply's text goes to disk. Its end matters only as a loop, and only if the call may have been cut."""
    most = (facts.output_tokens or 0) + (facts.reasoning_tokens or 0)
    is_usual = len(facts.reasons) == 1 and facts.reasons[0] in _USUAL_ENDINGS and most < (facts.max_tokens or most + 1)
    content.ends_in_loop = not is_usual and bool(content.tail and is_looping(content.tail))
    content.head, content.tail = content.head if keep_head else None, None
