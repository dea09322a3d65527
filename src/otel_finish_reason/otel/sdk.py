"""Accessors of OpenTelemetry's private names, which are the same from 1.40 on.

The public way to change an ending span works only from 1.46, evicts or drops attributes at the limit, and costs more
than all the rest of our work. Code that runs for every span or call repeats a few of these reads inline.
`compatibility.py` tries them all before any is relied on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.trace import Status, StatusCode
from wrapt import wrap_function_wrapper

from ..contract.facts import as_name
from ..dialects import SpanView
from ..runtime.faults import report

SUPPRESS_INSTRUMENTATION: str = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
_ERROR = StatusCode.ERROR


class _Events:
    """A span's events, read only if a dialect asks."""

    __slots__ = ("_events",)

    def __init__(self, events: Any) -> None:
        self._events = events

    def __iter__(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        return ((event.name, event.attributes or {}) for event in self._events)


class _WritableAttributes(dict[str, Any]):
    """Takes the place of attributes that another processor has made a plain mapping."""

    @property
    def _dict(self) -> dict[str, Any]:
        return self


class _RaisesAfterEnd(SpanProcessor):
    def __init__(self, processor: SpanProcessor, error: BaseException) -> None:
        self._processor = processor
        self._error = error

    def _on_ending(self, span: Span) -> None:
        tell_of_ending(self._processor, span)

    def on_end(self, span: Any) -> None:
        self._processor.on_end(span)
        raise self._error


def service_of(resource: Any) -> str | None:
    """Return a resource's service name; the SDK's default stands for none."""
    name = as_name(resource.attributes.get("service.name")) if resource else None
    return None if name and name.startswith("unknown_service") else name


def attributes_of(span: Any) -> dict[str, Any]:
    """Return a span's attributes without a copy. Those of an open span can be written."""
    attributes: dict[str, Any] = getattr(span._attributes, "_dict", span._attributes)
    return {} if attributes is None else attributes


def writable_attributes_of(span: Any) -> dict[str, Any]:
    """The same for a span that has ended, and that another processor may have rebuilt."""
    if not hasattr(span._attributes, "_dict"):
        span._attributes = _WritableAttributes(span._attributes or {})
    return attributes_of(span)


def view_of(span: Any, attributes: Mapping[str, Any]) -> SpanView:
    """Describe a span for the dialects."""
    ids, parent, library, status = span._context or (0, 0), span._parent, span._instrumentation_scope, span._status
    view = SpanView(
        trace_id=ids[0],
        span_id=ids[1],
        parent_id=0 if parent is None else parent[1],
        name=f"{span._name}",
        scope="" if library is None else library._name or "",
        start=span._start_time or 0,
        end=span._end_time or 0,
        attributes=attributes,
    )
    if (limit := getattr(span._attributes, "max_value_len", -1)) != -1:
        view.value_limit = limit or 0
    if status._status_code is _ERROR:
        view.failed, view.status_message = True, status._description
    if getattr(span._events, "_dq", span._events):
        view.events = _Events(span._events)
    return view


def recording(span: Any) -> Span | None:
    """Return the SDK's own span for one that a tracer gave, which may wrap it. None: it is not being recorded."""
    span = getattr(span, "span", span)
    return span if isinstance(span, Span) else None


def mark_failed(span: Any, description: str) -> None:
    """Set an ending span's status to ERROR, unless it is that already."""
    if span._status._status_code is not _ERROR:
        span._status = Status(_ERROR, description)


def report_in_hook(doing: str, error: Exception, span: Any) -> bool:
    """Report a fault inside a span processor's hook. Return whether it was the application's interrupt.

    From 1.46 the SDK swallows what a hook raises, and before that raising would lose the span. So an interrupt is
    raised by `span.end()`, just after the span has gone to its exporters.
    """
    try:
        report(doing, error)
    except Exception as interrupt:
        span._span_processor = _RaisesAfterEnd(span._span_processor, interrupt)
        return True
    return False


def tell_of_ending(processor: SpanProcessor, span: Any) -> None:
    """Call the hook that comes before `on_end`, where a processor has it."""
    if hook := getattr(processor, "_on_ending", None):
        hook(span)


def unwrapped(provider: Any) -> Any:
    """Return the SDK's provider, which a vendor's may hold as `provider`."""
    return getattr(provider, "provider", provider)


def processor_of_provider(provider: Any) -> Any:
    """Return all of a provider's processors as one, or None where it is not the SDK's."""
    return getattr(unwrapped(provider), "_active_span_processor", None)


def processors_of(provider: Any) -> tuple[SpanProcessor, ...]:
    """Return a provider's span processors."""
    return tuple(getattr(processor_of_provider(provider), "_span_processors", ()))


def add_processor(provider: Any, processor: SpanProcessor) -> None:
    """Add a processor after the others. A vendor's own `add_span_processor` may remove its default exporter."""
    (processor_of_provider(provider) or provider).add_span_processor(processor)


def remove_processor(provider: Any, processor: SpanProcessor) -> None:
    """Take a span processor off a provider, for which the SDK has no method."""
    if processor in (present := processors_of(provider)):
        processor_of_provider(provider)._span_processors = tuple(each for each in present if each is not processor)


def tell_processors_early(all_as_one: Any) -> None:
    """Before a provider flushes or shuts down any processor, call `flush_records` on each that has it.

    The SDK goes through its processors in order. Spans that a later one makes at that point would miss the flush of
    an earlier one, or find it shut down.
    """

    def tell_first(is_last: bool, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        for processor in instance._span_processors:
            if hasattr(type(processor), "flush_records"):
                processor.flush_records(is_last)
        return wrapped(*args, **kwargs)

    if hasattr(all_as_one, "_span_processors") and "force_flush" not in vars(all_as_one):
        wrap_function_wrapper(all_as_one, "force_flush", partial(tell_first, False))
        wrap_function_wrapper(all_as_one, "shutdown", partial(tell_first, True))


def revert_context(attached: context.Context, outside: context.Context) -> None:
    """Undo the attaching of a context of ours, without `context.detach`, by giving it the values from outside.

    A generator that is being closed may be in a finalizer, on any thread. Detaching there could crash Python 3.10 and
    3.11, or replace the context of whatever code the finalizer has interrupted.
    """
    for key in attached.keys() - outside.keys():
        dict.pop(attached, key)
    dict.update(attached, outside)
