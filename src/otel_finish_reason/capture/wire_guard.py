"""Under `scope(on_cut=...)`, keep a cut reply from reaching the application as complete.

The count that shows a mislabelled cut comes after the finish reason. So a stream's pieces are held back from its
first finish reason until the call has its verdict. This is the one case in which the capture reads ahead.
"""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any, TypeVar

from ..contract.record import Record
from ..interrupts import pass_on_interrupt
from ..tracing import scope as scopes
from ..tracing.guard import TruncatedReply
from .nomination import Likelihood, Nomination
from .reader import ReplyReader

T = TypeVar("T")


class WireGuard:
    """The guard on one request."""

    def __init__(self, scope: scopes.Scope, reader: ReplyReader, url: object) -> None:
        self._scope = scope
        self._reader = reader
        self._address = str(url).partition("?")[0]
        self._cut: Record | None = None
        self._has_verdict = False
        self._held: deque[Any] = deque()
        self.is_quiet = False
        """A client sets this during a read that must not raise."""

    def refuse_after_cut(self, nomination: Nomination) -> None:
        """Raise in place of sending a further model call, which a router or a retry loop would otherwise pay for."""
        if (cut := scopes.earlier_cut(self._scope)) is None or nomination.is_fetch:
            return
        # A request that only might be a model call may well be the application saving its state.
        if nomination.likelihood >= Likelihood.LIKELY or self._address in scopes.cut_addresses(self._scope):
            raise TruncatedReply(cut)

    def settle(self, cut: Record | None) -> None:
        """Take the verdict: the call's record if it is a cut that the scope stops."""
        self._has_verdict, self._cut = True, self._cut or cut
        if cut is not None:
            scopes.cut_addresses(self._scope).add(self._address)

    @property
    def awaits_verdict(self) -> bool:
        return not self._has_verdict and any(self._reader.reply.reasons.values())

    @property
    def has_cut(self) -> bool:
        return self._cut is not None

    def raise_if_cut(self) -> None:
        if self._cut is not None and not self.is_quiet:
            raise TruncatedReply(self._cut)

    def hold(self, pieces: Generator[T, None, None]) -> Iterator[T]:
        """Pass on pieces that the exchange has seen, keeping back those that come before a verdict."""
        yield from self._release()  # an earlier loop may have stopped among them
        with closing(pieces):
            try:
                for piece in pieces:
                    self._held.append(piece)
                    yield from self._release()
            except TruncatedReply:
                raise
            except Exception as error:
                pass_on_interrupt(error)
                yield from self._release()
                raise
        yield from self._release()

    async def hold_async(self, pieces: AsyncGenerator[T, None]) -> AsyncIterator[T]:
        for piece in self._release():
            yield piece
        async with aclosing(pieces):
            try:
                async for arrived in pieces:
                    self._held.append(arrived)
                    for piece in self._release():
                        yield piece
            except TruncatedReply:
                raise
            except Exception as error:
                pass_on_interrupt(error)
                for piece in self._release():
                    yield piece
                raise
        for piece in self._release():
            yield piece

    def _release(self) -> Iterator[Any]:
        self.raise_if_cut()
        while self._held and not self.awaits_verdict:
            yield self._held.popleft()


def guard_for(reader: ReplyReader, url: object) -> WireGuard | None:
    """Return the guard for a request that is made now, if its scope asks for one."""
    scope = scopes.current_scope() if scopes.in_use else None
    return None if scope is None or scope.on_cut == "record" else WireGuard(scope, reader, url)
