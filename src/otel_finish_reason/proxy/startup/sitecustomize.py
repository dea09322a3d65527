"""`finish-reason run` puts this folder first on `PYTHONPATH`. Any Python may import this file, however old."""

import os
import sys

_this_module, _this_folder = sys.modules.pop(__name__), os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _this_folder]
try:
    import sitecustomize  # type: ignore[import-not-found]  # noqa: F401 - the program's own, which this one has hidden
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this_module)

try:
    from otel_finish_reason.proxy.joining import join
except (ImportError, SyntaxError):
    pass  # the proxy records what this program sends through it
else:
    join()
