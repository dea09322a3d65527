"""Read a span that is ending, and give the recorder what it says."""

from __future__ import annotations

from typing import Any

from ..contract.facts import Facts
from ..dialects import SpanView, Traits, is_tool, read_span
from ..dialects.own_attributes import CONTRACT
from ..otel import sdk
from ..otel.open_spans import is_local_root
from ..recording import entries
from ..recording.recorder import Recorder, call_back
from ..sinks.spans import note_on
from .ended_spans import EndedSpans


class SpanSource:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._judged_elsewhere: EndedSpans | None = None

    def read(self, span: Any, attributes: dict[str, Any]) -> None:
        """Handle any span that may matter. `attributes` are the span's, to write in."""
        calls, view = self._recorder.calls, sdk.view_of(span, attributes)
        if CONTRACT in attributes:
            self._read_judged(span, view)
        elif (found := read_span(view)) is not None:
            facts, traits = found
            if traits.facts_on_parent and (parent := calls.spans.get(view.parent_id)) is not None:
                facts, traits = _facts_on_parent(parent, facts) or found
            scope = self._scope_of(view) if entries.in_use else None
            self._recorder.observe("span", view, facts, traits, span._resource, scope, span)
        else:
            self._read_other(view, attributes)
        # A vendor may hand a local parent to a stream's span as if it were remote.
        if view.trace_id in calls.runs.traces and view.parent_id not in calls.spans.by_id and is_local_root(span):
            calls.runs.close(view, attributes)

    def flush(self) -> None:
        if self._judged_elsewhere is not None:
            self._judged_elsewhere.flush()

    def _read_other(self, view: SpanView, attributes: dict[str, Any]) -> None:
        calls = self._recorder.calls
        watched = view.span_id in calls.tracker.watched_spans
        tool = (watched or view.failed) and is_tool(view.name, attributes)
        if watched:
            tool_start = view.start if tool else None
            self._recorder.deliver(calls.tracker.other_span_ended(view.span_id, view.parent_id, tool_start))
        if tool and view.failed:
            calls.runs.blame(view, attributes)

    def _read_judged(self, span: Any, view: SpanView) -> None:
        """Take the record from a span that another processor has judged, as an exporter would."""
        recorder = self._recorder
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
        spans = self._recorder.calls.spans
        for span in (spans.get(view.span_id), *spans.upwards_from(view.parent_id)):
            if (found := getattr(span, "_finish_reason_scope", None)) is not None:
                return found  # type: ignore[no-any-return]
        return None


def _facts_on_parent(parent: Any, request: Facts) -> tuple[Facts, Traits] | None:
    """Read a call's facts off its span's open parent, before the next call overwrites them."""
    found = read_span(sdk.view_of(parent, dict(sdk.attributes_of(parent))))
    if found is None or not any(found[0].reasons):
        return None
    found[0].max_tokens = request.max_tokens or found[0].max_tokens
    return found
