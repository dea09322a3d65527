"""The tally behind `check`: counts by profile and the first failures, in memory that does not grow with the input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..contract.policy import NO_SLOT
from ..contract.reasons import GRAVITY, OTHER
from ..contract.stored_rules import words
from .decode import Batch
from .duplicates import Identities
from .shapes import Profile, Shape, profile_of, shapes_of

NAMES_KEPT = 200
"""How many slots, bad reasons and violation codes are counted apart. The rest, by name, are counted as `(other)`."""
_PROFILES_KEPT = 20_000


class Failed(NamedTuple):
    place: int
    span_id: str
    code: str
    message: str


class Summary:
    def __init__(self, require: frozenset[str], listed: int, *, duplicates: bool) -> None:
        self.require = require
        self.listed = listed
        self.profiles: Counter[Profile] = Counter()
        self.failures: list[Failed] = []
        self.cut_caps: dict[str, tuple[int, int]] = {}
        """The lowest and the highest cap among each slot's truncated replies."""
        self.cut_run: str | None = None
        """The first run with a truncated reply."""
        self.identities = Identities() if duplicates else None
        self._known: dict[Shape, Profile] = {}
        self._trim_at = _PROFILES_KEPT

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_known": {}}

    def add(self, batch: Batch) -> None:
        rows, known = batch.rows, self._known
        shapes = shapes_of(rows)
        counts = Counter(shapes)
        if len(known) > _PROFILES_KEPT:
            known.clear()
        if new := counts.keys() - known.keys():
            examples = dict(zip(shapes, rows, strict=True))
            known.update((shape, profile_of(examples[shape], self.require)) for shape in new)
        failing = False
        for shape, count in counts.items():
            profile = known[shape]
            self.profiles[profile] += count
            failing = failing or bool(profile.violations)
        if failing and len(self.failures) < self.listed:
            self._list_failures(batch, shapes)
        if cut := [row for row in rows if row.truncated]:
            self.cut_run = self.cut_run or cut[0].run
            caps = {(row.model_slot or NO_SLOT, row.max_tokens) for row in cut}
            self._widen((slot, (cap, cap)) for slot, cap in caps if cap)
        if self.identities:
            self.identities.add(batch)
        self._bound()

    def merge(self, later: Summary) -> None:
        self.profiles.update(later.profiles)
        self.failures += later.failures[: self.listed - len(self.failures)]
        self._widen(later.cut_caps.items())
        self.cut_run = self.cut_run or later.cut_run
        if self.identities and later.identities:
            self.identities.merge(later.identities)
        self._bound()

    def trim(self) -> None:
        """Keep the first names in sorted order, which are the same however the input was cut into parts."""
        slots = _first(profile.slot for profile in self.profiles)
        reasons = _first(profile.reason for profile in self.profiles).union(GRAVITY)
        codes = _first(code for profile in self.profiles for code in profile.violations)
        trimmed: Counter[Profile] = Counter()
        for profile, count in self.profiles.items():
            kept = profile._replace(
                slot=profile.slot if profile.slot in slots else OTHER,
                reason=profile.reason if profile.reason in reasons else OTHER,
                violations=tuple(code if code in codes else OTHER for code in profile.violations),
            )
            trimmed[kept] += count
        self.profiles = trimmed
        self.cut_caps = {slot: caps for slot, caps in self.cut_caps.items() if slot in slots}

    def _bound(self) -> None:
        if len(self.profiles) > self._trim_at:
            self.trim()
            self._trim_at = max(2 * len(self.profiles), _PROFILES_KEPT)

    def _list_failures(self, batch: Batch, shapes: list[Shape]) -> None:
        for row, place, shape in zip(batch.rows, batch.places, shapes, strict=True):
            for code in self._known[shape].violations:
                if len(self.failures) == self.listed:
                    return
                self.failures.append(Failed(place, row.span_id or "?", code, words(code, row)))

    def _widen(self, ranges: Iterable[tuple[str, tuple[int, int]]]) -> None:
        for slot, (low, high) in ranges:
            lowest, highest = self.cut_caps.get(slot, (low, high))
            self.cut_caps[slot] = (min(low, lowest), max(high, highest))


def _first(names: Iterable[str]) -> set[str]:
    return set(sorted(set(names) - {OTHER})[:NAMES_KEPT])
