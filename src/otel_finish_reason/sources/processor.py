"""The span processor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import ref

from opentelemetry.sdk.trace import SpanProcessor

from ..dialects import MARKED_NAMES, MARKERS
from ..dialects.own_attributes import CONTRACT, SPAN_TYPE
from ..otel import sdk
from ..otel.compatibility import check_sdk
from ..otel.own_spans import OWN_SCOPE
from ..otel.sdk import report_in_hook
from ..recording import entries
from ..recording.options import Options, checked
from ..recording.recorder import OpenCalls, Recorder, recorders
from ..runtime.faults import report
from ..sinks.spans import note_on
from .spans import SpanSource

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace.export import SpanExporter
    from typing_extensions import Unpack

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

    def __init__(self, **options: Unpack[Options]) -> None:
        check_sdk()
        self.recorder = Recorder(checked(options))
        self._source = SpanSource(self.recorder)
        self._told_of_endings = False
        self._follow_recorder()
        recorders.add(self.recorder)

    def configure(self, **changes: Unpack[Options]) -> None:
        """Change some of the options, keeping the calls that are open. If they are wrong, the old ones stay."""
        if (options := checked({**self.recorder.options, **changes})) != self.recorder.options:
            self.recorder.configure(options)
            self._follow_recorder()

    def share_calls(self, calls: OpenCalls) -> None:
        """Keep track of open calls with another processor, so that a call is in the file that both write once."""
        self.recorder.calls = calls
        self.recorder.configure(self.recorder.options)
        self._follow_recorder()

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            self._open[span._context[1]] = ref(span)
            if len(self._open) > self._room:
                self._sweep()
            if entries.in_use and (found := entries.current_entry(parent_context)):
                span._finish_reason_scope = found
            if self.downstream is not None:
                self.downstream.on_start(span, parent_context=parent_context)
        except Exception as error:
            report_in_hook("a span started", error, span)

    def _on_ending(self, span: Any) -> None:
        try:
            if not self._told_of_endings:
                self._told_of_endings = True
                sdk.tell_processors_early(span._span_processor)
            ids, attributes = span._context, span._attributes._dict
            if CONTRACT in attributes:  # our own span of a reply or of a block has all that we would add
                matters = getattr(note_on(span), "judge", None) is not self.recorder.calls
            else:
                matters = not _unmarked(attributes) or ids[1] in self._watched_spans or span._name in MARKED_NAMES
            if matters or ids[0] in self._watched_traces:
                self._source.read(span, attributes)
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
                self._source.read(span, sdk.writable_attributes_of(span))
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
        return _run_all("flushing", [self.before_flush, *parts])

    def before_flush(self) -> bool:
        """The first half of `force_flush`, which sends nothing over the network."""
        return _run_all("flushing", [self.recorder.flush, self._source.flush])

    def shutdown(self) -> None:
        """Write every call, even one in flight, and shut down `downstream` and `quarantine`."""
        _run_all("shutting down", [self.before_shutdown, self.close, *(part.shutdown for part in self._parts())])

    def before_shutdown(self) -> bool:
        return _run_all("shutting down", [self.recorder.abandon_replies, self.before_flush])

    def close(self) -> None:
        """Write the calls that wait, and let go of the audit file. A late record opens it again."""
        recorders.discard(self.recorder)
        self.before_flush()
        if (file := self.recorder.file) is not None:
            file.close()

    def _parts(self) -> list[SpanProcessor | SpanExporter]:
        return [part for part in (self.downstream, self.recorder.options.get("quarantine")) if part is not None]

    def _follow_recorder(self) -> None:
        """Copy what the hooks read, since they run for every span."""
        calls, options = self.recorder.calls, self.recorder.options
        self._open, self._room = calls.spans.by_id, calls.spans.room
        self._watched_spans, self._watched_traces = calls.tracker.watched_spans, calls.runs.traces
        downstream, quarantine = options.get("downstream"), options.get("quarantine")
        self._route: Callable[[Any], None] | None = None if downstream is None else downstream.on_end
        if options.get("on_violation") == "reject" and downstream is not None and quarantine is not None:
            from ..sinks.rejection import Rejector  # it brings in the SDK's exporters, which slow the start-up

            self._route = Rejector(downstream, quarantine, calls.spans).route
        self.downstream = downstream

    def _sweep(self) -> None:
        calls = self.recorder.calls
        calls.spans.sweep()
        self._room = calls.spans.room
        calls.tracker.make_room(self._room)

    def _finish_interrupted(self, span: Any) -> None:
        """Read a library's span again after a signal broke into the first reading. At worst it counts twice."""
        try:
            attributes, note = sdk.attributes_of(span), note_on(span)
            is_ours = span.instrumentation_scope and span.instrumentation_scope.name == OWN_SCOPE
            if not is_ours and (note is None or note.judge is self.recorder.calls):
                attributes.pop(CONTRACT, None)
                attributes.pop(SPAN_TYPE, None)
                self._source.read(span, attributes)
            self.recorder.keep_time()
        except Exception as error:
            report_in_hook("reading a span", error, span)


def _run_all(doing: str, steps: Iterable[Callable[[], object]]) -> bool:
    succeeded = True
    for step in steps:
        try:
            succeeded &= step() is not False
        except Exception as error:
            report(doing, error)
            succeeded = False
    return succeeded
