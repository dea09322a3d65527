"""Tell JSON that was cut short from JSON that is whole or malformed."""

from __future__ import annotations

import re

import msgspec

from ..runtime.interrupts import pass_on_interrupt

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_PADDING = b" " * 12  # the decoder calls any token too near the end cut, whatever its letters
_SURROGATE = re.compile(rb"\\u[dD]")

# What finishes a token that the end interrupts: a number, a \u escape, another escape, a word.
_ENDINGS = (b"", b"0", b"0000", b"n")
_WORD_ENDINGS = {word[:cut]: word[cut:] for word in (b"true", b"false", b"null") for cut in range(1, len(word))}


def _fault(data: bytes) -> str | None:
    try:
        _skim(data + _PADDING)
    except (RecursionError, msgspec.DecodeError) as error:
        pass_on_interrupt(error)
        return str(error)
    return None


_CUT = _fault(b"[")


def is_unfinished(text: str) -> bool:
    """Tell whether `text` has begun a JSON value that more text could finish.

    It has if, once its last token is finished, the decoder finds no fault but the end.
    """
    data = text.encode(errors="replace")
    fault = _fault(data)
    if fault is not None and fault != _CUT:
        data = _SURROGATE.sub(rb"\\u0", data)  # half a pair is valid JSON, though not to this decoder
        if _fault(data) is not None:
            words = (ending for start, ending in _WORD_ENDINGS.items() if data.endswith(start))
            return any(_fault(data + ending) in (None, _CUT) for ending in (*_ENDINGS, *words))
    return fault == _CUT and bool(data) and not data.isspace()
