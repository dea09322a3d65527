"""Options from `OTEL_PYTHON_FINISH_REASON_*` variables."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

PREFIX = "OTEL_PYTHON_FINISH_REASON_"
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError("write true or false")
    return _FLAGS[text.lower()]


def _names(text: str) -> tuple[str, ...]:
    return tuple(name for part in text.split(",") if (name := part.strip()))


def _pairs(text: str) -> dict[str, str]:
    pairs = [name.rpartition("=") for name in _names(text)]
    if not all(key.strip() and value.strip() for key, _, value in pairs):
        raise ValueError("write KEY=VALUE pairs with commas between them")
    return {key.strip(): value.strip() for key, _, value in pairs}


RECORD_OPTIONS: dict[str, Callable[[str], Any]] = {
    "slots": _pairs,
    "reasons": _pairs,
    "require": _names,
    "token_counts": _flag,
    "keep_text": _flag,
    "fsync": _flag,
}
_OPTIONS = RECORD_OPTIONS | {"audit": str, "labels": _names, "truncated_is_error": _flag, "on_violation": str.lower}


def options_from_environment() -> Any:
    """Return the `Options` that variables set. An empty variable sets nothing."""
    options = {}
    for name, read in _OPTIONS.items():
        if text := os.environ.get(PREFIX + name.upper(), "").strip():
            try:
                options[name] = read(text)
            except ValueError as error:
                raise ValueError(f"{PREFIX}{name.upper()} is {text!r}: {error}") from None
    return options
