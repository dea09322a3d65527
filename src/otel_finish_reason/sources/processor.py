"""The span processor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import ref

from opentelemetry.sdk.trace import SpanProcessor

from ..contract.facts import Facts
from ..dialects import MARKED_NAMES, MARKERS, SpanView, Traits, is_tool, read_span
from ..dialects.own_attributes import CONTRACT, SPAN_TYPE
from ..otel import sdk
from ..otel.compatibility import check_sdk
from ..otel.open_spans import is_local_root
from ..otel.own_spans import OWN_SCOPE
from ..recording import entries
from ..recording.options import Options, checked
from ..recording.recorder import Recorder, call_back, recorders
from ..runtime.faults import report
from ..sinks.spans import note_on
from .ended_spans import EndedSpans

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
        self._judged_elsewhere: EndedSpans | None = None
        self._told_of_endings = False
        recorders.add(self.recorder)

    def on_start(self, span: Any, parent_context: Context | None = None) -> None:
        try:
            spans = self.recorder.calls.spans
            spans.by_id[span._context[1]] = ref(span)
            if len(spans.by_id) > spans.room:
                spans.sweep()
                self.recorder.calls.tracker.make_room(spans.room)
            if entries.in_use and (found := entries.current_entry(parent_context)):
                span._finish_reason_scope = found
            if (downstream := self.recorder.downstream) is not None:
                downstream.on_start(span, parent_context=parent_context)
        except Exception as error:
            sdk.report_in_hook("a span started", error, span)

    def _on_ending(self, span: Any) -> None:
        calls, downstream = self.recorder.calls, self.recorder.downstream
        try:
            if not self._told_of_endings:
                self._told_of_endings = True
                sdk.tell_processors_early(span._span_processor)
            ids, attributes = span._context, span._attributes._dict
            matters = not _unmarked(attributes) or ids[1] in calls.tracker.watched_spans or span._name in MARKED_NAMES
            if matters and CONTRACT in attributes:  # our own span of a reply or of a block has all that we would add
                matters = getattr(note_on(span), "judge", None) is not calls
            if matters or ids[0] in calls.runs.traces:
                self._read(span, attributes)
            if downstream is None:
                calls.spans.by_id.pop(ids[1], None)
        except Exception as error:
            if sdk.report_in_hook("reading a span", error, span):
                self._finish_interrupted(span)
        try:
            if downstream is not None:
                sdk.tell_of_ending(downstream, span)
        except Exception as error:
            sdk.report_in_hook("passing a span downstream", error, span)

    def on_end(self, span: Any) -> None:
        if self._told_of_endings and self.recorder.downstream is None:
            return
        try:
            if not self._told_of_endings:  # a vendor that wraps its processors may never call that hook
                self._read(span, sdk.writable_attributes_of(span))
        except Exception as error:
            report("reading a span", error)
        try:
            if (route := self.recorder.route) is not None:
                route(span)
        except Exception as error:
            report("passing a span downstream", error)
        if span.context:
            self.recorder.calls.spans.by_id.pop(span.context.span_id, None)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Write every call whose ending has been seen or that waits, and flush `downstream` and `quarantine`."""
        parts = [partial(part.force_flush, timeout_millis) for part in self._parts()]
        return _run_all("flushing", [self.flush_records, *parts])

    def flush_records(self, is_last: bool = False) -> bool:
        """The first half of `force_flush` or, if it is the last, of `shutdown`. It sends nothing over the network."""
        others = [] if self._judged_elsewhere is None else [self._judged_elsewhere.flush]
        return _run_all("flushing", [partial(self.recorder.flush, is_last), *others])

    def shutdown(self) -> None:
        """Write every call, even one in flight, and shut down `downstream` and `quarantine`."""
        _run_all("shutting down", [partial(self.close, is_last=True), *(part.shutdown for part in self._parts())])

    def close(self, is_last: bool = False) -> None:
        """Write the calls that wait, and let go of the audit file. A late record opens it again."""
        recorders.discard(self.recorder)
        self.flush_records(is_last)
        if (file := self.recorder.file) is not None:
            file.close()

    def _parts(self) -> list[SpanProcessor | SpanExporter]:
        parts = (self.recorder.downstream, self.recorder.options.get("quarantine"))
        return [part for part in parts if part is not None]

    def _read(self, span: Any, attributes: dict[str, Any]) -> None:
        """Give the recorder what an ending span says. `attributes` are the span's, to write in."""
        calls, view = self.recorder.calls, sdk.view_of(span, attributes)
        if CONTRACT in attributes:
            self._read_judged(span, view)
        elif (found := read_span(view)) is not None:
            facts, traits = found
            if traits.facts_on_parent and (parent := calls.spans.get(view.parent_id)) is not None:
                facts, traits = _facts_on_parent(parent, facts) or found
            scope = self._scope_of(view) if entries.in_use else None
            self.recorder.observe("span", view, facts, traits, span._resource, scope, span)
        else:
            self._read_other(view, attributes)
        # A vendor may hand a local parent to a stream's span as if it were remote.
        if view.trace_id in calls.runs.traces and view.parent_id not in calls.spans.by_id and is_local_root(span):
            calls.runs.close(view, attributes)

    def _read_other(self, view: SpanView, attributes: dict[str, Any]) -> None:
        calls = self.recorder.calls
        watched = view.span_id in calls.tracker.watched_spans
        tool = (watched or view.failed) and is_tool(view.name, attributes)
        if watched:
            tool_start = view.start if tool else None
            self.recorder.deliver(calls.tracker.other_span_ended(view.span_id, view.parent_id, tool_start))
        if tool and view.failed:
            calls.runs.blame(view, attributes)

    def _read_judged(self, span: Any, view: SpanView) -> None:
        """Take the record from a span that another processor has judged, as an exporter would."""
        recorder = self.recorder
        note = note_on(recorder.calls.spans.get(view.span_id) or span)
        if note is not None and note.judge is recorder.calls:
            return
        writes = recorder.file is not None and not (note and note.audit == recorder.path)
        if (callback := recorder.options.get("on_generation")) is not None or writes:
            ended = self._judged_elsewhere = self._judged_elsewhere or EndedSpans(recorder.policy)
            ended.policy, ended.file = recorder.policy, recorder.file if writes else None
            ended.write(records := ended.add(span, view.attributes, note.seen if note else None))
            if callback is not None:
                for record in records:
                    call_back(callback, record)

    def _scope_of(self, view: SpanView) -> entries.Entry | None:
        # A library may start its span on a thread that has the parent and not the context.
        spans = self.recorder.calls.spans
        for span in (spans.get(view.span_id), *spans.upwards_from(view.parent_id)):
            if (found := getattr(span, "_finish_reason_scope", None)) is not None:
                return found  # type: ignore[no-any-return]
        return None

    def _finish_interrupted(self, span: Any) -> None:
        """Read a library's span again after a signal broke into the first reading. At worst it counts twice."""
        try:
            attributes, note = sdk.attributes_of(span), note_on(span)
            is_ours = span.instrumentation_scope and span.instrumentation_scope.name == OWN_SCOPE
            if not is_ours and (note is None or note.judge is self.recorder.calls):
                attributes.pop(CONTRACT, None)
                attributes.pop(SPAN_TYPE, None)
                self._read(span, attributes)
            self.recorder.keep_time()
        except Exception as error:
            sdk.report_in_hook("reading a span", error, span)


def _facts_on_parent(parent: Any, request: Facts) -> tuple[Facts, Traits] | None:
    """Read a call's facts off its span's open parent, before the next call overwrites them."""
    found = read_span(sdk.view_of(parent, dict(sdk.attributes_of(parent))))
    if found is None or not any(found[0].reasons):
        return None
    found[0].max_tokens = request.max_tokens or found[0].max_tokens
    return found


def _run_all(doing: str, steps: Iterable[Callable[[], object]]) -> bool:
    succeeded = True
    for step in steps:
        try:
            succeeded &= step() is not False
        except Exception as error:
            report(doing, error)
            succeeded = False
    return succeeded
