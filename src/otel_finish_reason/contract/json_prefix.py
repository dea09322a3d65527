"""Tell JSON that was cut short from JSON that is whole or malformed."""

from __future__ import annotations

import re

import msgspec

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_STRING = r'"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*)*'
_INTEGER = r"-?(?:0|[1-9][0-9]*)"
# A string or other scalar that the end of the text interrupts is the group `cut_string` or `cut`.
_TOKEN = rf"""[ \t\r\n]*(?:
    (?P<mark>[{{}}\[\]:,])
  | {_STRING}(?:(?P<string>")|(?P<cut_string>(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?\Z))?
  | (?P<cut>(?:-|{_INTEGER}(?:\.|(?:\.[0-9]+)?[eE][+-]?)|t|tr|tru|f|fa|fal|fals|n|nu|nul)\Z)
  | (?P<scalar>{_INTEGER}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null)
  | (?P<end>\Z)
)"""
_VALUE, _KEY, _COLON, _AFTER_VALUE = range(4)


def is_unfinished(text: str) -> bool:
    """Tell whether `text` has begun a JSON value that more text could finish."""
    try:
        _skim(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _ends_inside_a_value(text)
    return False


def _ends_inside_a_value(text: str) -> bool:
    match = re.compile(_TOKEN, re.VERBOSE).match
    closers: list[str] = []
    expected, just_opened, position = _VALUE, False, 0
    while token := match(text, position):
        kind, mark, position = token.lastgroup, token["mark"], token.end()
        if kind == "end":
            return bool(closers)
        if kind in ("cut", "cut_string"):
            return expected == _VALUE or (expected == _KEY and kind == "cut_string")
        if expected == _VALUE and mark in ("{", "["):
            closers.append("}" if mark == "{" else "]")
            expected = _KEY if mark == "{" else _VALUE
        elif closers and mark == closers[-1] and (just_opened or expected == _AFTER_VALUE):
            closers.pop()
            expected = _AFTER_VALUE
        elif expected == _VALUE and kind in ("string", "scalar"):
            expected = _AFTER_VALUE
        elif expected == _KEY and kind == "string":
            expected = _COLON
        elif expected == _COLON and mark == ":":
            expected = _VALUE
        elif expected == _AFTER_VALUE and mark == "," and closers:
            expected = _KEY if closers[-1] == "}" else _VALUE
        else:
            return False
        just_opened = mark in ("{", "[")
    return False
