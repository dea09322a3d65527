"""The calls that one source has not described yet, arranged so that a look-up takes the same time however many."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from itertools import islice

from .call import IN_FLIGHT, Call, Observation

NEIGHBOURS = 8
"""Calls that are looked at on each side of a span's start, in each group."""

_ANY_TRACE = 0
_Entry = tuple[int, int, Call]  # the start; a tie-breaker, so that calls are never compared; the call


class Candidates:
    """Calls are grouped by trace and by facts, and each group is sorted by start."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, list[_Entry]] = {}
        self._filed: dict[Call, tuple[_Entry, list[Hashable]]] = {}
        self._unfiled: dict[Call, None] = {}
        """Most calls are claimed by a surer test before any look-up, so filing waits for one."""

    def add(self, call: Call) -> None:
        """Add a call, or note that its facts have changed."""
        self.discard(call)
        self._unfiled[call] = None

    def discard(self, call: Call) -> None:
        self._unfiled.pop(call, None)
        if (filed := self._filed.pop(call, None)) is not None:
            entry, keys = filed
            for key in keys:
                group = self._groups[key]
                del group[bisect_left(group, entry[:2])]
                if not group:
                    del self._groups[key]

    def near(self, seen: Observation) -> Iterator[list[Call]]:
        """Yield a few calls from each group that `seen` could be in, the likeliest group first."""
        self._file()
        # A span usually ends just after its reply does, however long before the request it started.
        latest = list(islice(reversed(self._filed), NEIGHBOURS))
        for key in _keys(seen, ended=True):
            if group := self._groups.get(key):
                middle = bisect_left(group, (seen.start,))
                yield [call for _, _, call in group[max(0, middle - NEIGHBOURS) : middle + NEIGHBOURS]] + latest

    def _file(self) -> None:
        for call in self._unfiled:
            entry, keys = (call.main.start, id(call), call), _keys(call.main, ended=call.state is not IN_FLIGHT)
            self._filed[call] = entry, keys
            for key in keys:
                insort(self._groups.setdefault(key, []), entry)
        self._unfiled.clear()


def _keys(seen: Observation, ended: bool) -> list[Hashable]:
    facts = seen.facts
    by_facts: list[Hashable] = []
    if ended and facts.output_tokens is not None:
        by_facts.append((facts.output_tokens, facts.prompt_tokens))
    if ended and not seen.is_silent:
        by_facts.append((facts.max_tokens, seen.verdict.finish_reason))
    by_facts += [facts.max_tokens or 0, None]
    return [(trace, group) for trace in dict.fromkeys((seen.trace_id, _ANY_TRACE)) for group in by_facts]
