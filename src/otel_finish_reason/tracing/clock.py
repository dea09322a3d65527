"""A background thread that lives only while there is something to wait for."""

from __future__ import annotations

import _thread
import time
from collections.abc import Callable

from ..interrupts import pass_on_interrupt
from . import forks
from .faults import report

_TICK = 0.05
_LONGEST_TICK = 0.5


class Clock:
    """Calls `tick` again and again, for as long as `is_needed` says so."""

    def __init__(self, tick: Callable[[], object], is_needed: Callable[[], bool]) -> None:
        self._tick = tick
        self._is_needed = is_needed
        self._running = _thread.allocate_lock()
        forks.watched.add(self)

    def start(self) -> bool:
        """Make sure that it runs. False: the interpreter is exiting, or out of threads."""
        if self._running.acquire(blocking=False):
            try:
                # `threading.Thread` takes locks and copies the context, neither of which is safe in a finalizer.
                _thread.start_new_thread(self._run, ())
            except RuntimeError as error:
                pass_on_interrupt(error)
                self._running.release()
                return False
        return True

    def after_fork(self) -> None:
        self._running = _thread.allocate_lock()

    def _run(self) -> None:
        pause = _TICK
        while True:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_TICK)
            try:
                self._tick()
            except Exception as error:
                report("writing a record that had waited", error)
            if not self._is_needed():
                self._running.release()
                # Work that came just before the release found the thread still running.
                if not (self._is_needed() and self._running.acquire(blocking=False)):
                    return
