"""Keep violating spans from a downstream processor, without breaking the trace that it receives."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ..dialects import own_attributes
from ..otel import sdk
from ..otel.open_spans import OpenSpans, is_local_root
from ..runtime.faults import report

_MOST_PLACEHOLDERS = 4096


class Rejector:
    """A rejected span that has children downstream leaves an empty placeholder there, with its ids, name and times."""

    def __init__(self, downstream: SpanProcessor, quarantine: SpanExporter, open_spans: OpenSpans) -> None:
        self._downstream = downstream
        self._quarantine = quarantine
        self._open = open_spans
        self._unsent: OrderedDict[int, ReadableSpan] = OrderedDict()
        """Placeholders that no child has needed yet. A child can end, or even start, after its parent."""

    def route(self, span: ReadableSpan) -> None:
        """Send a span that has ended to the quarantine or downstream."""
        has_children = getattr(self._open.get(span.context.span_id), "_finish_reason_has_children", False)
        # A trace's root is worth more downstream than a placeholder would be.
        if (has_children and is_local_root(span)) or not self._quarantined(span):
            self._pass_on(span)
        elif has_children:
            self._pass_on(_placeholder_for(span))
        else:
            self._unsent[span.context.span_id] = _placeholder_for(span)
            if len(self._unsent) > _MOST_PLACEHOLDERS:
                self._unsent.popitem(last=False)

    def _pass_on(self, span: ReadableSpan) -> None:
        if span.parent is not None:
            if (placeholder := self._unsent.pop(span.parent.span_id, None)) is not None:
                self._pass_on(placeholder)
            elif (parent := self._open.get(span.parent.span_id)) is not None:
                parent._finish_reason_has_children = True
        self._downstream.on_end(span)

    def _quarantined(self, span: ReadableSpan) -> bool:
        """Send a violating span to the quarantine, without tracing the export. Return whether it was taken."""
        if (
            sdk.attributes_of(span).get(own_attributes.CONTRACT) != own_attributes.VIOLATED
            or not span.context.trace_flags.sampled
        ):
            return False
        token = context.attach(context.set_value(sdk.SUPPRESS_INSTRUMENTATION, True))
        try:
            return self._quarantine.export((span,)) is SpanExportResult.SUCCESS
        except Exception as error:
            report("sending a span to the quarantine", error)
            return False
        finally:
            context.detach(token)


def _placeholder_for(span: Any) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {own_attributes.REJECTED: True},
        kind=span.kind,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
