"""Record why every model call stopped.

PYTEST_DONT_REWRITE: without this word, pytest warns where a plugin's package has been imported before it starts.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .contract.record import Record as Record
    from .recording.entries import Scope as Scope
    from .recording.guard import TruncatedReply as TruncatedReply
    from .recording.scope import scope as scope
    from .sources.block import generation as generation
    from .sources.exporter import JsonlSpanExporter as JsonlSpanExporter
    from .sources.instrument import instrument as instrument
    from .sources.instrument import uninstrument as uninstrument
    from .sources.processor import FinishReasonProcessor as FinishReasonProcessor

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
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        # Names load on first use, so that the command starts without the OpenTelemetry SDK.
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return value
