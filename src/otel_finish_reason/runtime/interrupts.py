"""Tell an application's interrupt from a fault of ours.

Python runs a signal handler between any two instructions, so its exception (a Celery soft time limit, a SIGALRM
time-out) can start inside any `try` of ours. Every `except` that runs in a service calls `pass_on_interrupt` first.
"""

from __future__ import annotations

from inspect import getargvalues
from types import FrameType


def pass_on_interrupt(error: BaseException) -> None:
    """Raise `error` again if it came from a signal handler."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        if _is_handler(entry.tb_next.tb_frame, interrupted=entry.tb_frame):
            raise error
        entry = entry.tb_next


def _is_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """A handler is given the frame that it interrupted. That holds even if it has been unregistered since."""
    names, rest, _, values = getargvalues(frame)
    arguments = [values.get(name) for name in names]
    if rest is not None and isinstance(values.get(rest), tuple):
        arguments += values[rest]
    return any(argument is interrupted for argument in arguments)
