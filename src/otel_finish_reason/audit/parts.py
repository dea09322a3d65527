"""From the paths that a user gives to parts of files that can be read apart."""

from __future__ import annotations

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import msgspec

from .compression import CHUNK, chunks, is_compressed
from .errors import Refused
from .layout import HEAD, Block, Layout, next_cut, sniff, split

STDIN = "-"
Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

# Also where rotation has put a number or a date after the ending.
_TRACE_FILE = re.compile(r"\.(jsonl|ndjson|json|otlp|pb|binpb|proto|gz|zst)($|[.-])", re.IGNORECASE)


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


class Found(msgspec.Struct):
    files: list[Part] = []
    unreadable: list[tuple[str, str]] = []
    """Each path's name, and why."""
    passed_over: list[str] = []


def find(paths: Paths) -> Found:
    """List the files to read, each once. A folder gives its trace files, at any depth and in order of name."""
    found = Found()
    seen: set[object] = set()

    def fail(error: OSError) -> None:
        found.unreadable.append((str(error.filename), describe(error)))

    def add(name: str, *, named: bool) -> None:
        try:
            status = os.stat(name)
        except OSError as error:
            return fail(error)
        regular = stat.S_ISREG(status.st_mode)
        identity = (status.st_dev, status.st_ino or os.path.realpath(name))
        if identity not in seen and (regular or named):
            seen.add(identity)
            size = status.st_size if regular else None
            found.files.append(Part(name, os.path.realpath(name) if regular else name, size, named))

    given = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    for path in dict.fromkeys(os.fspath(path) for path in given):
        if path == STDIN:
            found.files.append(Part("<stdin>", STDIN, None))
        elif not os.path.isdir(path):
            add(path, named=True)
        else:
            for folder, folders, names in os.walk(path, onerror=fail):
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                for name in sorted(name for name in names if not name.startswith(".")):
                    if _TRACE_FILE.search(name):
                        add(os.path.join(folder, name), named=False)
                    else:
                        found.passed_over.append(os.path.join(folder, name))
    return found


def describe(error: OSError) -> str:
    return f"cannot be read: {error.strerror or error}"


def divide(whole: Part, part_bytes: int) -> list[Part]:
    """Cut a plain file into parts of about `part_bytes`. Any other file stays whole."""
    if whole.size is None or whole.size <= part_bytes:
        return [whole]
    parts, start = [], 0
    try:
        with open(whole.path, "rb") as file:
            if is_compressed(head := file.read(HEAD)):
                return [whole]
            layout = sniff(head)
            step = -(-whole.size // -(-whole.size // part_bytes))  # evenly
            while (cut := next_cut(layout, file, start, start + step)) and cut < whole.size:
                parts.append(msgspec.structs.replace(whole, size=cut - start, start=start, stop=cut, layout=layout))
                start = cut
    except (OSError, Refused):
        return [whole]  # Reading it meets the same fault, and reports it.
    return [*parts, msgspec.structs.replace(whole, size=whole.size - start, start=start, layout=layout)]


def blocks(part: Part, first: int, advance: Callable[[int], None]) -> Iterator[tuple[Layout, Block]]:
    """Yield a part's units, numbered from `first`, and tell `advance` of the bytes read."""
    with open(0 if part.path == STDIN else part.path, "rb", closefd=part.path != STDIN) as file:
        content = _content(file, part, advance)
        layout = part.layout
        if layout is None:
            # A chunk is short only at the end of a file, so the first one is head enough.
            head = next(content, b"")
            layout, content = sniff(head), chain([head] if head else [], content)
        for block in split(layout, content, first):
            yield layout, block


def _content(file: io.BufferedReader, part: Part, advance: Callable[[int], None]) -> Iterator[bytes]:
    position = part.start
    if part.layout is None:
        source = chunks(file)
    else:
        file.seek(position)
        stop = part.stop or sys.maxsize
        source = iter(lambda: file.read(min(CHUNK, stop - position)), b"")
    for chunk in source:
        reached = position + len(chunk) if part.size is None else file.tell()
        advance(reached - position)
        position = reached
        yield chunk
