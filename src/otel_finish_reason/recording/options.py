"""The one value that holds a processor's options, from keywords or from `OTEL_PYTHON_FINISH_REASON_*` variables."""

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

PREFIX = "OTEL_PYTHON_FINISH_REASON_"
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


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


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise ValueError("write true or false")
    return _FLAGS[text.lower()]


def _names(text: str) -> tuple[str, ...]:
    return tuple(name for part in text.split(",") if (name := part.strip()))


def _pairs(text: str) -> dict[str, str]:
    pairs = [name.rpartition("=") for name in _names(text)]
    if not all(key.strip() and value.strip() for key, _, value in pairs):
        raise ValueError("write KEY=VALUE pairs with commas between them")
    return {key.strip(): value.strip() for key, _, value in pairs}


RECORD_OPTIONS: dict[str, Callable[[str], Any]] = {
    "slots": _pairs,
    "reasons": _pairs,
    "require": _names,
    "token_counts": _flag,
    "keep_text": _flag,
    "fsync": _flag,
}
_VARIABLES = RECORD_OPTIONS | {"audit": str, "labels": _names, "truncated_is_error": _flag, "on_violation": str.lower}


def options_from_environment() -> Any:
    """Return the `Options` that variables set. An empty variable sets nothing."""
    options = {}
    for name, read in _VARIABLES.items():
        if text := os.environ.get(PREFIX + name.upper(), "").strip():
            try:
                options[name] = read(text)
            except ValueError as error:
                raise ValueError(f"{PREFIX}{name.upper()} is {text!r}: {error}") from None
    return options
