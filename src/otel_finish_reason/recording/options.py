"""The one value that holds a processor's options."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ..contract.policy import Policy
from ..contract.record import Record

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.sdk.trace import SpanProcessor
    from opentelemetry.sdk.trace.export import SpanExporter


class Options(TypedDict, total=False):
    """`FinishReasonProcessor` documents each. One that is absent has its default."""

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


def checked(options: Mapping[str, Any]) -> Options:
    """Refuse wrong options. Those of the policy and of the labeller are checked when these are made."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
    callback, meters = options.get("on_generation"), options.get("meter_provider")
    if callback is not None and (not callable(callback) or iscoroutinefunction(callback)):
        raise ValueError("on_generation is a plain function that takes a Record; nothing would await a coroutine")
    if meters is not None and not hasattr(meters, "get_meter"):
        raise ValueError("meter_provider is an OpenTelemetry MeterProvider")
    _check_routing(options.get("on_violation", "tag"), options.get("downstream"), options.get("quarantine"))
    # Options are read again at each change, which would find an iterator empty.
    return cast(Options, {name: tuple(each) if isinstance(each, Iterator) else each for name, each in options.items()})


def policy_of(options: Mapping[str, Any]) -> Policy:
    return Policy(**{name: options[name] for name in _POLICY_OPTIONS if name in options})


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
