"""The records that ended naturally with nothing else of note. They are most records, so only their lengths are kept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from ...contract.advice import NO_TEXT
from ...contract.file_record import FileRecord
from ...contract.policy import NO_SLOT
from ...contract.reasons import NATURAL
from .shapes import TENTHS, Profile, profile_of
from .usage import BINS, Cap, Usage, step_at

_Counts = list[int] | defaultdict[int, int]
"""How many replies had each length. A list is quicker to add to and to sum, and takes room for the whole cap."""

_CELLS = 1 << 19
"""The room for all such lists together."""
_LISTS_A_SLOT = 8


class _ByCap(dict[int | None, _Counts]):
    def __init__(self, owner: PlainRecords) -> None:
        self._owner = owner

    def __missing__(self, cap: int | None) -> _Counts:
        # A service that works out a cap for each call would leave most of a list empty.
        if cap and cap <= self._owner.free_cells and len(self) < _LISTS_A_SLOT:
            self._owner.free_cells -= cap
            return self.setdefault(cap, [0] * cap)
        return self.setdefault(cap, defaultdict(int))


class PlainRecords:
    def __init__(self, *, cap_required: bool) -> None:
        self._cap_required = cap_required
        self.pending = 0
        self.free_cells = _CELLS
        self._counts: dict[str | None, dict[str | None, _ByCap]] = {}
        """By slot, reason and cap."""

    def take(self, rows: Sequence[FileRecord]) -> list[FileRecord]:
        """Keep the plain records, and return the others. This is the checker's inner loop."""
        counts, others = self._counts, []
        for row in rows:
            output, cap = row.output_tokens, row.max_tokens
            if (
                row.truncated is False
                and output
                and (output < cap if cap else cap is None and not self._cap_required)
                and row.span_id
                and row.cap_reached is None
                and row.text_sha256 != NO_TEXT
                and not (row.tool_call_open or row.choices or row.violations or row.wrong)
            ):
                try:
                    counts[row.model_slot][row.finish_reason][cap][output] += 1
                    continue
                except KeyError:  # It is the slot's first, or did not end naturally.
                    if row.finish_reason in NATURAL:
                        counts[row.model_slot] = {reason: _ByCap(self) for reason in NATURAL}
                        counts[row.model_slot][row.finish_reason][cap][output] += 1
                        continue
            others.append(row)
        self.pending += len(rows) - len(others)
        return others

    def drain(self, require: frozenset[str], usage: defaultdict[str, Usage]) -> Iterator[tuple[Profile, int]]:
        """Add the pending counts to each slot's usage, and yield how many records had each profile."""
        for slot, by_reason in self._counts.items():
            its_usage = usage[slot or NO_SLOT]
            for reason, by_cap in by_reason.items():
                tenths: Counter[int | None] = Counter()
                for cap, counts in by_cap.items():
                    calls = 0
                    for output, count in _alike(counts):
                        its_usage.whole[BINS[output]] += count
                        tenths[cap and output * TENTHS // cap] += count
                        calls += count
                    its_usage.add_cap(Cap(cap, cap, calls=calls, sampled=calls))
                for tenth, count in tenths.items():
                    yield profile_of(_example(slot, reason, tenth), require), count
        self._counts, self.pending, self.free_cells = {}, 0, _CELLS


def _alike(counts: _Counts) -> Iterable[tuple[int, int]]:
    """Return lengths with their counts. A length may stand for others in the same bin and tenth of the cap."""
    if not isinstance(counts, list):
        return counts.items()
    return [(start, count) for start, stop in _ranges(len(counts)) if (count := sum(counts[start:stop]))]


@lru_cache(maxsize=64)
def _ranges(cap: int) -> list[tuple[int, int]]:
    edges, length = {-(-cap * tenth // TENTHS) for tenth in range(TENTHS + 1)}, 0
    while length < cap:
        edges.add(length)
        length += step_at(length)
    return list(pairwise(sorted(edges)))


def _example(slot: str | None, reason: str | None, tenth: int | None) -> FileRecord:
    """Return a plain record that took this many tenths of its cap, or that had no cap."""
    cap, output = (None, 1) if tenth is None else (10 * TENTHS, 10 * tenth + 1)
    return FileRecord(
        span_id="example", model_slot=slot, finish_reason=reason, max_tokens=cap, output_tokens=output, truncated=False
    )
