"""The tally behind `report`: the summary, reasons over time and the latest cuts, each of bounded size."""

from __future__ import annotations

from collections import Counter
from heapq import nlargest

from ..contract.advice import is_unknown
from ..contract.stored import Stored
from ..contract.stored_rules import is_cut
from .decode import Batch
from .runs import NO_RUN
from .selection import times
from .summary import Summary

CUT_RUNS_KEPT = 50
_MOST_BARS = 90
_DAY = 86400
# Each divides the next, so that counts at one width add up exactly to those at a wider one.
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 10800, 21600, _DAY, *(7 * _DAY * 4**power for power in range(8)))


class Timeline:
    """Counts of each reason in intervals of `width` seconds, the narrowest at which they are few enough to draw."""

    def __init__(self) -> None:
        self.width = _WIDTHS[0]
        self.counts: Counter[tuple[int, str]] = Counter()
        """By the start of the interval, and the reason."""

    def add(self, ended: list[float | None], rows: list[Stored]) -> None:
        width = self.width
        counts = Counter([(t // width, row.finish_reason) for t, row in zip(ended, rows, strict=True) if t is not None])
        for (interval, reason), count in counts.items():
            self.counts[int(interval) * width, "unknown" if not reason or is_unknown(reason) else reason] += count
        self._fit(width)

    def merge(self, later: Timeline) -> None:
        self.counts.update(later.counts)
        self._fit(max(self.width, later.width), regroup=True)

    def _fit(self, least: int, *, regroup: bool = False) -> None:
        if not self.counts:
            return
        first, last = min(self.counts)[0], max(self.counts)[0]
        width = next(w for w in _WIDTHS if w >= least and last // w - first // w < _MOST_BARS)
        if regroup or width != self.width:
            narrow, self.counts, self.width = self.counts, Counter(), width
            for (start, reason), count in narrow.items():
                self.counts[start // width * width, reason] += count


class History:
    def __init__(self, require: frozenset[str], listed: int) -> None:
        self.summary = Summary(require, listed, duplicates=False)
        self.timeline = Timeline()
        self._cuts: dict[str, tuple[float, int, Stored]] = {}

    def add(self, batch: Batch) -> None:
        self.summary.add(batch)
        rows, ended = batch.rows, times(batch.rows)
        self.timeline.add(ended, rows)
        for i in [i for i, row in enumerate(rows) if is_cut(row)]:
            time = ended[i]
            self._keep(rows[i].run or NO_RUN, (float("-inf") if time is None else time, batch.places[i], rows[i]))

    def merge(self, later: History) -> None:
        self.summary.merge(later.summary)
        self.timeline.merge(later.timeline)
        for run, cut in later._cuts.items():
            self._keep(run, cut)

    def latest_cuts(self) -> dict[str, tuple[float, int, Stored]]:
        """Return the last cut of each of the runs that were cut last: its time, its place and its record."""
        return dict(nlargest(CUT_RUNS_KEPT, self._cuts.items(), key=lambda item: item[1][:2]))

    def _keep(self, run: str, cut: tuple[float, int, Stored]) -> None:
        if run not in self._cuts or cut[:2] > self._cuts[run][:2]:
            self._cuts[run] = cut
        if len(self._cuts) > 10 * CUT_RUNS_KEPT:
            self._cuts = self.latest_cuts()
