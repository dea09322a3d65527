"""What decoding gives: a batch of records, and the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import msgspec

from ...contract.file_record import FileRecord

if TYPE_CHECKING:
    from .replies import LoggedCall
    from .span import FileSpan


class _Labelled(msgspec.Struct, gc=False):
    labels: Any = None


_skim_labels = msgspec.json.Decoder(_Labelled).decode


class Batch(msgspec.Struct):
    """Generation records, each with its place and its JSON text."""

    rows: list[FileRecord]
    places: Sequence[int]
    texts: Sequence[bytes]
    has_links: bool = True
    """False where no record is `recoverable` or `recovers` another, which spares a look at each."""
    made_good: list[tuple[str, int | None]] = []
    """The ids that records named before any filter, each with its `Recovered.later_output`."""

    def only(self, keep: Sequence[bool]) -> Batch:
        rows, places, texts = (
            [*compress(self.rows, keep)],
            [*compress(self.places, keep)],
            [*compress(self.texts, keep)],
        )
        return Batch(rows, places, texts, self.has_links, self.made_good)

    def labels(self) -> list[dict[str, str]]:
        """Return each record's labels. They are read from the text on demand, so that a plain check pays nothing."""
        try:
            found = [_skim_labels(text).labels for text in self.texts]
        except (ValueError, msgspec.DecodeError, RecursionError):
            import json  # Only this parser takes the NaN or the lone surrogate that some record holds.

            found = [json.loads(text.decode(errors="replace")).get("labels") for text in self.texts]
        return [_as_text(labels) if type(labels) is dict else {} for labels in found]


class Rest(msgspec.Struct):
    """What a block held besides generation records, each thing with its place."""

    spans: list[tuple[int, list[FileSpan]]] = []
    calls: list[tuple[int, LoggedCall]] = []
    transcript: list[tuple[int, dict[str, Any]]] = []
    """Lines of Claude Code's, which have yet to be put together."""
    damage: list[tuple[int, str]] = []
    ignored: Counter[str] = msgspec.field(default_factory=Counter)


def _as_text(labels: dict[str, Any]) -> dict[str, str]:
    """Another exporter may write a label as a number or a flag."""
    for value in labels.values():
        if type(value) is not str:
            scalars = {key: value for key, value in labels.items() if isinstance(value, (str, int, float))}
            return {key: value if type(value) is str else str(value).lower() for key, value in scalars.items()}
    return labels
