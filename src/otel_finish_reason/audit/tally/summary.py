"""The tally behind `check`: counts by profile, lengths and the first failures, in memory that does not grow."""

from __future__ import annotations

from collections import Counter, defaultdict
from operator import attrgetter
from typing import NamedTuple

from ...contract.file_record import FileRecord
from ...contract.file_rules import words
from ...contract.reasons import GRAVITY, OTHER
from ...contract.rules import GAPS
from ..gate import Gate
from ..input.batch import Batch
from .duplicates import Identities
from .names import NAMES_KEPT, first_names
from .plain import PlainRecords
from .shapes import Profile, Shape, profile_of, shapes_of
from .usage import Usage

DEFAULT_GATE = Gate()
_PROFILES_KEPT = 20_000
_MOST_PLAIN, _MOST_OTHERS = 200_000, 2500
_Alike = tuple[Profile, list[FileRecord]]


class Failed(NamedTuple):
    place: int
    span_id: str
    code: str
    message: str


class Summary:
    """Call `finish` before reading it."""

    def __init__(self, gate: Gate = DEFAULT_GATE) -> None:
        self._gate = gate
        self.profiles: Counter[Profile] = Counter()
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        """By slot."""
        self.failures: list[Failed] = []
        self.first_cut: tuple[int, str] | None = None
        """The place and the run of the first truncated reply that has a run."""
        self.identities = Identities() if gate.duplicates else None
        self._plain = PlainRecords(cap_required=GAPS["max_tokens"] in gate.require)
        self._others: dict[Profile, _Alike] = {}
        self._known: dict[Shape, _Alike] = {}
        self._others_pending = 0
        self._trim_at = _PROFILES_KEPT

    def __getstate__(self) -> dict[str, object]:
        self.finish()
        return vars(self) | {"_others": {}, "_known": {}}

    def add(self, batch: Batch) -> None:
        if others := self._plain.take(batch):
            self._add_others(others, batch)
        if self._plain.pending > _MOST_PLAIN:
            self._count_plain()
        if self._others_pending > _MOST_OTHERS:
            self._count_others()
        if self.identities:
            self.identities.add(batch)
        self._bound()

    def merge(self, later: Summary) -> None:
        later.finish()
        self.profiles.update(later.profiles)
        for slot, usage in later.usage.items():
            self.usage[slot].merge(usage)
        self._keep_failures(later.failures)
        self._keep_cut(later.first_cut)
        if self.identities and later.identities:
            self.identities.merge(later.identities)
        self._bound()

    def finish(self) -> None:
        self._count_plain()
        self._count_others()
        self._trim()

    def _count_plain(self) -> None:
        for profile, count in self._plain.drain(self._gate.require, self.usage):
            self.profiles[profile] += count

    def _add_others(self, rows: list[FileRecord], batch: Batch) -> None:
        """Hold records by profile, to be counted many at a time. Those that are listed need their place now."""
        known, others, found = self._known, self._others, []
        for shape, row in zip(shapes_of(rows), rows, strict=True):
            if (alike := known.get(shape)) is None:
                profile = profile_of(row, self._gate.require)
                alike = known[shape] = others.setdefault(profile, (profile, []))
            alike[1].append(row)
            found.append(alike[0])
        self._others_pending += len(rows)
        first, most = batch.places[0], self._gate.max_failures
        wants_failures = len(self.failures) < most or (self.failures and first < self.failures[-1].place)
        if wants_failures and not all(map(self._gate.allow.issuperset, map(attrgetter("violations"), found))):
            self._list_failures(rows, _places(rows, batch), found)
        if not self.first_cut or first < self.first_cut[0]:
            cut = next((row for row, profile in zip(rows, found, strict=True) if profile.truncated and row.run), None)
            if cut is not None:
                self._keep_cut((_places([cut], batch)[0], cut.run or ""))

    def _count_others(self) -> None:
        for profile, rows in self._others.values():
            if rows:
                self.profiles[profile] += len(rows)
                self.usage[profile.slot].add(rows, profile)
                rows.clear()
        self._others_pending = 0
        if len(self._known) > _MOST_OTHERS:
            self._others, self._known = {}, {}

    def _list_failures(self, rows: list[FileRecord], places: list[int], profiles: list[Profile]) -> None:
        found: list[Failed] = []
        for row, place, profile in zip(rows, places, profiles, strict=True):
            if len(found) >= self._gate.max_failures:
                break
            if not profile.recovered:
                codes = [code for code in profile.violations if code not in self._gate.allow]
                found += [Failed(place, row.span_id or "?", code, words(code, row)) for code in codes]
        self._keep_failures(found)

    def _keep_failures(self, found: list[Failed]) -> None:
        """Keep the first in the input. The records of raw spans come in another order."""
        if found:
            self.failures = sorted(self.failures + found, key=lambda failure: failure.place)[: self._gate.max_failures]

    def _keep_cut(self, cut: tuple[int, str] | None) -> None:
        if cut and (not self.first_cut or cut[0] < self.first_cut[0]):
            self.first_cut = cut

    def _bound(self) -> None:
        if len(self.profiles) > self._trim_at or len(self.usage) > 5 * NAMES_KEPT + len(self._gate.slot_limits):
            self._trim()
            self._trim_at = max(2 * len(self.profiles), _PROFILES_KEPT)

    def _trim(self) -> None:
        # A slot that has a limit of its own is counted apart however many slots there are.
        slots = first_names(profile.slot for profile in self.profiles).union(self._gate.slot_limits)
        reasons = first_names(profile.reason for profile in self.profiles).union(GRAVITY)
        codes = first_names(code for profile in self.profiles for code in profile.violations)
        trimmed: Counter[Profile] = Counter()
        for profile, count in self.profiles.items():
            kept = profile._replace(
                slot=profile.slot if profile.slot in slots else OTHER,
                reason=profile.reason if profile.reason in reasons else OTHER,
                violations=tuple(code if code in codes else OTHER for code in profile.violations),
            )
            trimmed[kept] += count
        self.profiles = trimmed
        for slot in self.usage.keys() - slots - {OTHER}:
            self.usage[OTHER].merge(self.usage.pop(slot))


def _places(rows: list[FileRecord], batch: Batch) -> list[int]:
    place_of = dict(zip(map(id, batch.rows), batch.places, strict=True))
    return [place_of[id(row)] for row in rows]
