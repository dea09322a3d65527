"""What a cut or a violation means for the other spans of its trace."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

from ..calls.call import Call
from ..contract.record import Record
from ..dialects import SpanView

MOST_TRACES = 8192
_MOST_IN_TRACE = 256


class _Cut(NamedTuple):
    span_id: str
    end: int
    above: Sequence[int]

    def within(self, above: Sequence[int], is_open: Callable[[int], object]) -> bool:
        """Tell whether work under these spans belongs to the agent that made this call: its nearest open span."""
        agent = next(filter(is_open, self.above), None)
        return agent is None or agent in above


class _Notes:
    __slots__ = ("counts", "cuts")

    def __init__(self) -> None:
        self.counts: dict[int, tuple[int, int]] = {}
        """Truncated and violating calls by local root; under 0 where the way up to it is broken."""
        self.cuts: list[_Cut] = []


class Runs:
    """Notes on traces that have had a cut or a violation, kept until their root ends."""

    def __init__(self, is_open: Callable[[int], object]) -> None:
        self.traces: dict[int, _Notes] = {}
        self._is_open = is_open

    def note(self, call: Call, record: Record, above: Sequence[int], root_id: int) -> None:
        """Note a call. `above` has the ids of the open spans over it, nearest first."""
        if (notes := self.traces.get(call.trace_id)) is None:
            notes = self.traces[call.trace_id] = _Notes()
            if len(self.traces) > MOST_TRACES:
                for stale in [*self.traces][: MOST_TRACES // 8]:
                    self.traces.pop(stale, None)
        if record.truncated or record.violations:
            truncated, violating = notes.counts.get(root_id, (0, 0))
            notes.counts[root_id] = (truncated + record.truncated, violating + bool(record.violations))
            if len(notes.counts) > _MOST_IN_TRACE:
                del notes.counts[next(iter(notes.counts))]
        # Once the same agent has asked again, its tools run the new reply's calls.
        if notes.cuts:
            notes.cuts = [cut for cut in notes.cuts if call.start < cut.end or not cut.within(above, self._is_open)]
        if record.tool_call_open:
            notes.cuts = [*notes.cuts[-_MOST_IN_TRACE:], _Cut(record.span_id, call.end, above)]

    def blame(self, tool: SpanView, above: Sequence[int], target: MutableMapping[str, Any]) -> None:
        """Point a failed tool's span at the generation that left its call open."""
        notes = self.traces.get(tool.trace_id)
        for cut in reversed(notes.cuts if notes else ()):
            if cut.end <= tool.end and cut.within(above, self._is_open):
                target["generation.cut_by"] = cut.span_id
                return

    def close(self, root: SpanView, target: MutableMapping[str, Any]) -> None:
        """Put the counts on a local root."""
        if (notes := self.traces.get(root.trace_id)) is None:
            return
        own, stray = notes.counts.pop(root.span_id, (0, 0)), notes.counts.pop(0, (0, 0))
        for key, *parts in zip(("generation.run.truncated", "generation.run.violations"), own, stray, strict=True):
            if total := sum(parts):
                target[key] = total
        if not notes.counts:
            del self.traces[root.trace_id]
