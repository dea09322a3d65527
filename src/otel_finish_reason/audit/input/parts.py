"""Parts of files that can be read apart, and their blocks."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import msgspec

from .compression import CHUNK, chunks, in_chunks, is_compressed
from .errors import Refused
from .framing import HEAD, Block, Layout, next_cut, sniff, split

STDIN = "-"
_WHOLE_LINE = re.compile(rb"^\{.*\}\r?\n", re.MULTILINE)
_TRANSCRIPT = re.compile(rb'"parentUuid":|"type": ?"(?:assistant|api-request)|"claude_code_version":')
"""Claude Code spreads a call over lines that may lie far apart, so one worker reads the whole file."""


class Part(msgspec.Struct):
    """A whole file, or a range of a plain file that starts and ends between units."""

    name: str
    path: str
    size: int | None
    """The bytes on disk. None for a pipe, which can be read only once, and only by this process."""
    named: bool = True
    """The user named the file, rather than its folder."""
    start: int = 0
    stop: int | None = None
    layout: Layout | None = None
    rows: Iterable[object] | None = None
    """What a program gave in place of a file. Like a pipe, it is read once, by this process."""


def divide(whole: Part, part_bytes: int) -> list[Part]:
    """Cut a plain file into parts of about `part_bytes`. Any other file stays whole."""
    if whole.size is None or whole.size <= part_bytes:
        return [whole]
    parts, start = [], 0
    try:
        with open(whole.path, "rb") as file:
            if is_compressed(head := file.read(HEAD)) or _TRANSCRIPT.search(head):
                return [whole]
            layout = sniff(head)
            step = -(-whole.size // -(-whole.size // part_bytes))  # evenly
            while (cut := next_cut(layout, file, start, start + step)) and cut < whole.size:
                parts.append(msgspec.structs.replace(whole, size=cut - start, start=start, stop=cut, layout=layout))
                start = cut
    except (OSError, Refused):
        return [whole]  # Reading it meets the same fault, and reports it.
    return [*parts, msgspec.structs.replace(whole, size=whole.size - start, start=start, layout=layout)]


def blocks(
    part: Part, first: int, advance: Callable[[int], None] | None = None, *, follow: bool = False
) -> Iterator[tuple[Layout, Block]]:
    """Yield a part's units, numbered from `first`, and tell `advance` of the bytes read.

    With `follow`, whatever a pipe holds is passed on at once, without waiting for a full chunk.
    """
    if part.rows is not None:
        from .tables import rows_as_json

        yield from (("lines", block) for block in split("lines", in_chunks(rows_as_json(part.rows)), first))
        return
    with open(0 if part.path == STDIN else part.path, "rb", closefd=part.path != STDIN) as file:
        content = _content(file, part, advance, follow=follow)
        layout = part.layout
        if layout is None:
            head = _head(content)
            layout, content = sniff(head), chain([head] if head else [], content)
        for block in split(layout, content, first):
            yield layout, block


def _head(content: Iterator[bytes]) -> bytes:
    """Read as much as it takes to tell the layout."""
    head = b""
    for chunk in content:
        head += chunk
        if len(head) >= HEAD or _WHOLE_LINE.search(head):
            break
    return head


def _content(
    file: io.BufferedReader, part: Part, advance: Callable[[int], None] | None, *, follow: bool
) -> Iterator[bytes]:
    position = part.start
    if part.layout is None:
        source = chunks(file, follow=follow)
    else:
        file.seek(position)
        stop = part.stop or sys.maxsize
        source = iter(lambda: file.read(min(CHUNK, stop - position)), b"")
    for chunk in source:
        reached = position + len(chunk) if part.size is None else file.tell()
        if advance:
            advance(reached - position)
        position = reached
        yield chunk
