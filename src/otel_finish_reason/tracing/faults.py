"""Faults of ours are logged once and never reach the application."""

from __future__ import annotations

import logging
import traceback

logger = logging.getLogger("otel_finish_reason")
_reported: set[tuple[str, type]] = set()


def report(doing: str, error: BaseException) -> None:
    """Log a kind of fault the first time. An exception's message may quote a reply, so it is left out."""
    if (doing, type(error)) not in _reported:
        _reported.add((doing, type(error)))
        frames = traceback.extract_tb(error.__traceback__)[-4:]
        where = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
        logger.error("%s while %s (%s). The application is not affected.", type(error).__name__, doing, where)
