"""The span processor."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal
from weakref import ref

from opentelemetry.sdk.trace import SpanProcessor

from ..dialects import MARKED_NAMES, MARKERS, own_attributes
from . import scope as scopes
from . import sdk
from .compatibility import check_sdk
from .faults import report, report_in_hook
from .options import Settings
from .own_spans import OWN_SCOPE
from .publisher import OpenCalls
from .recorder import Recorder

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.sdk.trace.export import SpanExporter

    from ..contract.record import Record

_unmarked = MARKERS.isdisjoint


class FinishReasonProcessor(SpanProcessor):
    """Add the finish reason, the token budget and a verdict to every generation's span.

    Every exporter on the provider sees the attributes, whether it was added before this processor or after.

    Args:
        audit: a JSONL file that has each call's record by the time `span.end()` returns. `%Y`, `%m`, `%d` and
            `%H` in it stand for the time in UTC.
        slots: model-name patterns, with shell wildcards, and the slot that each stands for. The first match holds.
        reasons: native stop values of your own, and the reason that each means.
        require: facts whose absence is a violation: `finish_reason`, `output_tokens`, `max_tokens`.
        token_counts: False writes no count or cap anywhere.
        keep_text: True puts the first 2 KiB of each reply in its record.
        truncated_is_error: True sets a truncated generation's status to ERROR.
        fsync: True syncs the audit file after each write, against power loss.
        labels: names of attributes to copy into each record's labels, beside the default ones. They are looked for
            on the call's span, the open spans above it, and the resource.
        on_generation: a function that is given each call's `Record`. What it raises is logged and goes no further.
        meter_provider: where the metrics go; by default, the global one.
        on_violation: `"tag"` marks a violating span. `"reject"` also sends it to `quarantine` in place of
            `downstream`.
        downstream: a processor that is given the spans. Do not add it to the provider as well.
        quarantine: an exporter for rejected spans, called on the thread that ends them.

    Raises:
        OSError: the audit file cannot be opened.
        ValueError: an option is wrong.
        RuntimeError: the installed OpenTelemetry SDK lacks something that this release relies on.
    """

    def __init__(
        self,
        *,
        audit: str | os.PathLike[str] | None = None,
        slots: Mapping[str, str] | None = None,
        reasons: Mapping[str, str] | None = None,
        require: Iterable[str] | str = (),
        token_counts: bool = True,
        keep_text: bool = False,
        truncated_is_error: bool = False,
        fsync: bool = False,
        labels: Iterable[str] | str = (),
        on_generation: Callable[[Record], object] | None = None,
        meter_provider: MeterProvider | None = None,
        on_violation: Literal["tag", "reject"] = "tag",
        downstream: SpanProcessor | None = None,
        quarantine: SpanExporter | None = None,
    ) -> None:
        check_sdk()
        self.options = _repeatable(
            audit=audit,
            slots=slots,
            reasons=reasons,
            require=require,
            token_counts=token_counts,
            keep_text=keep_text,
            truncated_is_error=truncated_is_error,
            fsync=fsync,
            labels=labels,
            on_generation=on_generation,
            meter_provider=meter_provider,
            on_violation=on_violation,
            downstream=downstream,
            quarantine=quarantine,
        )
        self.recorder = Recorder(Settings(self.options), OpenCalls())
        self.use_calls(self.recorder.calls)
        self._told_of_endings = False
        scopes.processors.add(self)

    def configure(self, **changes: Any) -> None:
        """Change some of the options, keeping the calls that are open. If they are wrong, the old ones stay."""
        if unknown := changes.keys() - self.options.keys():
            raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
        options = self.options | _repeatable(**changes)
        if options != self.options:
            old, self.recorder.settings, self.options = self.recorder.settings, Settings(options), options
            self._set_routing()
            if old.file is not None:
                old.file.close()

    def use_calls(self, calls: OpenCalls) -> None:
        """Keep track of open calls here. Processors that write one file share this, so that a call is in it once."""
        self.recorder.calls = calls
        # The hooks run for every span, so what they read is one attribute away.
        self._open, self._room = calls.spans.by_id, calls.spans.room
        self._watched_spans, self._watched_traces = calls.tracker.watched_spans, calls.runs.traces
        self._set_routing()

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            self._open[span._context[1]] = ref(span)
            if len(self._open) > self._room:
                self._sweep()
            if scopes.in_use and (found := scopes.current_scope(parent_context)):
                span._finish_reason_scope = found
            if self.downstream is not None:
                self.downstream.on_start(span, parent_context=parent_context)
        except Exception as error:
            report_in_hook("a span started", error, span)

    def _on_ending(self, span: Any) -> None:
        self._told_of_endings = True
        try:
            ids, attributes = span._context, span._attributes._dict
            if (
                not _unmarked(attributes)
                or ids[1] in self._watched_spans
                or span._name in MARKED_NAMES
                or (self._watched_traces and ids[0] in self._watched_traces)
            ):
                self.recorder.span_ending(span, attributes)
            if self.downstream is None:
                self._open.pop(ids[1], None)
                return
        except Exception as error:
            if report_in_hook("reading a span", error, span):
                self._finish_interrupted(span)
        try:
            if self.downstream is not None:
                sdk.tell_of_ending(self.downstream, span)
        except Exception as error:
            report_in_hook("passing a span downstream", error, span)

    def on_end(self, span: Any) -> None:
        if self._told_of_endings and self.downstream is None:
            return
        try:
            if not self._told_of_endings:  # a vendor that wraps its processors may never call that hook
                self.recorder.span_ending(span, sdk.writable_attributes_of(span))
        except Exception as error:
            report("reading a span", error)
        try:
            if self._route is not None:
                self._route(span)
        except Exception as error:
            report("passing a span downstream", error)
        if span.context:
            self._open.pop(span.context.span_id, None)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Write every call whose ending has been seen or that waits, and flush `downstream` and `quarantine`."""
        parts = [partial(part.force_flush, timeout_millis) for part in self._parts()]
        return _run_all("flushing", [self.flush_calls, *parts])

    def flush_calls(self) -> bool:
        """The first half of `force_flush`, which sends nothing over the network."""
        replies = [reader.flush for reader in self.recorder.calls.readers()]
        return _run_all("flushing", [*replies, self.recorder.flush])

    def shutdown(self) -> None:
        """Write every call, even one in flight, and shut down `downstream` and `quarantine`."""
        replies = [reader.abandon for reader in self.recorder.calls.readers()]
        _run_all("shutting down", [*replies, self.close, *(part.shutdown for part in self._parts())])

    def close(self) -> None:
        """Write the calls that wait, and let go of the audit file. A late record opens it again."""
        scopes.processors.discard(self)
        self.recorder.flush()
        if (file := self.recorder.settings.file) is not None:
            file.close()

    def _parts(self) -> list[SpanProcessor | SpanExporter]:
        return [part for part in (self.downstream, self.options["quarantine"]) if part is not None]

    def _set_routing(self) -> None:
        downstream = self.options["downstream"]
        self._route: Callable[[Any], None] | None = downstream and downstream.on_end
        if self.options["on_violation"] == "reject":
            from .rejection import Rejector  # it brings in the SDK's exporters, which slow the start-up

            self._route = Rejector(downstream, self.options["quarantine"], self.recorder.calls.spans).route
        self.downstream: SpanProcessor | None = downstream

    def _sweep(self) -> None:
        calls = self.recorder.calls
        calls.spans.sweep()
        self._room = calls.spans.room
        calls.tracker.make_room(self._room)

    def _finish_interrupted(self, span: Any) -> None:
        """Read a library's span again after a signal broke into the first reading. At worst it counts twice."""
        try:
            attributes, note = sdk.attributes_of(span), sdk.note_on(span)
            is_ours = span.instrumentation_scope and span.instrumentation_scope.name == OWN_SCOPE
            if not is_ours and (note is None or self.recorder.calls.left_note(note)):
                attributes.pop(own_attributes.CONTRACT, None)
                attributes.pop(own_attributes.SPAN_TYPE, None)
                self.recorder.span_ending(span, attributes)
            self.recorder.keep_time()
        except Exception as error:
            report_in_hook("reading a span", error, span)


def _repeatable(**options: Any) -> dict[str, Any]:
    """Options are read again at each change, which would find an iterator empty."""
    return {name: tuple(value) if isinstance(value, Iterator) else value for name, value in options.items()}


def _run_all(doing: str, steps: Iterable[Callable[[], object]]) -> bool:
    succeeded = True
    for step in steps:
        try:
            succeeded &= step() is not False
        except Exception as error:
            report(doing, error)
            succeeded = False
    return succeeded
