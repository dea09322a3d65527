"""How a guard stops a whole reply on httpx.

SDKs read the body inside their retry loop, where an exception would send the request again. So the first `read`
finishes, and the guard raises from every later way to the content, which they use once that loop is over.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ..wire_guard import WireGuard


def guard_response(response: Any, guard: WireGuard) -> None:
    response._finish_reason_guard, response._finish_reason_was_read = guard, False
    response.__class__ = _guarded(response.__class__)


@cache
def _guarded(base: Any) -> type:
    class Response(base):  # type: ignore[misc]
        _finish_reason_guard: WireGuard
        _finish_reason_was_read: bool

        @property
        def content(self) -> Any:
            """`text` and `json` come through here."""
            self._finish_reason_guard.raise_if_cut()
            return base.content.fget(self)

        def read(self) -> Any:
            with self._reading():
                return base.read(self)

        async def aread(self) -> Any:
            with self._reading():
                return await base.aread(self)

        def iter_bytes(self, *args: Any, **kwargs: Any) -> Any:
            self._finish_reason_guard.raise_if_cut()
            return base.iter_bytes(self, *args, **kwargs)

        def aiter_bytes(self, *args: Any, **kwargs: Any) -> Any:
            self._finish_reason_guard.raise_if_cut()
            return base.aiter_bytes(self, *args, **kwargs)

        @contextmanager
        def _reading(self) -> Iterator[None]:
            guard = self._finish_reason_guard
            guard.is_quiet, self._finish_reason_was_read = not self._finish_reason_was_read, True
            try:
                guard.raise_if_cut()
                yield
            finally:
                guard.is_quiet = False
            if not guard.has_cut:  # a whole reply is handed back as httpx made it
                self.__class__ = base
                del self._finish_reason_guard, self._finish_reason_was_read

    return Response
