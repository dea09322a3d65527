"""Record why every model call stopped."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .capture.instrument import instrument, uninstrument
    from .capture.manual import generation
    from .contract.record import Record
    from .tracing.exporter import JsonlSpanExporter
    from .tracing.guard import TruncatedReply
    from .tracing.processor import FinishReasonProcessor
    from .tracing.scope import Scope, scope

__all__ = [
    "FinishReasonProcessor",
    "JsonlSpanExporter",
    "Record",
    "Scope",
    "TruncatedReply",
    "generation",
    "instrument",
    "scope",
    "uninstrument",
]

_HOMES = {
    "FinishReasonProcessor": ".tracing.processor",
    "JsonlSpanExporter": ".tracing.exporter",
    "Record": ".contract.record",
    "Scope": ".tracing.scope",
    "TruncatedReply": ".tracing.guard",
    "generation": ".capture.manual",
    "instrument": ".capture.instrument",
    "scope": ".tracing.scope",
    "uninstrument": ".capture.instrument",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Names load on first use, so that the command starts without the OpenTelemetry SDK.
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return value
