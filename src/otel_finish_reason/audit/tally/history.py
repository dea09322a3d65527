"""The tally behind `report`: the summaries, endings over time and the latest cuts, each of bounded size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest

from ...contract.advice import is_unknown
from ...contract.file_record import FileRecord
from ...contract.file_rules import is_lost
from ...contract.policy import NO_SLOT
from ...contract.reasons import OTHER
from ..gate import Gate
from ..input.batch import Batch
from ..scan.selection import times
from .groups import Summaries
from .names import first_names
from .runs import NO_RUN

CUT_RUNS_KEPT = 50
ENDINGS = ("cut", "content_filter", "unknown", "recovered", "expected", "tool_calls", "stop")
"""How the timeline tells calls apart, gravest first. A cut is a cut whatever its reason says."""

_MOST_BARS = 90
_MOST_COUNTS = 200_000
_DAY = 86400
# Each divides the next, so that counts at one width add up exactly to those at a wider one.
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 10800, 21600, _DAY, *(7 * _DAY * 4**power for power in range(8)))


class Timeline:
    """Counts of each ending in intervals of `width` seconds, the narrowest at which they are few enough to draw."""

    def __init__(self) -> None:
        self.width = _WIDTHS[0]
        self.counts: Counter[tuple[int, str, str]] = Counter()
        """By the start of the interval, the slot and the ending."""

    def add(self, ended: list[float | None], rows: list[FileRecord]) -> None:
        width = self.width
        counts = Counter(
            [
                (time // width, row.model_slot, row.finish_reason, row.truncated, row.expected, row.recovered)
                for time, row in zip(ended, rows, strict=True)
                if time is not None
            ]
        )
        for (interval, slot, reason, cut, expected, recovered), count in counts.items():
            ending = "recovered" if recovered else ("expected" if expected else "cut") if cut else _uncut_ending(reason)
            self.counts[int(interval) * width, slot or NO_SLOT, ending] += count
        self._fit(width)

    def merge(self, later: Timeline) -> None:
        self.counts.update(later.counts)
        self._fit(max(self.width, later.width), regroup=True)

    def _fit(self, least: int, *, regroup: bool = False) -> None:
        if not self.counts:
            return
        starts = [key[0] for key in self.counts]
        first, last = min(starts), max(starts)
        width = next(w for w in _WIDTHS if w >= least and last // w - first // w < _MOST_BARS)
        if regroup or width != self.width or len(self.counts) > _MOST_COUNTS:
            narrow, self.counts, self.width = self.counts, Counter(), width
            kept = first_names(slot for _, slot, _ in narrow)
            for (start, slot, ending), count in narrow.items():
                self.counts[start // width * width, slot if slot in kept else OTHER, ending] += count


def _uncut_ending(reason: str | None) -> str:
    if not reason or is_unknown(reason):
        return "unknown"
    return "unknown" if reason == "length" else reason  # `length` with no flag contradicts itself.


class History:
    def __init__(self, by: Sequence[str], gate: Gate) -> None:
        self.summaries = Summaries(by, gate)
        self.timeline = Timeline()
        """By group where there are groups, and otherwise by slot."""
        self._cuts: dict[str, tuple[float, int, FileRecord]] = {}

    def add(self, batch: Batch) -> None:
        rows, ended = batch.rows, times(batch.rows)
        self.timeline.add(ended, self.summaries.add(batch).rows)
        for i in [i for i, row in enumerate(rows) if is_lost(row)]:
            time = ended[i]
            self._keep(rows[i].run or NO_RUN, (float("-inf") if time is None else time, batch.places[i], rows[i]))

    def merge(self, later: History) -> None:
        self.summaries.merge(later.summaries)
        self.timeline.merge(later.timeline)
        for run, cut in later._cuts.items():
            self._keep(run, cut)

    def latest_cuts(self) -> dict[str, tuple[float, int, FileRecord]]:
        """Return the last cut of each of the runs that were cut last: its time, its place and its record."""
        return dict(nlargest(CUT_RUNS_KEPT, self._cuts.items(), key=lambda item: (item[1][:2], item[0])))

    def _keep(self, run: str, cut: tuple[float, int, FileRecord]) -> None:
        if run not in self._cuts or cut[:2] > self._cuts[run][:2]:
            self._cuts[run] = cut
        if len(self._cuts) > 10 * CUT_RUNS_KEPT:
            self._cuts = self.latest_cuts()
