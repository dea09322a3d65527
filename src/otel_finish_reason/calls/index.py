"""The calls that a later observation could still belong to, and the ways to find them. All of it is bounded."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from .call import IN_FLIGHT, LONGEST_STREAM, SLACK, Call, Observation
from .candidates import Candidates

FEWEST_REMEMBERED = 512
MOST_BENEATH = 64
"""Calls that are kept for each open span. Only the latest can be that span's own call."""

_MOST_SOURCES = 64
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Index:
    """Not thread-safe: the tracker's lock guards it."""

    def __init__(self) -> None:
        self.capacity = FEWEST_REMEMBERED
        """How many recorded calls are remembered at least, and how many open spans have the calls beneath them kept."""
        self.by_response_id: dict[str | None, Call] = {}
        self.by_span_id: dict[int, Call] = {}
        self.beneath: dict[int, list[Call]] = {}
        """For a span that has not ended, the latest calls made under it."""
        self.unrecorded: dict[Call, None] = {}
        self._recorded: list[Call] = []
        self._candidates: dict[str, Candidates] = {}
        self._only_library: str | None = None
        self._has_several_sources = False
        self._latest_end = 0

    def is_surely_new(self, seen: Observation) -> bool:
        """Tell, with no search, that an observation has no call yet. A guess needs another source and an overlap."""
        has_other_sources = seen.library != self._only_library and self._notice_library(seen.library)
        if has_other_sources and (self.unrecorded or seen.start - SLACK * seen.traits.starts_late <= self._latest_end):
            return False
        return not (
            seen.span_id in self.beneath
            or seen.parent_id in self.by_span_id
            or seen.facts.response_id in self.by_response_id
            or seen.traits.part == "reply"
        )

    def note(self, call: Call, seen: Observation) -> None:
        """Note that an observation belongs to a call, which may be new."""
        self.by_span_id[seen.span_id] = call
        if (end := seen.end + LONGEST_STREAM if seen.traits.ends_early else seen.end) > self._latest_end:
            self._latest_end = end
        if (response_id := seen.facts.response_id) is not None:
            self.by_response_id[response_id] = call
        if self._candidates:
            self._refile(call)

    def note_request(self, call: Call) -> None:
        """Note a call in flight, which has no ids yet."""
        self._has_several_sources, self._only_library = True, None
        self.unrecorded[call] = None
        if self._candidates:
            self._refile(call)

    def remember(self, call: Call) -> None:
        """Keep a call that has been recorded. The oldest go many at a time, which costs a call next to nothing."""
        self._recorded.append(call)
        if len(self._recorded) > 2 * self.capacity:
            self._forget_oldest()

    def take_out(self, call: Call, mistaken: list[Observation]) -> None:
        """Undo the joining of these observations to a call."""
        call.others = tuple(seen for seen in call.others if seen not in mistaken)
        for seen in mistaken:
            self.by_span_id.pop(seen.span_id, None)
            if call in (under_parent := self.beneath.get(seen.parent_id, [])):
                under_parent.remove(call)  # once, since each observation put it there
            if self.by_response_id.get(seen.facts.response_id) is call:
                del self.by_response_id[seen.facts.response_id]
        if call.state is not IN_FLIGHT:
            self.note(call, call.main)

    def discard(self, call: Call) -> None:
        """Stop offering a call to guesses."""
        self.unrecorded.pop(call, None)
        for candidates in self._candidates.values():
            candidates.discard(call)

    def put_beneath(self, span_id: int, calls: Iterable[Call]) -> None:
        """Note calls that were made under a span. Spans that never end here, such as remote ones, are pushed out."""
        if (known := self.beneath.get(span_id)) is None:
            known = self.beneath[span_id] = []
            if len(self.beneath) > 2 * (room := self.capacity + len(self.unrecorded)):
                for stale in list(islice(self.beneath, room)):
                    del self.beneath[stale]
        known += calls
        if len(known) > 2 * MOST_BENEATH:
            del known[:-MOST_BENEATH]

    def candidates_for(self, source: str) -> Candidates | None:
        """Return the calls that a source has not described. None: there are too many sources to tell apart."""
        if source not in self._candidates and len(self._candidates) < _MOST_SOURCES:
            candidates = Candidates()
            for call in (*self._recorded, *self.unrecorded):
                if source not in call.sources:
                    candidates.add(call)
            self._candidates[source] = candidates
        return self._candidates.get(source)

    def clear(self) -> None:
        for each in (self.by_response_id, self.by_span_id, self.beneath, self.unrecorded, self._candidates):
            each.clear()
        self._recorded.clear()

    def _notice_library(self, library: str) -> bool:
        """Return whether calls may now have several sources. A span that names no library may be anyone's."""
        self._has_several_sources |= self._only_library is not None or not library
        self._only_library = None if self._has_several_sources else library
        return self._has_several_sources

    def _refile(self, call: Call) -> None:
        """Offer a call, with its present facts, to each source that has not described it."""
        described = call.sources
        for source, candidates in self._candidates.items():
            if source in described or call.forgotten:
                candidates.discard(call)
            else:
                candidates.add(call)

    def _forget_oldest(self) -> None:
        forgotten, self._recorded = self._recorded[: -self.capacity], self._recorded[-self.capacity :]
        if self._has_several_sources or self._candidates:
            for call in forgotten:
                call.forgotten = True
                self.discard(call)
        # Each call has an id or two, and a span's id for each of its few spans.
        room = self.capacity + len(self.unrecorded)
        self.by_response_id = _latest(self.by_response_id, 2 * room if self._has_several_sources else room)
        self.by_span_id = _latest(self.by_span_id, 4 * room if self._has_several_sources else room)


def _latest(items: dict[_Key, _Value], most: int) -> dict[_Key, _Value]:
    return dict(islice(items.items(), len(items) - most, None)) if len(items) > most else items
