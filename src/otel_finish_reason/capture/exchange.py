"""One request on the wire, from its sending to its record. Every client's replies are read here.

A client shows the exchange each piece of a reply just before the application gets it: through `relay` where the
application iterates, and through `see` where it calls a read method. Nothing is read that it has not asked for.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from copy import copy
from threading import RLock
from typing import Any, TypeVar
from urllib.parse import unquote
from weakref import ref

import msgspec

from ..contract.derive import judge
from ..contract.facts import Facts
from ..contract.policy import Policy
from ..contract.record import Record
from ..interrupts import pass_on_interrupt
from ..providers.values import Fields
from ..tracing.faults import report
from ..tracing.registration import Target, current_target
from ..tracing.wire_call import WireCall
from . import exclusion
from .nomination import Nomination
from .reader import UNREADABLE as UNREADABLE
from .reader import ReplyReader
from .wire_guard import guard_for

T = TypeVar("T")

ABANDONED = "abandoned"

# Chunks are parsed in batches, which costs a fraction of parsing each between the application's own steps.
# One that may end the reply is parsed at once.
_BATCH_CHUNKS = 256
_LARGE_CHUNK = 2048

_sending: ContextVar[ref[Exchange] | None] = ContextVar("finish_reason_sending", default=None)
"""The exchange whose request is being sent. It is held weakly, since tasks and pooled connections inherit it."""


def begin(nomination: Nomination, url: object, body: object) -> Exchange | None:
    """Return the exchange for a nominated request, unless it is excluded or is being read by a client above."""
    if (target := current_target()) is None or (exclusion.pattern and exclusion.pattern.search(str(url))):
        return None
    outer = (sending := _sending.get()) and sending()
    if outer and (request := outer.unanswered_request) and _is_same_request(url, body, *request):
        return None
    return _OpenExchange(target, nomination, (url, body))


def _is_same_request(url: object, body: object, outer_url: object, outer_body: object) -> bool:
    """Tell a transport or a redirect that carries a request on, from a hook or an in-process app that makes its own."""
    if isinstance(body, bytes) and isinstance(outer_body, bytes):
        if body is outer_body:
            return True
        if body != outer_body:
            return False
    return unquote(str(url)) == unquote(str(outer_url))


class Exchange:
    """Used as a context manager around the sending. It raises only the application's interrupt, or for its guard."""

    _call: WireCall | None = None
    """None once the call is over."""
    _decoder: Any = None
    _flushed: Facts | None = None
    _cut_at_flush: Record | None = None
    _interruption: str | None = None
    _last_event_mark = b""

    def __init__(self, target: Target, nomination: Nomination, request: tuple[object, object]) -> None:
        self.unanswered_request: tuple[object, object] | None = request
        """Its URL and its body."""
        self._target = target
        self._reader = ReplyReader(nomination)
        self._lock = RLock()  # a flush or a shutdown reads from another thread
        self._unread: list[bytes] = []
        self.guard = guard_for(self._reader, request[0])

    def __enter__(self) -> None:
        if self.guard is not None:
            self.guard.refuse_after_cut(self._reader.nomination)
        try:
            self._call = WireCall(self._target, self._reader.reply.facts, self)
        except Exception as error:
            report("noting a request", error)
            self.guard = None  # no verdict would ever come
        self._outer = _sending.get()
        _sending.set(ref(self))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.unanswered_request = None
        _sending.set(self._outer)
        if error is not None:
            self.finish(error)

    # What the clients show

    def see_head(self, status: int, headers: Fields) -> bool:
        """Return whether the body is wanted."""
        self.unanswered_request = None
        self._reader.read_head(status, headers)
        if self._reader.reply.done:
            self.finish()
        return self._call is not None

    @property
    def content_encoding(self) -> str | None:
        return self._reader.content_encoding

    def decompress_with(self, decoder: Any) -> None:
        """Have `relay` pass chunks through one of httpx's decoders."""
        self._decoder = decoder

    def see(self, chunk: bytes) -> None:
        """Take the next bytes of the body."""
        try:
            unread = self._unread
            unread.append(chunk)
            may_end = chunk.find(self._last_event_mark) >= 0  # `find` is quicker than `in`
            if may_end or len(unread) >= _BATCH_CHUNKS or len(chunk) >= _LARGE_CHUNK:
                self._catch_up()
        except Exception as error:
            self.fault(error)

    def see_whole(self, body: bytes) -> None:
        self._unread.append(body)
        self.finish()

    def see_event(self, event: dict[str, Any]) -> None:
        """Take an event that botocore has parsed. As a line of JSON it can wait, safe from the application."""
        try:
            if chunk := event.get("chunk"):  # InvokeModel wraps the model's own JSON
                line = chunk["bytes"].replace(b"\n", b" ")
            else:
                try:
                    line = msgspec.json.encode(event)
                except UnicodeEncodeError as error:  # half of a surrogate pair
                    pass_on_interrupt(error)
                    line = json.dumps(event, default=str).encode()
            self.see(line + b"\n")
        except Exception as error:
            self.fault(error)

    def relay(self, pieces: Iterable[T], parsed: bool = False, resumable: bool = False) -> Iterator[T]:
        """Yield a reply's chunks, or its `parsed` events. `resumable`: a later loop can go on where this one stops."""
        seen = self._relay(pieces, self._way_to_see(parsed), resumable)
        return seen if self.guard is None else self.guard.hold(seen)

    def relay_async(self, pieces: AsyncIterable[T], parsed: bool = False, resumable: bool = False) -> AsyncIterator[T]:
        seen = self._relay_async(aiter(pieces), self._way_to_see(parsed), resumable)
        return seen if self.guard is None else self.guard.hold_async(seen)

    def note_interruption(self, error: BaseException) -> None:
        """Note what stopped a read that can be tried again. If none is, that is what ended the call."""
        self._interruption = error_name(error)

    # How the call ends

    def finish(self, error: BaseException | str | None = None) -> None:
        """Record the call, once. `error` is what stopped the reading, where the body did not just end."""
        if self._call is None:
            return
        cut = None
        try:
            with self._lock:
                self._read_rest(is_whole=error is None)
                if (call := self._call) is None:
                    return
                facts = self._reader.facts(error_name(error))
                self._call, self.__class__ = None, Exchange
            if self._flushed is not None:
                cut = self._cut_at_flush or self._add_cut_seen_since_flush(self._flushed, facts)
            elif facts is None:
                call.drop()
            else:
                cut = call.end(facts)
        except Exception as fault:
            report("recording a reply", fault)
        if self.guard is not None:
            self.guard.settle(cut)

    def abandon(self) -> None:
        """The application has closed or dropped the reply, or is shutting down."""
        if self._call is not None:
            self.finish(self._interruption or ABANDONED)

    def flush(self) -> None:
        """Record the call if it has said how it ended. The application may yet read on."""
        with self._lock:
            self._read_unread()
            if (call := self._call) is None or self._flushed is not None or not self._reader.has_ending():
                return
            self._flushed = facts = copy(self._reader.facts(None))
        if facts is not None:
            self._cut_at_flush = call.end(facts)

    def fault(self, error: Exception) -> None:
        """Give up on a reply that we failed to read."""
        self._stop_reading(error)
        self.finish()

    def _relay(self, pieces: Iterable[T], see: Callable[[T], None], resumable: bool) -> Generator[T, None, None]:
        try:
            for piece in pieces:
                see(piece)
                yield piece
        except BaseException as error:
            self._stop_relaying(error, resumable)
            raise
        self.finish()

    async def _relay_async(
        self, pieces: AsyncIterator[T], see: Callable[[T], None], resumable: bool
    ) -> AsyncGenerator[T, None]:
        try:
            async for piece in pieces:
                see(piece)
                yield piece
        except BaseException as error:
            self._stop_relaying(error, resumable)
            if isinstance(error, GeneratorExit) and hasattr(pieces, "aclose"):
                await pieces.aclose()
            raise
        self.finish()

    def _way_to_see(self, parsed: bool) -> Callable[[Any], None]:
        return self.see_event if parsed else self.see if self._decoder is None else self._see_compressed

    def _see_compressed(self, chunk: bytes) -> None:
        try:
            for piece in _pieces(self._decoder.decode(chunk)) if self._call is not None else ():
                self.see(piece)
                if self._call is None:
                    break
        except Exception as error:
            self.fault(error)

    def _stop_relaying(self, error: BaseException, resumable: bool) -> None:
        if resumable and isinstance(error, GeneratorExit):
            self._catch_up()
        else:
            self.finish(error)

    def _catch_up(self) -> None:
        with self._lock:
            self._read_unread()
        if self._reader.reply.done:
            self.finish()

    def _read_unread(self) -> None:
        # The application's thread appends without the lock, so the list is never replaced.
        chunks = self._unread[:]
        del self._unread[: len(chunks)]
        if self._call is None or not chunks:
            return
        reader, is_read = self._reader, False
        try:
            reader.read_bytes(b"".join(chunks))
            is_read = True
        except Exception as error:
            self._stop_reading(error)
        finally:
            if not is_read:  # an interrupt has cost us some of the text
                reader.reply.transcript.text_known = False
        if self.guard is None:  # a guard must know of the finish reason as soon as it comes
            self._last_event_mark = reader.reply.last_event_mark

    def _read_rest(self, is_whole: bool) -> None:
        try:
            if is_whole and self._decoder is not None and not self._reader.reply.done:
                self._unread.extend(_pieces(self._decoder.flush()))
            self._read_unread()
            self._reader.read_end()
        except Exception as error:
            self._stop_reading(error)

    def _stop_reading(self, error: Exception) -> None:
        report("reading a reply", error)
        self._reader.give_up(UNREADABLE)

    def _add_cut_seen_since_flush(self, flushed: Facts, final: Facts | None) -> Record | None:
        """A flush can fall between a stop and the count that belies it. Two records are better than a lost cut."""
        if final is not None and judge(final, Policy()).truncated and not judge(flushed, Policy()).truncated:
            return WireCall(self._target, copy(final), self).end(final)
        return None


class _OpenExchange(Exchange):
    """Records a reply that the application drops. Python loses a signal handler's exception if it lands in a
    finalizer, so an exchange stops being of this class, and having one, when it finishes.
    """

    def __del__(self) -> None:
        self.abandon()


def _pieces(decoded: bytes | Iterable[bytes]) -> Iterable[bytes]:
    """httpx's decoders give bytes, and httpx2's give them in pieces."""
    return (decoded,) if isinstance(decoded, bytes) else decoded


def error_name(error: BaseException | str | None) -> str | None:
    """Name what ended a call. An exception's message is never kept."""
    if isinstance(error, GeneratorExit):
        return ABANDONED
    return type(error).__name__ if isinstance(error, BaseException) else error
