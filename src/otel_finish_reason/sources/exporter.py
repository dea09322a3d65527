"""The span exporter that writes records."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ..contract.policy import Policy
from ..contract.record import Record
from ..dialects import may_matter, own_attributes
from ..otel import sdk
from ..otel.compatibility import check_sdk
from ..recording.options import RECORD_OPTIONS, options_from_environment
from ..runtime.faults import report
from ..sinks.audit_file import AuditFile
from ..sinks.spans import note_on
from .ended_spans import EndedSpans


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
        check_sdk()
        self._file = AuditFile(path, fsync=fsync)
        self._ended = EndedSpans(policy, self._file)
        self._as_noted = token_counts and not keep_text

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        records: list[Record] = []
        whole = True
        for span in spans:
            try:
                records += self._records_of(span)
            except Exception as error:
                report("reading a span", error)
                whole = False
        try:
            whole &= self._ended.write(records)
        except Exception as error:
            report("writing records", error)
            whole = False
        return SpanExportResult.SUCCESS if whole else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Write the records that are waiting for another span. A provider's own flush does not call this."""
        return self._ended.flush()

    def shutdown(self) -> None:
        self._ended.flush()
        self._file.close()

    def _records_of(self, span: ReadableSpan) -> Sequence[Record]:
        note = note_on(span)
        if note is not None and note.audit == self._file.pattern:
            return ()  # the processor writes this call to the same file
        noted = None if note is None else note.seen
        attributes = sdk.attributes_of(span)
        if noted and self._as_noted and not noted.policy.keep_text and own_attributes.JOINED not in attributes:
            return (noted.record(),)
        if not self._ended.tracker.watched_spans and not may_matter(span.name, attributes):
            return ()
        return self._ended.add(span, attributes, noted)


class EnvironmentExporter(JsonlSpanExporter):
    """The exporter behind `OTEL_TRACES_EXPORTER=finish_reason_jsonl`. Keywords from a configuration file win."""

    def __init__(self, **given: Any) -> None:
        found = options_from_environment()
        options = {name: value for name, value in found.items() if name in RECORD_OPTIONS}
        super().__init__(**{"path": found.get("audit", "generations.jsonl"), **options, **given})
