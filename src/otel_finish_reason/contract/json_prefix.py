"""Tell JSON that was cut short from JSON that is whole or malformed."""

from __future__ import annotations

import json

import msgspec

_skim = msgspec.json.Decoder(msgspec.Raw).decode
_parse = json.JSONDecoder(parse_int=len, parse_float=len).decode

_STRING_ENDINGS = ('0000"', 'n"')  # the first also finishes a \u escape, the second follows a backslash
_WORD_ENDINGS = {word[:cut]: word[cut:] for word in ("true", "false", "null") for cut in range(1, len(word))}


def is_unfinished(text: str) -> bool:
    """Tell whether `text` has begun a JSON value that more text could finish.

    It has if, once its last token is finished, a parser finds no fault before the end.
    """
    tail = text.rstrip()[-4:]
    if not tail:
        return False
    try:
        _skim(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        words = (ending for start, ending in _WORD_ENDINGS.items() if tail.endswith(start))
        if any(_reaches_end(text + ending) is not False for ending in (*_STRING_ENDINGS, *words)):
            return True
        cut = _reaches_end(text)
        return cut is not None and (cut or _reaches_end(text + "0") is not False)
    return False


def _reaches_end(text: str) -> bool | None:
    """Tell whether the first fault in `text` is its end. None is "it has no fault"."""
    try:
        _parse(text)
    except json.JSONDecodeError as error:
        return error.pos == len(text)
    except RecursionError:
        return False
    return None
