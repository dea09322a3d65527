"""Options from `OTEL_PYTHON_FINISH_REASON_*` variables, and the exporter that is set up by them alone."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .exporter import JsonlSpanExporter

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


_RECORD_OPTIONS: dict[str, Callable[[str], Any]] = {
    "slots": _pairs,
    "reasons": _pairs,
    "require": _names,
    "token_counts": _flag,
    "keep_text": _flag,
    "fsync": _flag,
}
_OPTIONS = _RECORD_OPTIONS | {"audit": str, "truncated_is_error": _flag, "on_violation": str.lower}


def options_from_environment() -> dict[str, Any]:
    """Return the options that variables set. An empty variable sets nothing."""
    options = {}
    for name, read in _OPTIONS.items():
        if text := os.environ.get(PREFIX + name.upper(), "").strip():
            try:
                options[name] = read(text)
            except ValueError as error:
                raise ValueError(f"{PREFIX}{name.upper()} is {text!r}: {error}") from None
    return options


class EnvironmentExporter(JsonlSpanExporter):
    """The exporter behind `OTEL_TRACES_EXPORTER=finish_reason_jsonl`. Keywords from a configuration file win."""

    def __init__(self, **given: Any) -> None:
        found = options_from_environment()
        options = {name: value for name, value in found.items() if name in _RECORD_OPTIONS}
        super().__init__(**{"path": found.get("audit", "generations.jsonl"), **options, **given})
