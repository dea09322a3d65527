"""Switch the capture on and off."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from opentelemetry import trace

from ..tracing.compatibility import UnsupportedSDK
from ..tracing.faults import logger
from ..tracing.options import Options
from ..tracing.processor import FinishReasonProcessor
from ..tracing.registration import register, unregister
from . import exclusion
from .patching import patch_clients, restore_clients

if TYPE_CHECKING:
    from typing_extensions import Unpack

_lock = threading.RLock()


def instrument(
    *,
    tracer_provider: trace.TracerProvider | None = None,
    excluded_urls: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> FinishReasonProcessor:
    """Add a `FinishReasonProcessor` to a provider, and read model calls' replies on the HTTP clients.

    Those are httpx, httpx2, requests, aiohttp, botocore and aiobotocore, each hooked when it is imported. A request
    is left alone if its URL holds a match of one of `excluded_urls`: regular expressions, in a list or with commas
    between them.

    The other options are the processor's, over any `OTEL_PYTHON_FINISH_REASON_*` variables. A provider gets one
    processor: where it has one already, the options given here are applied to that. Replies go to the provider
    of the latest call. The default is the global provider, which may also be set afterwards.

    Raises:
        OSError: the audit file cannot be opened.
        ValueError: an option is wrong.
    """
    with _lock:
        pattern = exclusion.pattern_for(excluded_urls)
        processor = register(tracer_provider, options)
        exclusion.pattern = pattern
        patch_clients()
        return processor


def uninstrument() -> None:
    """Undo `instrument`: restore the HTTP clients, and remove the processors that it added.

    A processor with a `downstream` stays, since spans reach their exporter through it.
    """
    with _lock:
        unregister()
        restore_clients()
        exclusion.pattern = None


class FinishReasonInstrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrument(self, *, tracer_provider: trace.TracerProvider | None = None, **_: object) -> None:
        try:
            instrument(tracer_provider=tracer_provider)
        except (OSError, ValueError, UnsupportedSDK) as error:  # raising would stop the instrumentations after this one
            logger.error("otel-finish-reason is off: %s", error)

    def uninstrument(self, **_: object) -> None:
        uninstrument()
