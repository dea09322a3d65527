"""How a file is laid out, and its units: lines, indented JSON documents, or messages."""

from __future__ import annotations

import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from .compression import in_chunks
from .errors import LIMIT, Damaged, Refused, too_large

Layout = Literal["lines", "documents", "messages", "protobuf", "csv"]
HEAD = 1 << 16
"""How many bytes `sniff` looks at."""

# A length within reason, then the first bytes of protobuf, JSON or zstd.
_MESSAGES = re.compile(rb"[\x00-\x08](?!\0\0\0)...(?:\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)
# A batch's first field and its length, then the first field inside that: the resource, or a scope's spans.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]")
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|\0?(?:[^\0]\0){2}|(?:\0\0\0)?[^\0]\0\0\0[^\0]")
_JSON_LINE = re.compile(rb'^[ \t\r]*(?:\[\s*)?(?:\{\s*["}]|(?<=\[)\])', re.MULTILINE)
_OPEN_LINE = re.compile(
    rb'^[ \t]*(?:\{[ \t\r]*\n[ \t\r\n]*"|\[[ \t\r]*\n|\[\{.*,\r?\n|\{.*[{\[,]\r?\n[ \t]+["{])', re.M
)
# Inside a JSON value, only a comma or another closing bracket can follow a closing bracket.
_BETWEEN_DOCUMENTS = re.compile(rb"[}\]][ \t\r]*\n(?=\s*[^\s,\]}])")
_OVERLAP = 256


class Block(NamedTuple):
    units: list[bytes]
    starts: Sequence[int]
    """The number of each unit's first line, or of each message."""
    next: int
    """The number that follows the block."""


def sniff(head: bytes) -> Layout:
    """Tell a file's layout from its first bytes, or refuse it by name."""
    head = head[:HEAD].removeprefix(BOM_UTF8)
    if _MESSAGES.match(head):
        return "messages"
    if _PROTOBUF.match(head) and b"\x12" in head:  # Blank lines start so too, but no text has that byte.
        return "protobuf"
    if _WIDE.match(head):
        raise Refused("the file is UTF-16 or UTF-32 text; save it as UTF-8")
    if head.startswith((b"ustar\0", b"ustar  \0"), 257) or head.startswith(b"PK\x03\x04"):
        raise Refused("the file is a tar or zip archive; unpack it and give the folder")
    if not head.lstrip().startswith((b"{", b"[")):  # A line inside a cell may look like JSON.
        from .tables import header_in

        if header_in(head):
            return "csv"
    if _JSON_LINE.search(head) or not head.strip(b" \t\r\n\0"):
        return "documents" if _OPEN_LINE.search(head) else "lines"
    if re.search(rb"[\x00-\x08]", head):
        raise Refused("the file is binary, and not gzip, zstd or OTLP protobuf")
    if re.search(rb"\w\"?[,;\t]\"?\w", head.partition(b"{")[0]):
        raise Refused(
            "the file looks like CSV, but has no header row of an export of Phoenix, Langfuse, LangSmith, MLflow, "
            "ClickHouse, LiteLLM or CloudWatch; export it with every column's own name, or give JSON lines"
        )
    raise Refused("the file is not JSON: none of its first lines starts a JSON object")


def split(layout: Layout, chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    """Yield whole units, numbered from `first`."""
    splitters = {"lines": _lines, "documents": _documents, "messages": _messages, "protobuf": _whole, "csv": _rows}
    return splitters[layout](chunks, first)


def next_cut(layout: Layout, file: io.BufferedReader, start: int, wanted: int) -> int | None:
    """Return the offset of a unit at or after `wanted`, given that one is at `start`. None where there is none."""
    if layout in ("protobuf", "csv"):
        return None
    if layout == "messages":
        while start < wanted:
            file.seek(start)
            length = int.from_bytes(file.read(4), "big")
            if not 0 < length <= LIMIT:
                return None
            start += 4 + length
        return start
    between = re.compile(b"\n") if layout == "lines" else _BETWEEN_DOCUMENTS
    for offset in range(wanted, wanted + LIMIT, HEAD):
        file.seek(offset)
        if not (window := file.read(HEAD)):
            break
        if found := between.search(window):
            return offset + found.end()
    return None


def _lines(chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        lines = io.BytesIO(chunk).readlines()
        if size + len(lines[0]) > LIMIT:
            raise too_large("a line")
        rest = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = b"".join((*pending, lines[0]))
            pending, size = [], 0
            yield Block(lines, range(first, first + len(lines)), first + len(lines))
            first += len(lines)
        pending.append(rest)
        size += len(rest)
    if size:
        yield Block([b"".join(pending)], [first], first + 1)


def _rows(chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    from .tables import csv_as_json

    return _lines(in_chunks(csv_as_json(line for block in _lines(chunks, 0) for line in block.units)), first)


def _documents(chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    buffer = bytearray()
    for chunk in chunks:
        searched = max(len(buffer) - _OVERLAP, 0)
        buffer += chunk
        ends = [found.end() for found in _BETWEEN_DOCUMENTS.finditer(buffer, searched)]
        if (ends[0] if ends else len(buffer)) > LIMIT:
            raise too_large("a JSON document")
        if ends:
            whole = bytes(memoryview(buffer)[: ends[-1]])
            del buffer[: ends[-1]]
            yield (block := _numbered([whole[a:b] for a, b in zip([0, *ends], ends, strict=False)], first))
            first = block.next
    if buffer:
        whole = bytes(buffer)
        buffer.clear()
        yield _numbered([whole], first)


def _numbered(documents: list[bytes], first: int) -> Block:
    starts = []
    for document in documents:
        starts.append(first + document.count(b"\n", 0, len(document) - len(document.lstrip())))
        first += document.count(b"\n")
    return Block(documents, starts, first)


def _whole(chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    """Yield the content as one message."""
    buffer = io.BytesIO()
    for chunk in chunks:
        if buffer.write(chunk) and buffer.tell() > LIMIT:
            raise too_large("a message")
    yield Block([buffer.getvalue()], [first], first + 1)


def _messages(chunks: Iterable[bytes], first: int) -> Iterator[Block]:
    """Yield one message at a time, since each may grow to the limit when it is decompressed."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= 4:
            length = int.from_bytes(buffer[:4], "big")
            if length > LIMIT:
                raise too_large("the stated length of a message")
            if len(buffer) < 4 + length:
                break
            yield Block([bytes(buffer[4 : 4 + length])], [first], first + 1)
            del buffer[: 4 + length]
            first += 1
    if buffer:
        raise Damaged("the last message is cut short")
