"""The processor's options, and what is built from them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ..contract.policy import Policy
from ..contract.record import Record
from .audit_file import AuditFile
from .faults import report
from .labels import Labeller
from .metrics import Metrics, metrics_on

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.sdk.trace import SpanProcessor
    from opentelemetry.sdk.trace.export import SpanExporter


class Options(TypedDict, total=False):
    """`FinishReasonProcessor` documents each."""

    audit: str | os.PathLike[str] | None
    slots: Mapping[str, str] | None
    reasons: Mapping[str, str] | None
    require: Iterable[str] | str
    token_counts: bool
    keep_text: bool
    truncated_is_error: bool
    fsync: bool
    labels: Iterable[str] | str
    on_generation: Callable[[Record], object] | None
    meter_provider: MeterProvider | None
    on_violation: Literal["tag", "reject"]
    downstream: SpanProcessor | None
    quarantine: SpanExporter | None


ROUTING_OPTIONS = ("on_violation", "downstream", "quarantine")
_POLICY_OPTIONS = ("slots", "reasons", "require", "token_counts", "keep_text")


class Settings:
    """One set of options, checked and ready for use. A change of options replaces it whole."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        _check_routing(*(options[name] for name in ROUTING_OPTIONS))
        self.policy = Policy(**{name: options[name] for name in _POLICY_OPTIONS})
        self.labeller = Labeller(options["labels"])
        self.on_generation: Callable[[Record], object] | None = _checked_callback(options["on_generation"])
        self.truncated_is_error: bool = options["truncated_is_error"]
        self.metrics = _metrics(options["meter_provider"])
        self.file = None if options["audit"] is None else AuditFile(options["audit"], fsync=options["fsync"])
        self.path = self.file.pattern if self.file else None
        self.takes_records = self.file is not None or self.on_generation is not None
        """A record is built only where something takes it."""


def _checked_callback(callback: Any) -> Any:
    if callback is not None and (not callable(callback) or iscoroutinefunction(callback)):
        raise ValueError("on_generation is a plain function that takes a Record; nothing would await a coroutine")
    return callback


def _metrics(provider: MeterProvider | None) -> Metrics | None:
    if provider is not None and not hasattr(provider, "get_meter"):
        raise ValueError("meter_provider is an OpenTelemetry MeterProvider")
    try:
        return metrics_on(provider)
    except Exception as error:  # someone else's provider is no reason to lose the records
        report("making the metrics", error)
        return None


def _check_routing(on_violation: str, downstream: object, quarantine: object) -> None:
    if on_violation not in ("tag", "reject"):
        raise ValueError(f'on_violation is "tag" or "reject", not {on_violation!r}')
    if on_violation == "reject" and (downstream is None or quarantine is None):
        raise ValueError(
            'on_violation="reject" needs both downstream= and quarantine=, since it can keep a span only from the '
            "processor that it wraps. Where the exporters are someone else's, as under opentelemetry-instrument or a "
            "vendor's SDK, use the Collector's reject overlay in collector-config/."
        )
    if downstream is not None and not hasattr(downstream, "on_end"):
        raise ValueError("downstream is a span processor: wrap an exporter in BatchSpanProcessor")
    if quarantine is not None and not hasattr(quarantine, "export"):
        raise ValueError("quarantine is a span exporter, such as ConsoleSpanExporter")
