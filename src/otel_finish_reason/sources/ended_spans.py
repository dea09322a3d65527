"""Records from spans that this process did not watch running: those that reach an exporter."""

from __future__ import annotations

from collections.abc import Mapping
from time import monotonic
from typing import Any

import msgspec

from ..calls.call import Observation
from ..calls.offline import summarise, track
from ..calls.tracker import Due, Tracker
from ..calls.waiting import wait_in_exporter
from ..contract.derive import text_head, without_counts
from ..contract.policy import Policy
from ..contract.record import Record, encode_lines
from ..dialects import SpanView, own_attributes, read_span
from ..otel import sdk
from ..otel.open_spans import is_local_root
from ..runtime import forks
from ..runtime.worker import worker
from ..sinks.audit_file import AuditFile


class EndedSpans:
    def __init__(self, policy: Policy, file: AuditFile | None = None) -> None:
        self.policy = policy
        self.file = file
        self.tracker = Tracker()
        forks.watched.add(self.tracker)

    def add(self, ended: Any, attributes: Mapping[str, Any], noted: Observation | None) -> list[Record]:
        """Take a span, and return the records that are now due. `noted` is what a processor left on it."""
        span = sdk.view_of(ended, attributes)
        span.service = sdk.service_of(ended.resource)
        summary = summarise(span)
        judged = noted.record() if noted else summary.record
        if judged and not self.tracker.withdraw(summary.joined) and summary.span_id != span.span_id:
            judged = None  # it carries a pending span's record, which a flush has made us write already
        due = track(self.tracker, summary, self.policy, wait_in_exporter(summary, is_local_root(ended)))
        if self.tracker.has_unfinished_work and not worker.at_next_tick(self._tick):
            due += self.tracker.expire()
        return [*_records(due), self._under_own_policy(judged, span)] if judged else _records(due)

    def write(self, records: list[Record]) -> bool:
        return not records or self.file is None or self.file.append(encode_lines(records))

    def flush(self, now: float = float("inf")) -> bool:
        """Write the records that have waited until `now`; by default, all."""
        return self.write(_records(self.tracker.expire(now)))

    def _tick(self) -> None:
        self.flush(monotonic())
        if self.tracker.has_unfinished_work:
            worker.at_next_tick(self._tick)

    def _under_own_policy(self, record: Record, span: SpanView) -> Record:
        """Hold a record that was made elsewhere to our own options on what may be written."""
        if not self.policy.token_counts:
            record = without_counts(record)
        head = (record.text_head or _text_on(span)) if self.policy.keep_text else None
        return msgspec.structs.replace(record, text_head=head)


def _records(due: Due) -> list[Record]:
    return [call.main.record() for call in due]


def _text_on(span: SpanView) -> str | None:
    """Read the start of the reply from the library's own attributes, which lie under our verdict."""
    theirs = {key: value for key, value in span.attributes.items() if not key.startswith(own_attributes.PREFIX)}
    found = read_span(msgspec.structs.replace(span, attributes=theirs))
    return text_head(found[0].content) if found and found[0].content else None
