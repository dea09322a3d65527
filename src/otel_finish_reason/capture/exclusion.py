"""The URLs that the capture leaves alone, given as OpenTelemetry's instrumentations take them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..tracing.environment import PREFIX

pattern: re.Pattern[str] | None = None
"""A request is left alone if its URL holds a match of this."""


def pattern_for(given: str | Iterable[str] | None) -> re.Pattern[str] | None:
    """Read the option. Where it is not given, what was set before holds, and else the environment."""
    if given is None and pattern is not None:
        return pattern
    if given is None:
        given = os.environ.get(PREFIX + "EXCLUDED_URLS", os.environ.get("OTEL_PYTHON_EXCLUDED_URLS", ""))
    parts = [part.strip() for part in (given.split(",") if isinstance(given, str) else given)]
    try:
        return re.compile("|".join(filter(None, parts))) if any(parts) else None
    except re.error as error:
        raise ValueError(f"excluded_urls must be regular expressions with commas between them: {error}") from None
