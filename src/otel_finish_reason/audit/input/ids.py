"""Trace ids and span ids as text."""

from __future__ import annotations

from base64 import b64decode

_TO_STANDARD = str.maketrans("-_", "+/")  # from Python 3.15, `altchars` warns of the standard alphabet


def otlp_id(text: str, bits: int) -> int:
    """Read an id in hex, as OTLP has it, or in base64, as Tempo and protobuf's own JSON do.

    Protobuf's JSON allows either alphabet of base64, with or without padding.
    """
    try:
        if len(text) * 4 == bits and (number := int(text, 16)) >= 0:
            return number
        raw = b64decode(text.translate(_TO_STANDARD) + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raw = b""
    if len(raw) * 8 != bits:
        raise ValueError(f"an id is not {bits // 4} hex digits")
    return int.from_bytes(raw, "big")
