"""Find records that are stored twice. This is the one part of `check` whose memory grows with the input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..input.batch import Batch


class Identities:
    """Who each record is: its span id, within its trace or else its run."""

    def __init__(self) -> None:
        # One string for each batch, which is far smaller, and quicker to pickle, than one for each record.
        self._batches: list[tuple[str, Sequence[int]]] = []

    def add(self, batch: Batch) -> None:
        named = batch if all(row.span_id for row in batch.rows) else batch.only([bool(r.span_id) for r in batch.rows])
        names = [f"{row.span_id!a}\t{row.trace_id or row.parent_run_id!a}" for row in named.rows]
        if names:
            self._batches.append(("\n".join(names), named.places))

    def merge(self, later: Identities) -> None:
        self._batches += later._batches

    def repeats(self) -> Iterator[tuple[int, str]]:
        """Yield the place and the span id of each record that an earlier one already is."""
        known: set[int] = set()
        for joined, places in self._batches:
            names = joined.split("\n")
            keys = list(map(hash, names))  # 64 bits
            if known.isdisjoint(keys) and len(fresh := set(keys)) == len(keys):
                known |= fresh
                continue
            for key, name, place in zip(keys, names, places, strict=True):
                if key in known:
                    yield place, name.partition("\t")[0][1:-1]
                known.add(key)
