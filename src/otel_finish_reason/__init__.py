"""Record why every model call stopped.

PYTEST_DONT_REWRITE: without this word, pytest warns where a plugin's package has been imported before it starts.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .contract.record import Record
    from .recording.entries import Scope
    from .recording.guard import TruncatedReply
    from .recording.scope import scope
    from .sources.block import generation
    from .sources.exporter import JsonlSpanExporter
    from .sources.instrument import instrument, uninstrument
    from .sources.processor import FinishReasonProcessor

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
    "FinishReasonProcessor": ".sources.processor",
    "JsonlSpanExporter": ".sources.exporter",
    "Record": ".contract.record",
    "Scope": ".recording.entries",
    "TruncatedReply": ".recording.guard",
    "generation": ".sources.block",
    "instrument": ".sources.instrument",
    "scope": ".recording.scope",
    "uninstrument": ".sources.instrument",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Names load on first use, so that the command starts without the OpenTelemetry SDK.
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return value
