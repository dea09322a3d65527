"""Undo a reply's `Content-Encoding`, where the application takes its bytes compressed."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from .exchange import Decompress
from .framing import LARGEST_EVENT

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def decompressor(encoding: str | None) -> Decompress | None:
    """Return None for no encoding, or one that is not known."""
    encoding = (encoding or "").strip().lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        return _frame_by_frame(_inflater)
    if encoding == "zstd":
        zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        return _frame_by_frame(lambda _start: zstd.ZstdDecompressor())
    if encoding == "br" and (brotli := sys.modules.get("brotli") or sys.modules.get("brotlicffi")):
        process = brotli.Decompressor().process  # a client asks for brotli only if it has imported one of these
        return lambda chunk: [process(chunk)]
    return None


def _inflater(start: bytes) -> Any:
    has_header = start[0] == 0x1F or start[0] & 0x0F == zlib.DEFLATED  # some servers send `deflate` bare
    return zlib.decompressobj(_GZIP_OR_ZLIB if has_header else -zlib.MAX_WBITS)


def _frame_by_frame(begin: Callable[[bytes], Any]) -> Decompress:
    """A server may compress each piece of a stream by itself. After a frame there may be padding."""
    frame = None

    def decompress(chunk: bytes) -> Iterator[bytes]:
        nonlocal frame
        while chunk := chunk.lstrip(b"\0") if frame is not None and frame.eof else chunk:
            if frame is None or frame.eof:
                frame = begin(chunk)
            yield frame.decompress(chunk, LARGEST_EVENT + 1)
            chunk = frame.unused_data

    return decompress
