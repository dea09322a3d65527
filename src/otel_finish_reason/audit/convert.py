"""`convert`: write every selected generation as a record on one line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

import msgspec

from .decode import Batch
from .scan import Problem, Source, scan

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


class _Lines:
    """A tally that holds records as text, or passes them straight on where it has somewhere to write."""

    def __init__(self, write: Callable[[bytes], object] | None = None) -> None:
        self._held: list[bytes] = []
        self._write = write or self._held.append

    def add(self, batch: Batch) -> None:
        texts = [text.strip() for text in batch.texts]
        lines = b"\n".join(
            [msgspec.json.format(text, indent=-1) if 10 in text or 13 in text else text for text in texts]
        )
        if not lines.isascii() or 127 in lines:
            lines = _BEYOND_ASCII.sub(_escaped, lines.decode(errors="replace")).encode()
        self._write(lines + b"\n")

    def merge(self, later: _Lines) -> None:
        for lines in later._held:
            self._write(lines)


def _escaped(found: re.Match[str]) -> str:
    """JSON lets a string hold C1 controls and direction marks as they are, but terminals act on them."""
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]


def convert(source: Source, write: Callable[[bytes], object]) -> list[Problem]:
    """Write stored records as they are, keys that we do not know included, and then the records of raw spans."""
    # One process, so that records stream through and a slow reader holds nothing up in memory.
    return scan(msgspec.structs.replace(source, jobs=1, executor=None), lambda: _Lines(write))[1].problems
