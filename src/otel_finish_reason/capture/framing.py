"""Cut a reply's bytes into JSON events, however they were chunked."""

from __future__ import annotations

from msgspec import DecodeError

from ..providers.reply import Reply
from ..providers.values import parse

LARGEST_EVENT = 64 * 2**20
"""Bytes held of one event, or of a reply that is not a stream."""

TOO_LARGE = "reply_too_large"
_BLANKS = b" \t\r\n\xef\xbb\xbf"  # with the byte-order mark


class Body:
    """Feeds server-sent events, JSON lines or one JSON document to an adapter.

    Servers mislabel streams, so the first byte tells events from JSON. `lines` says that JSON comes a value a line.
    """

    __slots__ = ("_after_cr", "_data", "_form", "_held", "_lines", "_partial", "reply")

    def __init__(self, reply: Reply, lines: bool = False) -> None:
        self.reply = reply
        self._lines = lines
        self._form = ""
        self._partial = bytearray()
        self._data = bytearray()
        self._held = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes. Once the reply is done, the rest are ignored."""
        if self.reply.done:
            return
        if self._form == "events":
            # Nearly always a chunk is exactly one event.
            if not self._held and chunk[:7] == b"data: {" and chunk[-2:] == b"\n\n":
                try:
                    event = self.reply.decode(chunk[6:])
                except (ValueError, RecursionError, DecodeError):
                    pass
                else:
                    self._after_cr = False
                    self.reply.read(event)
                    return
        elif not self._form:
            if not (chunk := chunk.lstrip(_BLANKS)):
                return
            self._form = "events" if chunk[0] not in b"{[" else "lines" if self._lines else "document"
        if self._form == "document":
            self._partial += chunk
        elif chunk:
            self._split(chunk)
        self._held = len(self._partial) + len(self._data)
        if self._held > LARGEST_EVENT:
            self._partial, self._data = bytearray(), bytearray()
            self._give_up()

    def end(self) -> None:
        """Read what is left when no more will come."""
        rest, self._partial = self._partial, bytearray()
        if self.reply.done:
            return
        if self._form != "document":
            self._take_lines([bytes(rest), b""], last=True)
        elif (document := parse(rest) if rest[:1] == b"[" else parse(rest, self.reply.decode)) is None:
            self._form = "lines"
            self._take_lines(bytes(rest).splitlines(), last=True)
        else:
            for event in document if isinstance(document, list) else [document]:
                if isinstance(event, dict):
                    self.reply.read(event)

    def _split(self, chunk: bytes) -> None:
        if self._after_cr and chunk[0] == 0x0A:
            chunk = chunk[1:]
        self._after_cr = chunk[-1:] == b"\r"
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else b""
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        self._take_lines(lines)

    def _take_lines(self, lines: list[bytes], last: bool = False) -> None:
        for line in lines:
            if self.reply.done:
                return
            if self._form == "lines":
                self._read(line, last)
            elif line[:5] == b"data:":
                self._data += line[5:] + b"\n"
            elif not line and self._data:
                self._read(bytes(self._data), last)
                self._data.clear()

    def _read(self, data: bytes, last: bool = False) -> None:
        reply = self.reply
        if type(event := parse(data, reply.decode)) is dict:
            reply.read(event)
        elif data.strip() == b"[DONE]":
            reply.done = True
        elif b"{" in data and not last:  # a damaged event may have held text; a cut-off last one reached nobody
            reply.transcript.text_known = False

    def _give_up(self) -> None:
        self.reply.transcript.text_known = False
        self.reply.facts.error_type = TOO_LARGE
        self.reply.done = True
