"""Where the work runs: on the caller's executor, on a pool of our own, or in this process."""

from __future__ import annotations

import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

R = TypeVar("R")
_AHEAD_ELSEWHERE = 32
"""Tasks in flight on the caller's executor, whose size is not known."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, executor: Executor | None, jobs: int) -> None:
        self._executor = executor
        self._jobs = min(jobs, 61) if os.name == "nt" else jobs  # Windows takes no more.
        self.are_local = executor is None
        """They share this machine's temporary folder."""

    def are_worth_using(self, *, large: bool) -> bool:
        """Starting a pool costs more than a small job takes."""
        return self._executor is not None or (large and self._jobs > 1)

    def map(self, function: Callable[..., R], tasks: Iterable[tuple[Any, ...]]) -> Generator[R, None, None]:
        """Yield each task's result in order. Only a few run ahead, so that tasks and results do not pile up."""
        from concurrent.futures import BrokenExecutor

        executor = self._started()
        submitted = (executor.submit(function, *task) for task in tasks)
        futures = deque(islice(submitted, 2 * self._jobs if self.are_local else max(self._jobs, _AHEAD_ELSEWHERE)))
        try:
            while futures:
                result = futures.popleft().result()
                futures.extend(islice(submitted, 1))
                yield result
        except BrokenExecutor as error:
            raise ChildProcessError("a worker process was stopped, most likely for want of memory") from error
        finally:
            for future in futures:
                future.cancel()

    def close(self) -> None:
        if self.are_local and self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    def _started(self) -> Executor:
        if self._executor is None:
            from concurrent.futures import ProcessPoolExecutor

            self._executor = ProcessPoolExecutor(self._jobs, initializer=_set_up_worker)
        return self._executor


def _set_up_worker() -> None:
    # Ctrl-C reaches the whole process group, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork has the parent's handler.
    gc.set_threshold(200_000)  # Reading makes millions of containers and no cycles.
