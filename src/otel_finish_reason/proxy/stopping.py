"""When the proxy is to stop, and how long open calls may take after that."""

import math
from time import monotonic, sleep

POLL_SECONDS = 0.05
"""A signal handler cannot safely take a lock, so those who wait for the stop look at it this often."""


class Stop:
    def __init__(self, grace_seconds: float) -> None:
        self._grace_seconds = grace_seconds
        self.has_begun, self.deadline = False, math.inf

    def begin(self) -> None:
        self.has_begun, self.deadline = True, min(self.deadline, monotonic() + self._grace_seconds)

    def on_signal(self, _number: int, _frame: object) -> None:
        """The first signal lets open calls finish, and a second ends them."""
        if self.has_begun:
            self.deadline = 0
        self.begin()

    def wait(self) -> None:
        while not self.has_begun:
            sleep(POLL_SECONDS)
