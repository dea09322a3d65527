"""The span processor."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ..contract.policy import Policy
from ..dialects import stored
from . import sdk
from .faults import report
from .judge import Judge


class FinishReasonProcessor(sdk.SpanHooks):
    """Add the finish reason, the token budget and a verdict to every generation's span.

    Every exporter on the provider sees the attributes, whether it was added before this processor or after.

    Args:
        audit: a JSONL file that has each call's record by the time `span.end()` returns. `%Y`, `%m`, `%d` and
            `%H` in it stand for the time in UTC.
        slots: model-name patterns, with shell wildcards, and the slot that each stands for. The first match holds.
        reasons: native stop values of your own, and the reason that each means.
        require: facts whose absence is a violation: `finish_reason`, `output_tokens`, `max_tokens`.
        token_counts: False writes no count or cap anywhere.
        keep_text: True puts the first 2 KiB of each reply in its record.
        truncated_is_error: True sets a truncated generation's status to ERROR.
        fsync: True syncs the audit file after each write, against power loss.
        on_violation: `"tag"` marks a violating span. `"reject"` also sends it to `quarantine` in place of
            `downstream`.
        downstream: a processor that is given the spans. Do not add it to the provider as well.
        quarantine: an exporter for rejected spans, called on the thread that ends them.

    Raises:
        OSError: the audit file cannot be opened.
        ValueError: an option is wrong.
    """

    def __init__(
        self,
        *,
        audit: str | os.PathLike[str] | None = None,
        slots: Mapping[str, str] | None = None,
        reasons: Mapping[str, str] | None = None,
        require: Iterable[str] | str = (),
        token_counts: bool = True,
        keep_text: bool = False,
        truncated_is_error: bool = False,
        fsync: bool = False,
        on_violation: Literal["tag", "reject"] = "tag",
        downstream: SpanProcessor | None = None,
        quarantine: SpanExporter | None = None,
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {}
        self.before_shutdown: Callable[[], None] | None = None
        self.configure(
            audit=audit,
            slots=slots,
            reasons=reasons,
            require=require if isinstance(require, str) else tuple(require),
            token_counts=token_counts,
            keep_text=keep_text,
            truncated_is_error=truncated_is_error,
            fsync=fsync,
            on_violation=on_violation,
            downstream=downstream,
            quarantine=quarantine,
        )

    def configure(self, **changes: Any) -> None:
        """Change some of the options. If they are wrong, the old ones stay."""
        if self.options and (unknown := changes.keys() - self.options.keys()):
            raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
        options = self.options | changes
        if options == self.options:
            return
        _check_routing(options["on_violation"], options["downstream"], options["quarantine"])
        policy = Policy(
            **{name: options[name] for name in ("slots", "reasons", "require", "token_counts", "keep_text")}
        )
        judge = Judge(self, policy, options["audit"], options["fsync"], options["truncated_is_error"])
        if self.options:
            self.judge.recorder.close()
        self.options = options
        self.judge: Judge = judge
        self.ending = judge.ending
        self.watched_spans, self.watched_traces = judge.recorder.ledger.beneath, judge.runs.traces
        self.downstream = options["downstream"]
        self._quarantine: SpanExporter | None = options["quarantine"]

    def route(self, span: ReadableSpan, downstream: SpanProcessor) -> None:
        if not self._rejects(span):
            downstream.on_end(span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Write the records that are waiting for another span, and flush `downstream` and `quarantine`."""
        steps = [partial(part.force_flush, timeout_millis) for part in self._parts()]
        return _run_all("flushing", [self.judge.recorder.flush, *steps])

    def shutdown(self) -> None:
        """Write what is outstanding, and shut down `downstream` and `quarantine`."""
        steps = [self.before_shutdown, self.judge.recorder.close, *(part.shutdown for part in self._parts())]
        _run_all("shutting down", filter(None, steps))

    def _parts(self) -> list[SpanProcessor | SpanExporter]:
        return [part for part in (self.downstream, self._quarantine) if part is not None]

    def _rejects(self, span: ReadableSpan) -> bool:
        """Send a violating span to the quarantine. Return whether it was taken."""
        if self._quarantine is None or self.options["on_violation"] != "reject":
            return False
        if sdk.attributes_of(span).get(stored.CONTRACT) != stored.VIOLATED or not span.context.trace_flags.sampled:
            return False
        if sdk.is_local_root(span) and sdk.children_of(self.live(span.context.span_id)):
            return False  # its trace would have no root
        try:
            return sdk.export_quietly(self._quarantine, span) is SpanExportResult.SUCCESS
        except Exception as error:
            report("sending a span to the quarantine", error)
            return False


def _check_routing(on_violation: str, downstream: object, quarantine: object) -> None:
    if on_violation not in ("tag", "reject"):
        raise ValueError(f'on_violation is "tag" or "reject", not {on_violation!r}')
    if on_violation == "reject" and (downstream is None or quarantine is None):
        raise ValueError(
            'on_violation="reject" needs both downstream= and quarantine=, since it can keep a span only from the '
            "processor that it wraps. Where the exporters are someone else's (opentelemetry-instrument, Logfire, "
            "Langfuse), use the Collector's reject overlay in collector-config/."
        )
    if downstream is not None and not hasattr(downstream, "on_end"):
        raise ValueError("downstream is a span processor: wrap an exporter in BatchSpanProcessor")
    if quarantine is not None and not hasattr(quarantine, "export"):
        raise ValueError("quarantine is a span exporter, such as ConsoleSpanExporter")


def _run_all(doing: str, steps: Iterable[Callable[[], object]]) -> bool:
    succeeded = True
    for step in steps:
        try:
            succeeded &= step() is not False
        except Exception as error:
            report(doing, error)
            succeeded = False
    return succeeded
