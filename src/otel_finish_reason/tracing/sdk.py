"""Everything that touches the SDK's private names, which are the same from 1.40 on.

The public way to change an ending span works only from 1.46, evicts or drops attributes at the limit, and
costs more than all the rest of our work.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import ref

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach, detach, set_value
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, _Span
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode, set_span_in_context

from ..contract.facts import label
from ..dialects import MARKERS, SpanView
from . import scope as scopes
from .faults import report

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

    from ..contract.record import Record

OWN_SCOPE = "otel_finish_reason"
OWN_SPAN = "generation"

MOST_OPEN = 65536
"""Spans that have started and not ended, of which we keep weak references."""

_DEEPEST = 256
_ERROR = StatusCode.ERROR
_unmarked = MARKERS.isdisjoint


class SpanHooks(SpanProcessor):
    """The path that every span takes. Only the few that matter reach `ending`."""

    ending: Callable[[ReadableSpan, dict[str, Any]], None]
    """Handles a span that has a marker or is watched. It is given the span's own attributes, to write in."""

    def __init__(self) -> None:
        self.open: dict[int, ref[Any]] = {}
        self.downstream: SpanProcessor | None = None
        self.watched_spans: Mapping[int, object] = {}
        self.watched_traces: Mapping[int, object] = {}
        self._room = 1024
        self._told_of_endings = False

    def route(self, span: ReadableSpan, downstream: SpanProcessor) -> None:
        """Pass on a span that has ended."""
        raise NotImplementedError

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            self.open[span._context[1]] = ref(span)
            if len(self.open) > self._room:
                self._sweep()
            if scopes.in_use and (found := scopes.current_scope(parent_context)):
                span._finish_reason_scope = found
            if self.downstream is not None:
                if (parent := span._parent) and (live := self.live(parent[1])):
                    live._finish_reason_children = children_of(live) + 1
                self.downstream.on_start(span, parent_context=parent_context)
        except Exception as error:
            report("a span started", error)

    def _on_ending(self, span: Any) -> None:
        self._told_of_endings = True
        try:
            context, attributes = span._context, span._attributes._dict
            span_id = context[1]
            if (
                (attributes and not _unmarked(attributes))
                or span_id in self.watched_spans
                or (self.watched_traces and context[0] in self.watched_traces)
            ):
                self.ending(span, attributes)
            if self.downstream is None:
                self.open.pop(span_id, None)
                return
        except Exception as error:
            report("reading a span", error)
        try:
            if hook := getattr(self.downstream, "_on_ending", None):
                hook(span)
        except Exception as error:
            report("passing a span downstream", error)

    def on_end(self, span: Any) -> None:
        if self._told_of_endings and self.downstream is None:
            return
        try:
            if not self._told_of_endings:  # Logfire never calls that hook on the processors that it is given
                if not isinstance(span._attributes, BoundedAttributes):
                    span._attributes = _Attributes(span._attributes or {})
                self.ending(span, span._attributes._dict)
        except Exception as error:
            report("reading a span", error)
        try:
            if self.downstream is not None:
                self.route(span, self.downstream)
        except Exception as error:
            report("passing a span downstream", error)
        if span._context:
            self.open.pop(span._context[1], None)

    def live(self, span_id: int) -> Any:
        """Return the span with this id if it is open, else None."""
        reference = self.open.get(span_id)
        return reference and reference()

    def ancestors(self, span_id: int) -> Iterator[Any]:
        """Give this span and those above it, for as long as each is open."""
        for _ in range(_DEEPEST):
            if (reference := self.open.get(span_id)) is None or (span := reference()) is None:
                return
            yield span
            if span._parent is None:
                return
            span_id = span._parent[1]

    def line_up(self, span_id: int) -> tuple[list[int], int]:
        """Return the ids of `ancestors`, and the last one again if it is a local root, else 0."""
        ids, top = [], None
        for top in self.ancestors(span_id):
            ids.append(top._context[1])
        return ids, ids[-1] if top and is_local_root(top) else 0

    def newest(self, most: int) -> list[Span]:
        """Return the spans that started last and are still open."""
        references = list(islice(reversed(self.open.values()), most))
        return [span for reference in references if (span := reference()) is not None]

    def _sweep(self) -> None:
        """Forget spans that were dropped without ending, and then the oldest."""
        for span_id, reference in self.open.copy().items():
            if reference() is None or len(self.open) > MOST_OPEN // 2:
                self.open.pop(span_id, None)
        self._room = max(1024, 2 * len(self.open))


class _Attributes(dict[str, Any]):
    """Takes the place of attributes that another processor has made a plain mapping."""

    @property
    def _dict(self) -> dict[str, Any]:
        return self


