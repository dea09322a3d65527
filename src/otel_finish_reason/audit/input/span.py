"""A span from a file, and the spans of an OTLP batch in either encoding."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ...contract.labels import DEFAULT_KEYS, label_text
from ...dialects import EVENT_NAMES
from ...dialects.view import Attributes, SpanView

_ERROR = (2, "STATUS_CODE_ERROR")


class FileSpan(SpanView, gc=False):
    resource_labels: dict[str, str] | None = None


def labels_in(attributes: Attributes) -> dict[str, str] | None:
    """Return the default labels among a span's or a resource's attributes, as a live processor would find them."""
    return {key: text for key in DEFAULT_KEYS if key in attributes and (text := label_text(attributes[key]))} or None


def otlp_spans(
    groups: Iterable[Any],
    read_id: Callable[[Any, int], int],
    mapping: Callable[[Any], Attributes],
    pairs_of: Callable[[Any], Any],
) -> list[FileSpan]:
    """Read a batch's `resource_spans`, whose messages have the schema's field names. In JSON any may be None.

    `mapping` turns key-value pairs into attributes, and `pairs_of` gives those of a span's that are worth reading.
    """
    spans, trace, trace_id = [], None, 0
    for group in groups:
        resource = mapping(group.resource and group.resource.attributes)
        service, labels = name if type(name := resource.get("service.name")) is str else None, labels_in(resource)
        for scoped in group.scope_spans or ():
            scope = str((scoped.scope and scoped.scope.name) or "")
            for span in scoped.spans or ():
                if span.trace_id != trace:  # A trace's spans tend to lie together.
                    trace, trace_id = span.trace_id, read_id(span.trace_id, 128)
                status, parent, events = span.status, span.parent_span_id, span.events
                spans.append(
                    FileSpan(
                        trace_id,
                        read_id(span.span_id, 64),
                        read_id(parent, 64) if parent else 0,
                        span.name or "",
                        scope,
                        service,
                        span.start_time_unix_nano,
                        span.end_time_unix_nano,
                        status is not None and status.code in _ERROR,
                        mapping(pairs_of(span)),
                        _events(events, mapping) if events else (),
                        status_message=status and status.message,
                        resource_labels=labels,
                    )
                )
    return spans


def _events(events: Iterable[Any], mapping: Callable[[Any], Attributes]) -> list[tuple[str, Attributes]]:
    return [(event.name, mapping(event.attributes)) for event in events if (event.name or "").startswith(EVENT_NAMES)]
