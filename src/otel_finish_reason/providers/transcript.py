"""A reply's text and tool calls, gathered piece by piece in bounded memory."""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ..contract.facts import HEAD_BYTES, Content, content_of, utf8
from ..contract.json_prefix import is_unfinished
from ..contract.looping import TAIL_CHARACTERS
from ..contract.record import LONGEST_TOOL_NAME
from ..runtime.interrupts import pass_on_interrupt
from .markup import NO_TAGS, OpenTag, Tags

if TYPE_CHECKING:
    from hashlib import _Hash

KEPT_CHARACTERS = 8 * 2**20
"""The most that is kept of tool arguments and later choices. The first choice's text is hashed as it comes."""

_PIECE_COST = 8  # an empty piece takes memory too
_PIECES_PER_HASH = 256
_LONG_PIECE = 256  # such as a run of events that have been merged


class Transcript:
    """Choices are numbered from 0. A tool call is named by its choice and any key."""

    text_known = True
    is_call_whole: bool | None = None
    """What the server has said of the last tool call, where its API marks a call's end."""
    kept_text: list[str] | None = None
    """Give it a list to keep all that `so_far` returns. Otherwise the text is let go as it is hashed."""
    has_server_work = False
    """The server has run a tool of its own, or done something else that is more than writing."""
    _hash: _Hash | None = None
    _tags: Tags = NO_TAGS
    _head = _tail = _reasoning = ""
    _other = _overflowed = False
    _kept = _hashed_characters = 0

    def __init__(self) -> None:
        self._first: list[str] = []
        self._later: dict[int, list[str]] = {}
        self._calls: dict[tuple[int, Hashable], list[str] | None] = {}
        self._tools: dict[tuple[int, Hashable], str] = {}
        self._parsed: dict[tuple[int, Hashable], object] = {}
        self._in_call: set[int] = set()

    def blank(self) -> Transcript:
        """Return an empty one to take its place."""
        other = Transcript()
        other.kept_text, other.has_server_work = None if self.kept_text is None else [], self.has_server_work
        return other

    def text(self, piece: object, choice: int = 0) -> None:
        """Add visible text."""
        if not piece or not isinstance(piece, str):
            return
        if self._in_call:
            self._in_call.discard(choice)
        if not choice:
            if len(self._first) >= _PIECES_PER_HASH or (self._first and len(piece) >= _LONG_PIECE):
                self._fold()
            self._first.append(piece)
        elif self._keep(piece):
            self._later.setdefault(choice, []).append(piece)
        else:
            self.text_known = False

    def tool_call(self, arguments: object, choice: int = 0, key: Hashable = None, tool: object = None) -> None:
        """Add a tool call, or with `key` a piece of one. Arguments that are not text have no raw form."""
        name = (choice, ("whole", len(self._calls)) if key is None else key)
        if not self._keep(arguments if isinstance(arguments, str) else ""):
            self._overflowed = True
            if name not in self._calls and self._calls:
                return
        self._in_call.add(choice)
        if isinstance(tool, str) and 0 < len(tool) <= LONGEST_TOOL_NAME:
            self._tools[name], self.is_call_whole = tool, None
        if self._overflowed or not isinstance(arguments, str):
            self._calls[name] = None
            if self.kept_text is not None and not self._overflowed:
                self._parsed[name] = arguments
        elif (pieces := self._calls.setdefault(name, [])) is not None:
            pieces.append(arguments)

    def has_call(self, key: Hashable, choice: int = 0) -> bool:
        """Tell whether this tool call has begun."""
        return (choice, key) in self._calls

    def has_calls(self) -> bool:
        return bool(self._calls)

    def drop_call(self, key: Hashable) -> None:
        """Take back a tool call that is no part of the reply after all."""
        self._calls.pop((0, key), None)
        self._in_call.discard(0)
        self.is_call_whole = None

    def checkpoint(self) -> Any:
        """Return what `rewind` takes to drop the text that follows."""
        hashed = (self._hash and self._hash.copy(), self._head, self._tail, self._tags)
        return self._first[:], hashed, len(self.kept_text or ())

    def rewind(self, checkpoint: Any) -> None:
        self._first, (self._hash, self._head, self._tail, self._tags), kept = checkpoint
        if self.kept_text is not None:
            del self.kept_text[kept:]

    def likeliest_open_tool(self) -> str | None:
        """Return the tool of the first call whose arguments are unfinished, or else of the last call."""
        unfinished = (name for name, pieces in self._calls.items() if pieces and is_unfinished(_joined(pieces)))
        return self._tools.get(next(unfinished, None) or next(reversed(self._calls))) if self._calls else None

    def open_tag(self) -> OpenTag | None:
        """Return the markup that the first choice's text has opened and not closed."""
        text = "".join(self._first)
        return None if self._tags is NO_TAGS and "<" not in text else self._tags.after(text, is_last=True).open

    def has_text(self) -> bool:
        return bool(self._first or self._head or self._later)

    def reasoning(self, piece: object = None, choice: int = 0) -> None:
        """Note reasoning. Its end is kept, since a model can loop there and never come to reply."""
        if self._in_call:
            self._in_call.discard(choice)
        if type(piece) is str and not choice:
            self._reasoning = (self._reasoning + piece)[-TAIL_CHARACTERS:]

    def other(self, choice: int = 0, is_media: bool = False) -> None:
        """Note any other output: an image or audio, or the work of a tool that the server ran."""
        self.has_server_work |= not is_media
        self._in_call.discard(choice)
        self._other = True

    def content(self, cut: Collection[int] = ()) -> Content:
        """Summarise what has arrived. `cut` names the choices known to be cut, where only some were."""
        arguments: list[str | None] = []
        if self._calls:
            by_choice = sorted(self._calls.items(), key=lambda call: call[0][0])
            arguments = [None if pieces is None else _joined(pieces) for _, pieces in by_choice]
        ends_in_call = not self._in_call.isdisjoint(cut) if cut else bool(self._in_call)
        text = "".join(self._first)
        if self._later:
            text += "".join(piece for choice in sorted(self._later) for piece in self._later[choice])
        content = content_of(self._head + text if self.text_known else None, arguments, ends_in_call)
        if self.text_known and self._hash is not None:
            whole = self._hash.copy()
            whole.update(utf8(text))
            content.text_sha256 = whole.hexdigest()
        if self.text_known and not (text or self._head or arguments):
            content.other_output, content.tail = self._other, self._reasoning
        elif self.text_known and not ends_in_call and (self._head or self._later or cut):
            content.tail = self._end_of(min(cut, default=0))
        if self._overflowed:
            content.tool_args_sha256 = None
        if self.is_call_whole is not None:
            content.unfinished, content.ends_in_tool_name = content.unfinished or not self.is_call_whole, False
        return content

    def so_far(self) -> tuple[str | None, list[dict[str, Any]]]:
        """Return the first choice's text, or None where some is lost, and the name and arguments of each tool call."""
        calls = [
            {"name": self._tools.get(name), "arguments": self._arguments_of(name)}
            for name in self._calls
            if not name[0]
        ]
        if not self.text_known or (self.kept_text is None and self._hash is not None):
            return None, calls
        return utf8("".join([*(self.kept_text or ()), *self._first])).decode(errors="replace"), calls

    def _arguments_of(self, name: tuple[int, Hashable]) -> str | None:
        if (pieces := self._calls[name]) is not None:
            return _joined(pieces)
        try:
            return None if (parsed := self._parsed.get(name)) is None else json.dumps(parsed)
        except RecursionError as error:
            pass_on_interrupt(error)
            return None

    def _end_of(self, choice: int) -> str:
        pieces = self._later.get(choice, []) if choice else [self._tail, *self._first]
        return "".join(pieces)[-TAIL_CHARACTERS:]

    def _keep(self, piece: str) -> bool:
        self._kept += len(piece) + _PIECE_COST
        return self._kept <= KEPT_CHARACTERS

    def _fold(self) -> None:
        """Hash the first choice's text so far, and let go of all but its ends."""
        if not (text := "".join(self._first)):
            return
        self._first.clear()
        if "\ud800" <= text[-1] <= "\udbff":  # the pair's other half may be in the next piece
            self._first.append(text[-1])
            text = text[:-1]
        self._hash = self._hash or sha256()
        self._hash.update(utf8(text))
        if self.kept_text is not None:
            self.kept_text.append(text)
            self._hashed_characters += len(text)
            if self._hashed_characters > KEPT_CHARACTERS:
                self.kept_text = None
        self._tags = self._tags.after(text)
        self._head = (self._head + text[:HEAD_BYTES])[:HEAD_BYTES]
        self._tail = (self._tail + text[-TAIL_CHARACTERS:])[-TAIL_CHARACTERS:]


def _joined(pieces: list[str]) -> str:
    """Return a call's arguments. Some servers send all of them so far in every piece."""
    resent = all(later.startswith(earlier) for earlier, later in pairwise(filter(None, pieces)))
    return max(pieces, key=len, default="") if resent else "".join(pieces)
