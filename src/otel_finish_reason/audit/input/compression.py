"""The bytes of a file, whether it is plain, gzip or zstd."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator

from .errors import LIMIT, Damaged, Refused, too_large

CHUNK = 1 << 19
GZIP = b"\x1f\x8b"
ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # a frame, or the skippable one that pzstd starts with


def is_compressed(head: bytes) -> bool:
    return head.startswith((GZIP, *ZSTD))


def chunks(file: io.BufferedReader, *, follow: bool = False) -> Iterator[bytes]:
    """Yield a file's content, decompressed. All that precedes a fault comes before `Damaged` is raised."""
    head = file.peek(4)
    if not is_compressed(head):
        read = file.read1 if follow else file.read
        yield from iter(lambda: read(CHUNK), b"")
        return
    yield from in_chunks(_decompressed(file, head))


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces. All that precedes a fault comes before it is raised."""
    gathered, fault = bytearray(), None
    try:
        for piece in pieces:
            gathered += piece
            if len(gathered) >= CHUNK:
                yield bytes(gathered)
                gathered.clear()
    except (Damaged, Refused) as error:
        fault = error
    if gathered:
        yield bytes(gathered)
    if fault:
        raise fault


def decompress(message: bytes) -> bytes:
    """Return the content of one compressed message."""
    pieces, size = [], 0
    for piece in chunks(io.BufferedReader(io.BytesIO(message))):
        pieces.append(piece)
        size += len(piece)
        if size > LIMIT:
            raise too_large("a decompressed message")
    return b"".join(pieces)


def _decompressed(file: io.BufferedReader, head: bytes) -> Iterator[bytes]:
    stream, faults = _decompressing(file, head)
    try:
        # `read` would drop what it had already decompressed when it met a fault.
        yield from iter(lambda: stream.read1(CHUNK), b"")
    except EOFError:
        raise Damaged("the compressed data is cut short") from None
    except faults as error:
        raise Damaged(f"the compressed data is corrupt ({error})") from None


def _decompressing(file: io.BufferedReader, head: bytes) -> tuple[io.BufferedIOBase, tuple[type[Exception], ...]]:
    if head.startswith(GZIP):
        import gzip
        import zlib

        return gzip.GzipFile(fileobj=file), (gzip.BadGzipFile, zlib.error)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(file), (zstd.ZstdError,)
