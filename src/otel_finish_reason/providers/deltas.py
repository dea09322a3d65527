"""Merge many events into one. Nearly all of a stream's events add a few characters to something and say no more.

An adapter describes each kind of such event as an example of it. Keys that the example lacks are stepped over, and:

- `TEXT` stands for the characters, or `ARGUMENTS` where they are a tool call's;
- `INDEX` stands for a number that must be the same in all the events;
- None stands for a key that is absent or null, and "" for one that may also be empty;
- a list has exactly one item.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec

from ..runtime.interrupts import pass_on_interrupt
from .values import Decode, parse

TEXT, ARGUMENTS, INDEX = object(), object(), object()

_ITEM = "item"
_Path = tuple[str, ...]
_Piece = Annotated[str, msgspec.Meta(min_length=1)]  # an event whose piece is empty may hold something else


class Delta:
    """One kind of event."""

    def __init__(self, example: dict[str, Any]) -> None:
        self._example = example
        self._paths: dict[object, _Path] = {}
        """Where each of `TEXT`, `ARGUMENTS` and `INDEX` stands, once the decoder has been made."""

    def merge(self, lines: bytes, decode: Decode) -> Iterator[dict[str, Any]] | None:
        """Return the few events that say what all these JSON lines do, or None if any line is of another kind."""
        try:
            events = self._decode_lines(lines)
            lines.decode()  # the decoder does not notice damaged UTF-8 in what it steps over
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            pass_on_interrupt(error)
            return None
        if len(events) < 2 or (INDEX in self._paths and len(set(self._values(INDEX, events))) > 1):
            return None
        if type(last := parse(lines.rstrip().rpartition(b"\n")[2], decode)) is not dict:
            return None
        if TEXT in self._paths:
            return _with_each(last, self._paths[TEXT], ["".join(self._values(TEXT, events))])
        # Some servers send all of a call's arguments so far in every piece, which the transcript tells by comparing
        # pieces. So two that show otherwise are kept apart for it.
        one, two, *rest = self._values(ARGUMENTS, events)
        if two.startswith(one):
            return None
        return _with_each(last, self._paths[ARGUMENTS], [one, two, "".join(rest)])

    def _values(self, marker: object, events: list[Any]) -> Iterator[Any]:
        return map(attrgetter(".".join(self._paths[marker])), events)

    @cached_property
    def _decode_lines(self) -> Callable[[bytes], list[Any]]:
        return msgspec.json.Decoder(self._type_of(self._example, ())).decode_lines

    def _type_of(self, example: Any, path: _Path) -> Any:
        """Return the type that only values like this one decode to."""
        if example in (TEXT, ARGUMENTS, INDEX):
            self._paths[example] = path
            return int if example is INDEX else _Piece
        if isinstance(example, list):
            item = (_ITEM, self._type_of(example[0], (*path, _ITEM)))
            return msgspec.defstruct("One", [item], gc=False, array_like=True, forbid_unknown_fields=True)
        if isinstance(example, dict):
            members: list[Any] = []
            for name, value in example.items():
                kind = self._type_of(value, (*path, name))
                may_be_absent = value in (None, "", 0)  # servers leave out a null, and an index of 0
                members.append((name, kind, value) if may_be_absent else (name, kind))
            return msgspec.defstruct("Delta", members, gc=False, kw_only=True)
        if example == "":
            return Literal["", None]
        return None if example is None else Literal[example]


def _with_each(event: dict[str, Any], path: _Path, pieces: list[str]) -> Iterator[dict[str, Any]]:
    """Yield an event again and again, with each of these pieces in place of its own."""
    holder: Any = event
    for step in path[:-1]:
        holder = holder[0 if step == _ITEM else step]
    for piece in pieces:
        holder[path[-1]] = piece
        yield event
