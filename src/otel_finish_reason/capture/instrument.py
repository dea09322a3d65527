"""Switch the capture on and off."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from opentelemetry import trace

from ..tracing import sdk
from ..tracing.environment import options_from_environment
from ..tracing.faults import logger, report
from ..tracing.processor import FinishReasonProcessor
from . import botocore_hook, httpx_hook
from .exchange import Target

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor
    from opentelemetry.sdk.trace.export import SpanExporter
    from typing_extensions import Unpack

    class Options(TypedDict, total=False):
        audit: str | os.PathLike[str] | None
        slots: Mapping[str, str] | None
        reasons: Mapping[str, str] | None
        require: Iterable[str] | str
        token_counts: bool
        keep_text: bool
        truncated_is_error: bool
        fsync: bool
        on_violation: Literal["tag", "reject"]
        downstream: SpanProcessor | None
        quarantine: SpanExporter | None


_HOOKS = {"httpx": httpx_hook.patches, "httpx2": httpx_hook.patches, "botocore.endpoint": botocore_hook.patches}

_lock = threading.RLock()
_target: Target | None = None
_added: list[Target] = []
"""The targets whose processor `instrument` made."""
_patched: dict[tuple[type, str], tuple[Any, Any]] = {}
"""For each method, the original and our wrapper."""


def instrument(
    *, tracer_provider: trace.TracerProvider | None = None, **options: Unpack[Options]
) -> FinishReasonProcessor:
    """Add a `FinishReasonProcessor` to a provider, and read model calls' replies on httpx, httpx2 and botocore.

    The options are the processor's, over any `OTEL_PYTHON_FINISH_REASON_*` variables. A provider gets one
    processor: where it has one already, the options given here are applied to that. Replies go to the provider
    of the latest call. The default is the global provider, which may also be set afterwards.

    Raises:
        OSError: the audit file cannot be opened.
        ValueError: an option is wrong.
    """
    global _target
    provider: trace.TracerProvider | None = tracer_provider or trace.get_tracer_provider()
    if not hasattr(provider, "add_span_processor"):
        if tracer_provider is not None and tracer_provider is not trace.get_tracer_provider():
            raise ValueError("tracer_provider takes no span processors: pass an opentelemetry.sdk.trace.TracerProvider")
        provider = None
    with _lock:
        if _target is not None:
            _target.follow_global()
        if _target is not None and (_target.provider is provider or (provider is None and _target.awaits_global)):
            _target.processor.configure(**options)
        elif processor := processor_on(provider):
            processor.configure(**options)
            _target = Target(processor, provider)
        else:
            chosen: dict[str, Any] = {**options_from_environment(), **options}
            _target = Target(FinishReasonProcessor(**chosen), provider)
            _added.append(_target)
        _patch()
        return _target.processor


def uninstrument() -> None:
    """Undo `instrument`: restore the HTTP clients, and remove the processors that it added.

    A processor with a `downstream` stays, since spans reach their exporter through it.
    """
    global _target
    with _lock:
        _target = None
        for (owner, name), (original, wrapper) in list(_patched.items()):
            if vars(owner).get(name) is wrapper:  # under someone else's wrapper, ours stays and does nothing
                setattr(owner, name, original)
                del _patched[owner, name]
        while _added:
            target = _added.pop()
            if target.processor.downstream is None:
                target.processor.judge.recorder.close()
                sdk.remove_processor(target.provider, target.processor)


def current_target() -> Target | None:
    return _target


def processor_on(provider: trace.TracerProvider | None) -> FinishReasonProcessor | None:
    """Return the processor that judges a provider's spans."""
    return next((each for each in sdk.processors_of(provider) if isinstance(each, FinishReasonProcessor)), None)


def _patch() -> None:
    for module, patches in _HOOKS.items():
        try:
            for owner, name, wrap in patches(import_module(module), current_target):
                if (owner, name) not in _patched:
                    original = vars(owner)[name]
                    _patched[owner, name] = (original, wrap(original))
                    setattr(owner, name, _patched[owner, name][1])
        except ImportError:
            continue
        except Exception as error:
            report(f"hooking into {module}", error)


class FinishReasonInstrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrument(self, *, tracer_provider: trace.TracerProvider | None = None, **_: object) -> None:
        try:
            instrument(tracer_provider=tracer_provider)
        except (OSError, ValueError) as error:  # raising would stop the instrumentations after this one
            logger.error("otel-finish-reason is off: %s", error)

    def uninstrument(self, **_: object) -> None:
        uninstrument()
