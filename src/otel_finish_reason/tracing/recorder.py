"""A ledger made safe for threads, with the file that its records go to and the clock that ends its waits."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable

import msgspec

from ..calls.call import Call
from ..calls.ledger import Ledger, says_nothing
from ..calls.offline import sight
from ..contract.derive import text_head, withhold_counts
from ..contract.facts import REQUEST_ONLY
from ..contract.policy import Policy
from ..contract.record import Record, encode_lines
from ..dialects import SpanView, read_span
from ..dialects.stored import SPAN_TYPE
from . import forks
from .audit_file import AuditFile
from .faults import report

WAIT = 5.0
"""Seconds that a record waits for another span of its call."""

STREAM_WAIT = 120.0
"""The same, where that span comes only when a stream has been read."""

_TICK = 0.25


class Recorder:
    """Change `ledger` under `lock`, call its `take` before letting go of it, and `write` what that gave."""

    def __init__(
        self,
        policy: Policy,
        path: str | os.PathLike[str] | None,
        fsync: bool,
        settled: Callable[[Call, Record], None] | None = None,
        flushed: Callable[[], None] | None = None,
    ) -> None:
        self.policy = policy
        self.file = None if path is None else AuditFile(path, fsync=fsync)
        self.path = self.file.pattern if self.file else None
        self.ledger = Ledger(policy, settled)
        self.lock = threading.RLock()  # a finalizer may end a span while its thread holds this
        self._flushed = flushed
        self._clock_runs = False
        forks.watched.add(self)

    def write(self, records: list[Record]) -> bool:
        return not records or self.file is None or self.file.append(encode_lines(records))

    def hold(self, call: Call, until: int, seconds: float) -> None:
        """Keep a call's record back until span `until` ends, for at most this long."""
        self.ledger.hold(call, until, time.monotonic() + seconds)
        if not self._clock_runs:
            try:
                threading.Thread(target=self._run_clock, name="finish-reason-wait", daemon=True).start()
                self._clock_runs = True
            except RuntimeError:  # the interpreter is exiting, or out of threads
                self.ledger.release()

    def flush(self, now: float = float("inf")) -> bool:
        """Write the records that have waited until `now`; by default, all."""
        with self.lock:
            self.ledger.release(now)
            records = self.ledger.take()
        written = self.write(records)
        if self._flushed is not None:
            self._flushed()
        return written

    def close(self) -> None:
        self.flush()
        if self.file is not None:
            self.file.close()

    def ended(self, span: SpanView, local_root: bool, noted: Record | None) -> list[Record]:
        """Take a span that this recorder's owner did not see running. Return the records that are now due."""
        seen = sight(span)
        ledger = self.ledger
        stored = noted or seen.record
        with self.lock:
            if stored and not ledger.forget(seen.joined) and seen.span_id != span.span_id:
                stored = None  # it carries a pending span's record, which a flush has made us write already
            if seen.facts is None:
                ledger.passed(seen, seen.tool)
            else:
                call, record = ledger.sight(seen, seen.facts)
                later = seen.facts.habit in REQUEST_ONLY
                # Whether a sibling or a parent will say more cannot be seen from here.
                if record is not None and says_nothing(record) and (later or seen.pending or not local_root):
                    self.hold(call, span.parent_id, 2 * STREAM_WAIT if seen.pending else STREAM_WAIT if later else WAIT)
                elif record is not None:
                    ledger.settle(call, record)
            records = self.ledger.take()
        if stored:
            records.append(self.adopt(stored, span))
        return records

    def adopt(self, record: Record, span: SpanView) -> Record:
        """Hold a record that was made elsewhere to this recorder's options on what may be written."""
        record = msgspec.structs.replace(record)
        if not self.policy.token_counts:
            withhold_counts(record)
        if not self.policy.keep_text:
            record.text_head = None
        elif record.text_head is None:
            theirs = {key: value for key, value in span.attributes.items() if key != SPAN_TYPE}
            facts = read_span(msgspec.structs.replace(span, attributes=theirs))
            record.text_head = text_head(facts.content) if facts and facts.content else None
        return record

    def after_fork(self) -> None:
        # The calls that were waiting are the parent's to write.
        self.lock, self._clock_runs = threading.RLock(), False
        self.ledger.waiting.clear()
        self.ledger.take()

    def _run_clock(self) -> None:
        while True:
            time.sleep(_TICK)
            try:
                self.flush(time.monotonic())
            except Exception as error:
                report("writing a record that had waited", error)
            with self.lock:
                if not self.ledger.waiting:
                    self._clock_runs = False
                    return
