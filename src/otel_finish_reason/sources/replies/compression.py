"""Undo a reply's `Content-Encoding`, where the application takes its bytes compressed."""

from __future__ import annotations

import sys
import zlib
from importlib import import_module

from .exchange import Decompress
from .framing import LARGEST_EVENT

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def decompressor(encoding: str | None) -> Decompress | None:
    """Return None for no encoding, or one that is not known."""
    encoding = (encoding or "").strip().lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        inflate = zlib.decompressobj(_GZIP_OR_ZLIB).decompress
    elif encoding == "zstd":
        zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        inflate = zstd.ZstdDecompressor().decompress
    elif encoding == "br" and (brotli := sys.modules.get("brotli") or sys.modules.get("brotlicffi")):
        process = brotli.Decompressor().process  # a client asks for brotli only if it has imported one of these
        return lambda chunk: [process(chunk)]
    else:
        return None
    return lambda chunk: [inflate(chunk, LARGEST_EVENT + 1)] if chunk else []