class _Events:
    """A span's events, read only if a dialect asks."""

    __slots__ = ("_events",)

    def __init__(self, events: Any) -> None:
        self._events = events

    def __iter__(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        return ((event.name, event.attributes or {}) for event in self._events)


_service: tuple[object, str | None] = (None, None)


def service_of(resource: Any) -> str | None:
    """Return a resource's service name; the SDK's default stands for none."""
    global _service
    known, name = _service
    if known is not resource:
        name = label(resource.attributes.get("service.name")) if resource else None
        name = None if name and name.startswith("unknown_service") else name
        _service = (resource, name)
    return name


def attributes_of(span: Any) -> dict[str, Any]:
    """Return a span's attributes without a copy. Those of an open span can be written."""
    attributes: dict[str, Any] = getattr(span._attributes, "_dict", span._attributes)
    return {} if attributes is None else attributes


def view_of(span: Any, attributes: Mapping[str, Any]) -> SpanView:
    """Describe a span for the dialects."""
    context, parent, library, status = span._context or (0, 0), span._parent, span._instrumentation_scope, span._status
    resource, name = _service
    return SpanView(
        context[0],
        context[1],
        0 if parent is None else parent[1],
        f"{span._name}",
        "" if library is None else library._name or "",
        name if resource is span._resource else service_of(span._resource),
        span._start_time or 0,
        span._end_time or 0,
        status._status_code is _ERROR,
        attributes,
        _Events(span._events) if getattr(span._events, "_dq", span._events) else (),
        None if (limit := getattr(span._attributes, "max_value_len", -1)) == -1 else limit or 0,
        status._description,
    )


def recording(span: Any) -> Span | None:
    """Return the SDK's own span for one that a tracer gave, or None where it is not being recorded."""
    span = getattr(span, "span", span)  # Logfire wraps it
    return span if isinstance(span, Span) else None


def stand_in_for(span: Any) -> Callable[[], Span]:
    """Return what starts, at any later time, a child of a span that is ending."""
    context, start, resource, processor = span._context, span._start_time, span._resource, span._span_processor

    def begin() -> Span:
        own = SpanContext(context[0], int.from_bytes(os.urandom(8), "big"), False, context.trace_flags)
        library = InstrumentationScope(OWN_SCOPE)
        child = _Span(
            OWN_SPAN, own, context, resource=resource, span_processor=processor, instrumentation_scope=library
        )
        child.start(start, set_span_in_context(NonRecordingSpan(context)))
        return child

    return begin


def is_local_root(span: Any) -> bool:
    """Tell whether nothing in this process is above a span."""
    return span._parent is None or bool(span._parent.is_remote)


def scope_of(span: Any) -> scopes.Scope | None:
    """Return the scope that an open span started in."""
    return getattr(span, "_finish_reason_scope", None)


def children_of(span: Any) -> int:
    """Return how many spans have started under an open one. It is counted only where there is a `downstream`."""
    return getattr(span, "_finish_reason_children", 0)


def disown_child(span: Any) -> None:
    """Leave one child out of `children_of`."""
    span._finish_reason_children = children_of(span) - 1


def leave_note(span: Any, record: Record | None, audit: str | None) -> None:
    """Pass to exporters in this process the span's whole record, and the audit file that takes its call."""
    span._attributes.finish_reason_note = (record, audit)


def note_on(span: Any) -> tuple[Record | None, str | None] | None:
    """Return what `leave_note` left."""
    return getattr(span._attributes, "finish_reason_note", None)


def mark_failed(span: Any, description: str) -> None:
    """Set an ending span's status to ERROR, unless it is that already."""
    if span._status._status_code is not _ERROR:
        span._status = Status(_ERROR, description)


def export_quietly(exporter: SpanExporter, span: ReadableSpan) -> SpanExportResult:
    """Export a span without tracing the export."""
    token = attach(set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        return exporter.export((span,))
    finally:
        detach(token)


def processors_of(provider: Any) -> tuple[SpanProcessor, ...]:
    """Return a provider's span processors."""
    return tuple(getattr(_holder(provider), "_span_processors", ()))


def remove_processor(provider: Any, processor: SpanProcessor) -> None:
    """Take a span processor off a provider, for which the SDK has no method."""
    if (holder := _holder(provider)) is not None:
        holder._span_processors = tuple(other for other in holder._span_processors if other is not processor)


def resource_of(provider: Any) -> Any:
    """Return a provider's resource."""
    return getattr(_unwrapped(provider), "resource", None)


def _holder(provider: Any) -> Any:
    return getattr(_unwrapped(provider), "_active_span_processor", None)


def _unwrapped(provider: Any) -> Any:
    return getattr(provider, "provider", provider)  # Logfire wraps the SDK's provider
