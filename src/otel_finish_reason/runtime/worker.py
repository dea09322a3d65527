"""The one background thread, and the queue of steps that are not safe to run where they arise.

A finalizer can run at any allocation, on any thread, even inside the interpreter's own change to a context variable.
To start or end a span there crashes Python 3.10 and 3.11, and other people's code may deadlock on a lock that the
thread has already. Nothing here tries to detect a finalizer. Work that may arise in one always goes on the queue, and
the thread, a flush or the end of a scope takes it off.
"""

from __future__ import annotations

import _thread
import threading
import time
from collections.abc import Callable
from contextvars import Context
from queue import SimpleQueue

from . import forks
from .faults import report
from .interrupts import pass_on_interrupt

Step = Callable[[], object]
Run = Callable[[Step], None]
"""A way to run a step that calls other people's code: `worker.run_now` or `worker.put_off`."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


class Worker:
    """Its thread lives only while there is something to do."""

    def __init__(self) -> None:
        self.after_fork()
        forks.watched.add(self)

    def after_fork(self) -> None:
        """Start empty, since what was queued is the parent's to do."""
        self._queue: SimpleQueue[Step] = SimpleQueue()
        self._ticks: set[Step] = set()
        self._threads_in_a_step: set[int] = set()
        self._is_running = _thread.allocate_lock()
        self._is_draining = threading.RLock()

    def put_off(self, step: Step) -> None:
        """Queue a step. This is safe anywhere."""
        self._queue.put(step)
        self._start()

    def run_now(self, step: Step) -> None:
        """Run a step, unless this thread is inside another, whose locks it might need."""
        if (thread := _thread.get_ident()) in self._threads_in_a_step:
            self.put_off(step)
            return
        try:
            self._threads_in_a_step.add(thread)
            step()
        finally:
            self._threads_in_a_step.discard(thread)

    def at_next_tick(self, step: Step) -> bool:
        """Have the thread run a step once, within half a second. False: the interpreter can start no thread."""
        self._ticks.add(step)
        return self._start()

    def drain(self, patience: float = 0) -> None:
        """Run the queued steps here. If another thread is doing so, wait at most `patience` seconds for it."""
        if (patience or not self._queue.empty()) and self._is_draining.acquire(timeout=patience):
            try:
                while not self._queue.empty():
                    self._run(self._queue.get_nowait())
            finally:
                self._is_draining.release()

    def _run(self, step: Step) -> None:
        try:
            Context().run(step)  # it has nothing to do with the span or the scope that is current here
        except Exception as error:
            report("finishing a call in the background", error)

    def _start(self) -> bool:
        if self._is_running.acquire(blocking=False):
            try:
                # `threading.Thread` takes locks and copies the context, neither of which is safe in a finalizer.
                _thread.start_new_thread(self._work, ())
            except RuntimeError as error:
                pass_on_interrupt(error)
                self._is_running.release()
                return False
        return True

    def _work(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            for step in self._ticks.copy():
                self._ticks.discard(step)
                self._run(step)
            self.drain()
            if not self._has_work():
                self._is_running.release()
                # Work that came just before the release found the thread still running, and started no other.
                if not (self._has_work() and self._is_running.acquire(blocking=False)):
                    return

    def _has_work(self) -> bool:
        return bool(self._ticks) or not self._queue.empty()


worker = Worker()
