"""One request and its reply, from the sending to the record. It knows no transport.

Begin with a request's facts, `read_head`, `feed` each chunk of the body, and `end`. Once it has begun, nothing here
raises but the application's own interrupt.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from copy import copy
from threading import RLock
from weakref import ref

from opentelemetry import context

from ...calls.call import Call
from ...contract.derive import judge
from ...contract.facts import Facts
from ...contract.record import Record
from ...providers.values import Fields
from ...recording import entries
from ...recording.guard import TruncatedReply, stops
from ...runtime.faults import report
from ..registration import Target
from .nomination import Nomination
from .reader import ABANDONED, UNREADABLE, ReplyReader, error_name

Decompress = Callable[[bytes], Iterable[bytes]]

_BATCH_BYTES = 48 * 2**10
"""Chunks are read in batches, which costs a fraction of reading each between the application's own steps."""

_MOST_ADDRESSES = 1024
_model_addresses: OrderedDict[int, None] = OrderedDict()
"""The hash of each URL that has given a model's reply, where the request alone did not show that it would."""


class Exchange:
    """Making one notes the request. It raises `TruncatedReply` for a model call in a block that has had a cut."""

    cut: Record | None = None
    """The call's record, once that is known to be a cut which its guard stops."""
    decompress: Decompress | None = None
    """A client sets this where its chunks are still in the reply's `Content-Encoding`."""
    interruption: str | None = None
    """What stopped a read that can be tried again. If none is, that is what ended the call."""
    _call: Call | None = None
    """None once the call is over."""
    _flushed: Facts | None = None
    _unread_size = 0

    def __init__(self, target: Target, nomination: Nomination, url: object) -> None:
        self._scope = scope = entries.current_entry() if entries.in_use else None
        self._address = None if nomination.is_unmistakable else hash(str(url).partition("?")[0])
        self.is_guarded = scope is not None and bool(scope.guards)
        # A router or a retry loop would pay for the cut again. But in doubt it is the application saving its state.
        is_model_call = nomination.is_unmistakable or (self._address in _model_addresses and not nomination.is_fetch)
        if is_model_call and scope is not None and (cut := scope.earlier_cut) is not None:
            raise TruncatedReply(cut)
        self.reader = ReplyReader(nomination)
        self._lock = RLock()  # a flush or a shutdown reads from another thread
        self._unread: list[bytes] = []
        target.refresh()
        self._target, self._recorder, self._context = target, target.processor.recorder, context.get_current()
        self._call = self._begin(nomination.facts)

    def abandon_with(self, owner: object) -> None:
        """Abandon the reply if nothing is left that could read it through `owner`."""
        self._owner: ref[object] | None = ref(owner, self._on_drop)

    def read_head(self, status: int, headers: Fields) -> bool:
        """Return whether the body is wanted."""
        self.reader.read_head(status, headers)
        if self.reader.is_done:
            self.end()
        return self._call is not None

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes of the body."""
        try:
            for piece in (chunk,) if self.decompress is None else self.decompress(chunk):
                if self._call is None:
                    return
                self._unread.append(piece)
                self._unread_size += len(piece)
                for mark in self.reader.marks:
                    # A guard has to know of the finish reason as soon as it comes. `find` is quicker than `in`.
                    if piece.find(mark) >= 0 or self._unread_size >= _BATCH_BYTES or self.is_guarded:
                        self._catch_up()
                        break
        except Exception as error:
            self.fail(error)

    def awaits_verdict(self) -> bool:
        """Tell whether what has been fed might be a cut reply that looks finished."""
        return self._call is not None and self.reader.may_be_ending()

    def end(self, error: BaseException | None = None) -> None:
        """Record the call, once. `error` is what stopped the reading, where the body did not just end."""
        if self._call is not None:
            self._end(None if error is None else error_name(error), is_abandoned=isinstance(error, GeneratorExit))

    def abandon(self) -> None:
        """The application has closed or dropped the reply, or is shutting down. This is safe in a finalizer."""
        if self._call is not None:
            self._end(self.interruption or ABANDONED, is_abandoned=True)

    def flush(self) -> None:
        """Record the call if it has said how it ended. Under a guard the reader is already waiting for the verdict."""
        with self._lock:
            self._read_unread()
            if (call := self._call) is None or self.is_guarded or self._flushed or not self.reader.has_ending():
                return
            self._flushed = facts = copy(self.reader.facts(None))
        if facts is not None:
            self._record(call, facts, is_abandoned=False)

    def fail(self, error: Exception) -> None:
        """Give up on a reply because of a fault of ours."""
        report("reading a reply", error)
        self.reader.give_up(UNREADABLE)
        self.end()

    def _on_drop(self, _owner: object) -> None:
        self.abandon()

    def _begin(self, facts: Facts) -> Call:
        return self._recorder.begin(
            facts, self, within=self._context, resource=self._target.resource, scope=self._scope
        )

    def _end(self, error_type: str | None, is_abandoned: bool) -> None:
        try:
            with self._lock:
                self._read_unread(is_last=True)
                if (call := self._call) is None:
                    return
                facts = self.reader.facts(error_type)
                self._call = self._owner = self.decompress = None
            if self._flushed is None:
                self._record(call, facts, is_abandoned)
            elif facts is not None and self._is_truncated(facts) and not self._is_truncated(self._flushed):
                # The flush fell between a stop and the count that belies it. Two records are better than a lost cut.
                self._record(self._begin(facts), facts, is_abandoned)
        except Exception as fault:
            report("recording a reply", fault)

    def _record(self, call: Call, facts: Facts | None, is_abandoned: bool) -> None:
        target, scope = self._target, self._scope
        if self._address is not None and self.reader.is_known:
            _model_addresses[self._address] = None
            if len(_model_addresses) > _MOST_ADDRESSES:
                _model_addresses.popitem(last=False)
        seen = call.main
        try:
            self._recorder.end(
                call,
                facts,
                within=self._context,
                provider=target.provider,
                tracer=target.tracer,
                is_abandoned=is_abandoned,
            )
        finally:
            if scope is not None and scope.guards and stops(scope.guards[-1].on_cut, seen.verdict):
                self.cut = seen.record()
                scope.stop_for(self.cut)  # inside a `generation()` block, the record itself comes later

    def _is_truncated(self, facts: Facts) -> bool:
        return judge(facts, self._recorder.policy).truncated

    def _catch_up(self) -> None:
        with self._lock:
            self._read_unread()
        if self.reader.is_done:
            self.end()

    def _read_unread(self, is_last: bool = False) -> None:
        # The application's thread appends without the lock, so the list is never replaced.
        chunks, self._unread_size = self._unread[:], 0
        del self._unread[: len(chunks)]
        if self._call is None or not (chunks or is_last):
            return
        is_read = False
        try:
            self.reader.read_bytes(b"".join(chunks), is_last)
            is_read = True
        except Exception as error:
            report("reading a reply", error)
            self.reader.give_up(UNREADABLE)
        finally:
            if not is_read:  # an interrupt has cost us some of the text
                self.reader.lose_text()
