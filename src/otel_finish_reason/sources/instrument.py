"""Switch the capture on and off."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from ..otel.compatibility import UnsupportedSDK
from ..recording import guard
from ..recording.entries import warned_slots
from ..recording.guard import Defaults, OnCut, check_options, check_retry
from ..recording.options import PREFIX, Options, options_from_environment
from ..runtime.faults import logger
from . import registration
from .processor import FinishReasonProcessor
from .replies.clients.patching import hook_clients, unhook_clients
from .replies.learned_caps import learned

if TYPE_CHECKING:
    from typing_extensions import Unpack


def instrument(
    *,
    tracer_provider: trace.TracerProvider | None = None,
    excluded_urls: str | Iterable[str] | None = None,
    on_cut: OnCut | None = None,
    max_cap: int | None = None,
    **options: Unpack[Options],
) -> FinishReasonProcessor:
    """Add a `FinishReasonProcessor` to a provider, and read model calls' replies on the clients.

    Those are httpx, httpx2, requests, aiohttp, botocore, aiobotocore, lm15 and websockets, each hooked when it is
    imported. A request is left alone if its URL holds a match of one of `excluded_urls`: regular expressions, in a list
    or with commas between them.

    `on_cut` and `max_cap` are as in `scope()`, and hold for every call whose scopes do not set them.

    The other options are the processor's. A provider gets one processor. A new one takes its defaults from the
    `OTEL_PYTHON_FINISH_REASON_*` variables, and one that is there already has only the options given here changed.
    Replies go to the provider of the latest call. The default is the global provider, which may also be set
    afterwards. Each call also puts back any hook that another library has removed.

    Raises:
        OSError: the audit file cannot be opened.
        ValueError: an option is wrong.
    """
    with registration.lock:
        target = start_recording(tracer_provider, excluded_urls, on_cut, max_cap, options)
        hook_clients()
        return target.processor


def start_recording(
    tracer_provider: trace.TracerProvider | None,
    excluded_urls: str | Iterable[str] | None,
    on_cut: OnCut | None,
    max_cap: int | None,
    options: Options,
) -> registration.Target:
    """Do all that `instrument` does but hook the clients, for a caller that moves the bytes itself."""
    with registration.lock:
        pattern, defaults = _excluded(excluded_urls), _defaults(on_cut, max_cap)
        if registration.target is not None and registration.target.is_provisional:
            options = options_from_environment() | options
        target = registration.register(tracer_provider, options)
        target.excluded_urls, target.is_provisional, guard.defaults = pattern, False, defaults
        return target


def instrument_provisionally(on_cut: OnCut, max_cap: int | None, options: Options) -> None:
    """Instrument a program before it starts. Its own first `instrument()` still reads the variables that it has set."""
    with registration.lock:
        start_recording(None, None, on_cut, max_cap, options).is_provisional = True
        hook_clients()


def uninstrument() -> None:
    """Undo `instrument`: restore the HTTP clients, and remove the processors that it added.

    A processor with a `downstream` stays, since spans reach their exporter through it.
    """
    with registration.lock:
        registration.unregister()
        unhook_clients()
        guard.defaults = Defaults()
        learned.forget()
        warned_slots.clear()


def _defaults(on_cut: Any, max_cap: Any) -> Defaults:
    """Read `on_cut` and `max_cap`. Where one is not given, what was set before holds, and at first the environment."""
    earlier: tuple[Any, Any] = guard.defaults
    if registration.target is None or registration.target.is_provisional:
        mode, cap = (os.environ.get(PREFIX + name, "").strip() for name in ("ON_CUT", "MAX_CAP"))
        earlier = (mode.lower() or earlier[0], int(cap) if cap.isdecimal() else cap or earlier[1])
    chosen = Defaults(earlier[0] if on_cut is None else on_cut, earlier[1] if max_cap is None else max_cap)
    check_options(*chosen)
    check_retry(*chosen)
    return chosen


def _excluded(given: str | Iterable[str] | None) -> re.Pattern[str] | None:
    """Read `excluded_urls`. Where it is not given, what was set before holds, and else the environment."""
    if given is None and registration.target is not None and registration.target.excluded_urls is not None:
        return registration.target.excluded_urls
    if given is None:
        given = os.environ.get(PREFIX + "EXCLUDED_URLS", os.environ.get("OTEL_PYTHON_EXCLUDED_URLS", ""))
    parts = [part.strip() for part in (given.split(",") if isinstance(given, str) else given)]
    try:
        return re.compile("|".join(filter(None, parts))) if any(parts) else None
    except re.error as error:
        raise ValueError(f"excluded_urls must be regular expressions with commas between them: {error}") from None


class FinishReasonInstrumentor:
    """What `opentelemetry-instrument` loads."""

    def instrument(self, *, tracer_provider: trace.TracerProvider | None = None, **_: object) -> None:
        try:
            instrument(tracer_provider=tracer_provider)
        except (OSError, ValueError, UnsupportedSDK) as error:  # raising would stop the instrumentations after this one
            logger.error("otel-finish-reason is off: %s", error)

    def uninstrument(self, **_: object) -> None:
        uninstrument()
