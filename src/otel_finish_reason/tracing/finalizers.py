"""Tell whether we are running inside a finalizer.

The collector runs finalizers at any allocation, even inside the interpreter's own change to a context variable. To
start or end a span there crashes Python 3.10 and 3.11, and can deadlock on a lock that the thread holds already.
"""

from __future__ import annotations

import gc
import sys
import weakref
from collections import OrderedDict
from types import FrameType

# The collector calls `move_to_end(phase, info)`, which leaves the present phase last. A callback written in Python
# would not do: a signal that arrived during the collection would be handled inside it, and its exception lost.
_phases: OrderedDict[str, None] = OrderedDict(start=None, stop=None)
gc.callbacks.append(_phases.move_to_end)  # type: ignore[arg-type]

_FINALIZE = weakref.finalize.__call__.__code__


def collecting() -> bool:
    """Tell whether the garbage collector is running. This is quick, and covers the finalizers that can crash."""
    return next(iter(_phases)) == "stop"


def in_finalizer() -> bool:
    """The same, but also for an object or a generator whose last reference has just gone."""
    if collecting():
        return True
    handled = sys.exc_info()[1]
    if isinstance(handled, GeneratorExit) or isinstance(handled and handled.__context__, GeneratorExit):
        return True
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "__del__" or frame.f_code is _FINALIZE:
            return True
        frame = frame.f_back
    return False
