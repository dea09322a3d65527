"""`convert`: write every selected generation as a record on one line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence

import msgspec

from .scan.reading import Problem, Reading
from .scan.scanner import batches
from .scan.source import Source

_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")


def convert(source: Source, write: Callable[[bytes], object]) -> list[Problem]:
    """Write stored records as they are, keys that we do not know included, and then the records of raw spans."""
    reading = Reading(source)
    for batch in batches(source, reading):
        write(_lines(batch.texts))
    return reading.problems


def _lines(records: Sequence[bytes]) -> bytes:
    texts = [text.strip() for text in records]
    lines = b"\n".join([msgspec.json.format(text, indent=-1) if 10 in text or 13 in text else text for text in texts])
    if not lines.isascii() or 127 in lines:
        lines = _BEYOND_ASCII.sub(_escaped, lines.decode(errors="replace")).encode()
    return lines + b"\n"


def _escaped(found: re.Match[str]) -> str:
    """JSON lets a string hold C1 controls and direction marks as they are, but terminals act on them."""
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]
