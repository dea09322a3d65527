"""A line of progress on a terminal, once the work has proved long."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FIRST_AFTER, _THEN_EVERY = 0.5, 0.1  # seconds


@contextmanager
def progress_line() -> Iterator[Callable[[int, int | None], None] | None]:
    """Yield the function that shows progress, or None where standard error is not a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    due, width = time.monotonic() + _FIRST_AFTER, 0

    def show(done: int, total: int | None) -> None:
        nonlocal due, width
        if time.monotonic() >= due:
            share = f" of {total / 1e6:.0f} MB ({min(done / total, 1):.0%})" if total else " MB"
            line = f"read {done / 1e6:.0f}{share}"
            due, width = time.monotonic() + _THEN_EVERY, max(width, len(line))
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(f"\r{' ' * width}\r", end="", file=sys.stderr, flush=True)
