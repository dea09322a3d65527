"""Reset locks and handles in a forked child, where the threads that held them are gone."""

from __future__ import annotations

import os
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def after_fork(self) -> None: ...


watched: WeakSet[Forkable] = WeakSet()


def _in_child() -> None:
    for item in list(watched):
        item.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
