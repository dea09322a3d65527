"""AWS's binary event streams, in which Bedrock sends its streamed replies.

A message is its length, its headers' length and a checksum (four bytes each), the headers, the payload and another
checksum. The checksums are left to the client.
"""

from __future__ import annotations

import struct
from functools import lru_cache

import msgspec

from ...runtime.interrupts import pass_on_interrupt

_LENGTHS = struct.Struct(">II")
_PRELUDE, _CHECKSUM = 12, 4
_LONGEST_HEADERS = 1024  # Bedrock's are about 100 bytes

_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""The size of a header's value, by its type. Those of the other two types come after their length."""


class _Chunk(msgspec.Struct, gc=False):
    """How InvokeModel wraps the model's own event, in base64."""

    event: bytes = msgspec.field(name="bytes")


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


def take_messages(buffer: bytearray) -> tuple[bytes, bool]:
    """Remove the whole messages from `buffer`. Return them as JSON lines, and whether what is left may be another."""
    start, lines, is_sound = 0, [], True
    while len(buffer) - start >= _PRELUDE:
        length, headers_length = _LENGTHS.unpack_from(buffer, start)
        is_sound = headers_length <= min(_LONGEST_HEADERS, length - _PRELUDE - _CHECKSUM)
        if not is_sound or start + length > len(buffer):
            break
        payload_start = start + _PRELUDE + headers_length
        name, is_error = _name_in(bytes(buffer[start + _PRELUDE : payload_start]))
        start += length
        payload = buffer[payload_start : start - _CHECKSUM]
        if is_error:
            line = b'{"error":{"type":%b}}' % name
        elif name != b'"chunk"':
            line = b"{%b:%b}" % (name, bytes(payload))
        else:
            try:
                line = _decode_chunk(payload).event
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                pass_on_interrupt(error)
                line = b"{"  # which is read as a damaged event
        lines.append(line.replace(b"\n", b" "))
    del buffer[:start]
    return b"\n".join([*lines, b""]), is_sound


@lru_cache(maxsize=32)
def _name_in(block: bytes) -> tuple[bytes, bool]:
    """Return the name of the event or error that has these headers, as JSON, and whether it is an error."""
    headers: dict[bytes, str] = {}
    at = 0
    while at < len(block) and (name_end := at + 1 + block[at]) < len(block):
        name, kind = block[at + 1 : name_end], block[name_end]
        at, size = name_end + 1, _FIXED_SIZES.get(kind)
        if size is None:
            at, size = at + 2, int.from_bytes(block[at : at + 2], "big")
        if kind == _STRING:
            headers[name] = block[at : at + size].decode(errors="replace")
        at += size
    error = headers.get(b":exception-type") or headers.get(b":error-code")
    return msgspec.json.encode(error or headers.get(b":event-type", "")), error is not None
