"""The spans that this package makes."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from . import sdk

OWN_SCOPE = "otel_finish_reason"
OWN_SPAN = "generation"


class _OwnSpan(Span):
    """The SDK lets only a subclass be made without a tracer."""


class Tracing(NamedTuple):
    """Where our spans go."""

    provider: trace.TracerProvider
    resource: Resource | None
    tracer: trace.Tracer | None
    """None where nothing but our own processor would see a span."""


class LateSpan(NamedTuple):
    """What it takes to make a call's span at any later time, when its record has been settled."""

    context: SpanContext
    parent: SpanContext | None
    resource: Resource
    processor: SpanProcessor
    stands_in: bool = False
    """`context` is that of a span which has gone without the record, and the new span is its child."""

    @classmethod
    def under(cls, span: Any) -> LateSpan | None:
        """Plan a child of a span that is ending. None: it is only a copy, which does not know its provider."""
        if sdk.recording(span) is None:
            return None
        processor = span._span_processor  # all of its provider's, as one
        return cls(span.get_span_context(), parent=None, resource=span.resource, processor=processor, stands_in=True)

    @classmethod
    def planned(cls, provider: Any, within: Context, ids: tuple[int, int]) -> LateSpan | None:
        """Plan a span with these ids. None: the provider would not sample it."""
        provider, processor = sdk.unwrapped(provider), sdk.processor_of_provider(provider)
        if processor is None or not provider.sampler.should_sample(within, ids[0], OWN_SPAN).decision.is_sampled():
            return None
        parent = trace.get_current_span(within).get_span_context()
        context = SpanContext(*ids, False, TraceFlags(TraceFlags.SAMPLED), parent.trace_state)
        return cls(context, parent=parent if parent.is_valid else None, resource=provider.resource, processor=processor)

    def start(self, start_time: int) -> Span:
        context, parent = self.context, self.parent
        if self.stands_in:
            context, parent = SpanContext(context.trace_id, _random_id(8), False, context.trace_flags), context
        span = _OwnSpan(
            OWN_SPAN,
            context,
            parent,
            resource=self.resource,
            span_processor=self.processor,
            instrumentation_scope=InstrumentationScope(OWN_SCOPE),
        )
        span.start(start_time, trace.set_span_in_context(NonRecordingSpan(parent), Context()) if parent else None)
        return span


def ids_of(span: trace.Span, trace_id: int, parent_id: int) -> tuple[int, int]:
    """Return a span's trace id and span id, or new ones where tracing is off and it has none of its own."""
    ids = span.get_span_context()
    if ids.span_id not in (0, parent_id):
        return ids.trace_id, ids.span_id
    return trace_id or _random_id(16), _random_id(8)


def _random_id(size: int) -> int:
    return int.from_bytes(os.urandom(size), "big")
