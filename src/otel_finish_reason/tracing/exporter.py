"""The span exporter that writes records."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import MARKERS, stored
from . import sdk
from .faults import report
from .recorder import Recorder


class JsonlSpanExporter(SpanExporter):
    """Append one JSON line for each model call to `path`, and nothing for other spans.

    A span that `FinishReasonProcessor` has judged keeps that verdict. For any other, the record is derived here,
    with options that mean what the processor's do. `token_counts` and `keep_text` govern every record.

    Raises:
        OSError: the file cannot be opened.
        ValueError: an option is wrong.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        slots: Mapping[str, str] | None = None,
        reasons: Mapping[str, str] | None = None,
        require: Iterable[str] | str = (),
        token_counts: bool = True,
        keep_text: bool = False,
        fsync: bool = False,
    ) -> None:
        policy = Policy(slots=slots, reasons=reasons, require=require, token_counts=token_counts, keep_text=keep_text)
        self._recorder = Recorder(policy, path, fsync)
        self._as_noted = token_counts and not keep_text

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        recorder = self._recorder
        records: list[Record] = []
        whole = True
        for span in spans:
            try:
                record, audit = sdk.note_on(span) or (None, None)
                if audit == recorder.path:
                    continue  # the processor writes this call to the same file
                attributes = sdk.attributes_of(span)
                if record and self._as_noted and record.text_head is None and stored.JOINED not in attributes:
                    records.append(record)
                elif recorder.ledger.beneath or not MARKERS.isdisjoint(attributes):
                    records += recorder.ended(sdk.view_of(span, attributes), sdk.is_local_root(span), record)
            except Exception as error:
                report("reading a span", error)
                whole = False
        try:
            whole &= recorder.write(records)
        except Exception as error:
            report("writing records", error)
            whole = False
        return SpanExportResult.SUCCESS if whole else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Write the records that are waiting for another span."""
        return self._recorder.flush()

    def shutdown(self) -> None:
        self._recorder.close()
