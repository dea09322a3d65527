"""The body that `urllib3` gives to `requests` and to `botocore`."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from wrapt import ObjectProxy

from ..exchange import Exchange


def tapped(body: Any, exchange: Exchange) -> Any:
    """Return a stand-in that shows the exchange whatever is read from it."""
    return (_StreamTap if hasattr(body, "stream") else _FileTap)(body, exchange)


class _FileTap(ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, body: Any, exchange: Exchange) -> None:
        super().__init__(body)
        self._self_exchange = exchange
        self._self_rest: BytesIO | None = None
        """What a guard has read ahead."""

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        return self._read("read", amt, *args, to_the_end=amt is None or amt < 0, **kwargs)

    def read1(self, *args: Any, **kwargs: Any) -> bytes:
        return self._read("read1", *args, **kwargs)

    def readline(self, *args: Any) -> bytes:
        return self._read("readline", *args)

    def readlines(self, hint: int = -1) -> list[bytes]:
        lines, size = [], 0
        while not 0 < hint <= size and (line := self.readline()):
            lines.append(line)
            size += len(line)
        return lines

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def __iter__(self) -> Iterator[bytes]:
        return self._self_exchange.relay(self._self_rest or self.__wrapped__, resumable=True)

    def __enter__(self) -> _FileTap:
        self.__wrapped__.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._self_exchange.abandon()
        self.__wrapped__.close()

    def _read(self, method: str, *args: Any, to_the_end: bool = False, **kwargs: Any) -> bytes:
        exchange, guard = self._self_exchange, self._self_exchange.guard
        try:
            if self._self_rest is not None:
                data: bytes = getattr(self._self_rest, method)(*args[:1])
            else:
                data = getattr(self.__wrapped__, method)(*args, **kwargs)
                exchange.see(data)
                if guard is not None and guard.awaits_verdict:
                    exchange.see(rest := self.__wrapped__.read(None, **kwargs))
                    self._self_rest, to_the_end = BytesIO(rest), True
                if to_the_end or not (data or args[:1] == (0,)):
                    exchange.finish()
        except BaseException as error:
            exchange.finish(error)
            raise
        if guard is not None:
            guard.raise_if_cut()
        return data


class _StreamTap(_FileTap):
    """`requests` looks for `stream`, and reads as from a file where an adapter's body has none."""

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._self_exchange.relay(self.__wrapped__.stream(*args, **kwargs), resumable=True)

    def read_chunked(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._self_exchange.relay(self.__wrapped__.read_chunked(*args, **kwargs), resumable=True)
