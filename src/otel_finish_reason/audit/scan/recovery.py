"""Find the cuts that a later call made good. The two records may lie anywhere in the input, in either order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Generic

from msgspec.structs import astuple

from ...contract.facts import utf8
from ...contract.file_record import Recovered
from ..input.batch import Batch, Rest
from ..input.decode import decode_text
from .part_reader import T
from .spill import Spill, slices, unpacked

_AT_ONCE = 2000


class Recoveries:
    """The `recoverable` records and the ids that were named, which wait on disk until all the input has been read."""

    def __init__(self, folder: str | None) -> None:
        self._held, self._named = Spill(folder), Spill(folder)

    def hold(self, batch: Batch) -> Batch:
        """Put the recoverable records aside, and return the others."""
        if not batch.has_links:
            return batch
        for span_id, length in batch.made_good:
            self._named.add(utf8(span_id), (span_id, length))
        others = [not row.recoverable for row in batch.rows]
        for index in [index for index, is_other in enumerate(others) if not is_other]:
            self._held.add(utf8(batch.rows[index].span_id or ""), (batch.places[index], batch.texts[index]))
        return batch if all(others) else batch.only(others)

    def merge(self, later: Recoveries) -> None:
        self._held.merge(later._held)
        self._named.merge(later._named)

    def released(self) -> Iterator[Batch]:
        """Yield the records that were put aside, as `Recovered` where some record names them."""
        for buckets in self._held.ranges(_AT_ONCE):
            named = dict(unpacked(self._named.pieces(buckets)))
            held = sorted(unpacked(self._held.pieces(buckets)), key=itemgetter(0))
            for some in slices(held, _AT_ONCE):
                batch = decode_text([text for _, text in some], [place for place, _ in some], Rest())
                batch.rows = [
                    Recovered(*astuple(row), named[row.span_id]) if row.span_id in named else row  # type: ignore[call-arg]
                    for row in batch.rows
                ]
                yield batch


class Recovering(Generic[T]):
    """A tally that is given the recoverable records last, once it is known which of them were recovered."""

    def __init__(self, make_tally: Callable[[], T], folder: str | None) -> None:
        self._tally, self._recoveries = make_tally(), Recoveries(folder)

    def add(self, batch: Batch) -> None:
        if (batch := self._recoveries.hold(batch)).rows:
            self._tally.add(batch)

    def merge(self, later: Recovering[T]) -> None:
        self._tally.merge(later._tally)
        self._recoveries.merge(later._recoveries)

    def finished(self) -> T:
        for batch in self._recoveries.released():
            self._tally.add(batch)
        return self._tally
