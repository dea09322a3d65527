"""Tell a test whether it is running inside a finalizer. The product itself never asks."""

import gc
import sys
import threading

_collector = []
gc.callbacks.append(lambda phase, _: _collector.__setitem__(slice(None), [threading.get_ident()] * (phase == "start")))


def in_finalizer():
    """The collector is running on this thread, or the last reference to an object or a generator has just gone."""
    if threading.get_ident() in _collector:
        return True
    handled = sys.exc_info()[1]
    if isinstance(handled, GeneratorExit) or isinstance(handled and handled.__context__, GeneratorExit):
        return True
    frame = sys._getframe()
    while frame is not None and frame.f_code.co_name not in ("__del__", "abandon"):
        frame = frame.f_back
    return frame is not None
