"""Read JSON values and SDK objects alike, trusting the type of neither."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, Protocol, TypedDict

import msgspec

from ..runtime.interrupts import pass_on_interrupt

Decode = Callable[[Any], Any]


class Fields(Protocol):
    """A dict, or an object read like one."""

    def get(self, name: str, /) -> Any: ...


class _ObjectFields:
    __slots__ = ("_source",)

    def __init__(self, source: object) -> None:
        self._source = source

    def get(self, name: str, /) -> Any:
        value = getattr(self._source, name, None)
        if isinstance(value, Enum):
            return value.value if isinstance(value.value, str) else value.name
        return value


_NOTHING: dict[str, Any] = {}


def fields(value: Any) -> Fields:
    """Return a value's fields; a scalar or a list has none."""
    if type(value) is dict:
        return value
    if value is None or isinstance(value, (str, bytes, int, float, list, tuple)):
        return _NOTHING
    return value if isinstance(value, (Mapping, _ObjectFields)) else _ObjectFields(value)


def items(value: Any) -> Sequence[Any]:
    """Return a list's items; anything else has none."""
    if type(value) is list or (value and isinstance(value, Sequence) and not isinstance(value, (str, bytes))):
        return value
    return ()


def first_item(value: Any) -> Fields:
    """Return the fields of a list's first item."""
    return fields(found[0]) if (found := items(value)) else _NOTHING


def listed(value: Any) -> Sequence[Any]:
    """Return one value, or a list of them, as a list; None is no value."""
    return () if value is None else value if isinstance(value, (list, tuple)) else (value,)


def first(source: Fields, *names: str) -> Any:
    """Return the first of these fields that has a value."""
    for name in names:
        if (value := source.get(name)) is not None:
            return value
    return None


def has_any(source: Fields, *names: str) -> bool:
    """Tell whether one of these fields is there. In JSON a null counts, as a stream's reason is until its end."""
    return not source.keys().isdisjoint(names) if type(source) is dict else first(source, *names) is not None


def parse(text: str | bytes | bytearray, decode: Decode = msgspec.json.decode) -> Any:
    """Return the JSON value in `text`, or None where there is none."""
    try:
        return decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        pass_on_interrupt(error)
    try:
        # Python programs write lone surrogates, NaN and Infinity, which only this parser takes.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        pass_on_interrupt(error)
        return None


def structured(value: Any, decode: Decode = msgspec.json.decode) -> Any:
    """Return an attribute that is either structured or JSON text as a structure."""
    return parse(value, decode) if isinstance(value, str) else value


def value_of(member: Any) -> Any:
    """Return a value that a decoder may have left unparsed."""
    return parse(bytes(member)) if isinstance(member, msgspec.Raw) else member


def skimmer(keys: Mapping[str, Any]) -> Decode:
    """Return a decoder that gives a dict of just these keys, and steps over the rest unparsed."""
    return msgspec.json.Decoder(shape(keys)).decode


def shape(keys: Mapping[str, Any]) -> Any:
    """Return the type of an object that may have these keys."""
    return TypedDict("Shape", dict(keys), total=False)  # type: ignore[operator]
