"""Cut raw spans down to what joining needs, put them aside by trace, and take them back."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from ...calls.offline import SpanSummary, summarise
from ...contract.facts import Content, Facts
from ...contract.looping import is_looping
from ...contract.policy import Policy
from ...contract.record import Record
from ...dialects import ORDINARY, Traits
from ..input.batch import Rest
from ..input.span import labels_in
from .spill import BUCKETS, Spill, unpacked

_PRIME = 1_000_003  # Not every source makes each bit of an id random.
_MOST_ANCESTORS = 64
_USUAL_ENDINGS = ("stop", "tool_calls", "end_turn", "tool_use", "STOP")


def _positional(base: type[msgspec.Struct], **types: Any) -> Any:
    """Return a subclass that decodes from its values in order, unchecked but for these. It needs no Python to build."""
    fields = [(name, types.get(name, Any), None) for name in base.__struct_fields__]
    name = f"_Packed{base.__name__}"
    return msgspec.defstruct(name, fields, bases=(base,), module=__name__, array_like=True, gc=False)


# They are named here so that they pickle.
_PackedContent = _positional(Content)
_PackedFacts = _positional(Facts, content=_PackedContent | None)
_PackedSpanSummary = _positional(SpanSummary, facts=_PackedFacts | None, traits=Traits | None)


def bucket_of(trace_id: int) -> int:
    return trace_id % _PRIME % BUCKETS


def spill_spans(rest: Rest, first_number: int, policy: Policy, spill: Spill, counts: Counter[str]) -> None:
    """Marks on the spill say which kinds of call there are: by service, source, being a root and being pending."""
    number, marks, has_model = first_number, set(), False
    for place, spans in rest.spans:
        for span in spans:
            try:
                # From here on it is only to be packed, and its values change type for that.
                summary: Any = summarise(span)
                labels = labels_in(span.attributes) if span.attributes else None
            except RecursionError:
                rest.damage.append((place, "an attribute is nested too deeply"))
                break
            except ValueError as error:
                rest.damage.append((place, f"not a valid span ({error})"))
                break
            if (facts := summary.facts) is not None:
                marks.add((summary.service, summary.scope or summary.name, not summary.parent_id, summary.pending))
                has_model = has_model or facts.model is not None
                if span.resource_labels:
                    labels = span.resource_labels | labels if labels else span.resource_labels
                summary.facts = _values(facts, keep_text=policy.keep_text)
            elif summary.record is not None:
                summary.record = astuple(summary.record)
            else:
                summary.service = span.service
            if summary.traits is ORDINARY:
                summary.traits = None
            trace_id = summary.trace_id
            summary.trace_id = trace_id.to_bytes(16, "big")
            summary.number, summary.place, summary.labels = number, place, labels
            spill.add(bucket_of(trace_id), summary)
            number += 1
    spill.mark(marks)
    counts["spans"] += number - first_number
    counts["model_names"] += has_model


def restored(frames: bytes, *, whole_traces: bool, has_one_source: bool) -> list[SpanSummary]:
    """Return the spans that joining needs. In whole traces, each call gains the labels of the spans above it."""
    spans: list[Any] = unpacked(frames, _PackedSpanSummary)
    calls = [span for span in spans if span.facts is not None or span.record is not None]
    labelled = whole_traces and any(span.labels for span in spans if span.facts is None)
    by_id = {(span.trace_id, span.span_id): span for span in spans} if labelled else {}
    for span in calls:
        if span.record is not None:
            record = Record(*span.record)
            span.record = replace(record, violations=tuple(record.violations), recovers=tuple(record.recovers))
        elif span.facts.labels is None:
            span.facts.labels = _with_ancestors(span, by_id) if labelled else span.labels
    # Other spans matter only between a call's span and one above it, or between two libraries' spans.
    if whole_traces and has_one_source and {span.parent_id for span in spans}.isdisjoint([c.span_id for c in calls]):
        spans = calls
    for span in spans:
        span.trace_id, span.traits = int.from_bytes(span.trace_id, "big"), span.traits or ORDINARY
    return spans


def _values(facts: Any, *, keep_text: bool) -> tuple[object, ...]:
    if (content := facts.content) is not None:
        # No reply's text goes to disk. Its end matters only as a loop, and only if the call may have been cut.
        content.head = content.head if keep_text else None
        content.ends_in_loop = bool(content.tail) and _may_be_cut(facts) and is_looping(content.tail)
        content.tail = None
        facts.content = astuple(content)
    return astuple(facts)


def _may_be_cut(facts: Facts) -> bool:
    """Only spares the search for a loop. The verdict is given later."""
    most = (facts.output_tokens or 0) + (facts.reasoning_tokens or 0)
    return len(facts.reasons) != 1 or facts.reasons[0] not in _USUAL_ENDINGS or most >= (facts.max_tokens or most + 1)


def _with_ancestors(call: SpanSummary, by_id: dict[tuple[int, int], SpanSummary]) -> dict[str, str] | None:
    """The nearest span wins. Another service's spans are left out, as a live processor never sees them."""
    labels, parent_id, steps = call.labels, call.parent_id, 0
    while parent_id and (parent := by_id.get((call.trace_id, parent_id))) and parent.service == call.service:
        if parent.labels:
            labels = parent.labels | labels if labels else parent.labels
        parent_id, steps = parent.parent_id if steps < _MOST_ANCESTORS else 0, steps + 1
    return labels
