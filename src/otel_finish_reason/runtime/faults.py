"""Faults of ours are logged once and never reach the application."""

from __future__ import annotations

import logging
import traceback

from .interrupts import pass_on_interrupt

logger = logging.getLogger("otel_finish_reason")
_reported: set[tuple[str, type]] = set()


def report(doing: str, error: BaseException) -> None:
    """Log a kind of fault the first time, or raise it again if it is the application's own interrupt.

    An exception's message may quote a reply, so it is left out.
    """
    pass_on_interrupt(error)
    if (doing, type(error)) not in _reported:
        _reported.add((doing, type(error)))
        frames = traceback.extract_tb(error.__traceback__)[-4:]
        where = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
        logger.error("%s while %s (%s). The application is not affected.", type(error).__name__, doing, where)
