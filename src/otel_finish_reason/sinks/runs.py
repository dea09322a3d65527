"""What a cut or a violation means for the other spans of its trace."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple

import msgspec

from ..calls.call import Observation
from ..dialects import SpanView
from ..otel.open_spans import OpenSpans, id_of, is_local_root
from ..runtime import forks

MOST_TRACES = 8192
_MOST_IN_TRACE = 256
_NO_ROOT = 0


class _OpenToolCall(NamedTuple):
    span_id: int
    end: int
    above: Sequence[int]
    """The spans that were open over its generation, nearest first."""


class _Notes(msgspec.Struct):
    counts: dict[int, tuple[int, int]] = {}
    """Truncated and violating calls by local root, or under `_NO_ROOT` where the way up to it is broken."""
    recoverable: dict[str, tuple[int, bool, bool]] = {}
    """What each call that may yet be made good has added to the counts, by its span's id."""
    open_calls: list[_OpenToolCall] = []

    def count(self, root_id: int, cuts: int, violations: int) -> None:
        earlier = self.counts.get(root_id, (0, 0))
        self.counts[root_id] = (earlier[0] + cuts, earlier[1] + violations)
        if len(self.counts) > _MOST_IN_TRACE:
            del self.counts[next(iter(self.counts))]


class Runs:
    """Notes on traces that have had a cut or a violation, kept until their root ends."""

    def __init__(self, open_spans: OpenSpans) -> None:
        self.traces: OrderedDict[int, _Notes] = OrderedDict()
        self._open = open_spans
        self._lock = threading.RLock()  # a finalizer may end a span while its thread holds this
        forks.watched.add(self)

    def note(self, seen: Observation) -> None:
        """Note a call that has been recorded."""
        verdict, ancestors = seen.verdict, self._open.upwards_from(seen.parent_id)
        top = ancestors[-1] if ancestors else self._open.get(seen.span_id)
        root_id = id_of(top) if top is not None and is_local_root(top) else _NO_ROOT
        if not root_id and not seen.parent_id:
            return
        cut, violating = verdict.truncated and not verdict.expected, bool(verdict.violations)
        with self._lock:
            notes = self.traces.get(seen.trace_id) or self.traces.setdefault(seen.trace_id, _Notes())
            if len(self.traces) > MOST_TRACES:
                self.traces.popitem(last=False)
            if cut or violating:
                notes.count(root_id, cut, violating)
                if verdict.recoverable and len(notes.recoverable) < _MOST_IN_TRACE:
                    notes.recoverable[f"{seen.span_id:016x}"] = (root_id, cut, violating)
            for span_id in seen.facts.recovers:
                if (added := notes.recoverable.pop(span_id, None)) and added[0] in notes.counts:
                    notes.count(added[0], -added[1], -added[2])
            if notes.open_calls or verdict.tool_call_open:
                self._note_tool_call(notes, seen, [*map(id_of, ancestors)])

    def blame(self, tool: SpanView, target: MutableMapping[str, Any]) -> None:
        """Point a failed tool's span at the generation that left its call open."""
        above = [*map(id_of, self._open.upwards_from(tool.parent_id))]
        notes = self.traces.get(tool.trace_id)
        for call in reversed(notes.open_calls if notes else ()):
            if call.end <= tool.end and self._same_agent(call, above):
                target["generation.cut_by"] = f"{call.span_id:016x}"
                return

    def close(self, root: SpanView, target: MutableMapping[str, Any]) -> None:
        """Put the counts on a local root."""
        with self._lock:
            if (notes := self.traces.get(root.trace_id)) is None:
                return
            known, stray = notes.counts.pop(root.span_id, (0, 0)), notes.counts.pop(_NO_ROOT, (0, 0))
            if not notes.counts:
                self.traces.pop(root.trace_id, None)
        if cuts := known[0] + stray[0]:
            target["generation.run.truncated"] = cuts
        if violations := known[1] + stray[1]:
            target["generation.run.violations"] = violations

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def _note_tool_call(self, notes: _Notes, seen: Observation, above: Sequence[int]) -> None:
        # Once the same agent has asked again, its tools run the new reply's calls.
        calls = [call for call in notes.open_calls if seen.start < call.end or not self._same_agent(call, above)]
        if seen.verdict.tool_call_open:
            calls.append(_OpenToolCall(seen.span_id, seen.end, above))
        notes.open_calls = calls[-_MOST_IN_TRACE:]

    def _same_agent(self, call: _OpenToolCall, above: Sequence[int]) -> bool:
        """Tell whether work under these spans belongs to the agent that made a call: its nearest open span."""
        agent = next(filter(self._open.by_id.__contains__, call.above), None)
        return agent is None or agent in above
