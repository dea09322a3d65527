"""Put a processor on a tracer provider, and keep it there: the tracing half of `instrument()`."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from . import scope as scopes
from . import sdk
from .environment import options_from_environment
from .faults import report
from .options import ROUTING_OPTIONS, Options
from .own_spans import OWN_SCOPE
from .processor import FinishReasonProcessor

_lock = threading.RLock()


class Target:
    """Where captured calls go: a processor, and the provider that it is on."""

    def __init__(self, processor: FinishReasonProcessor, provider: trace.TracerProvider | None) -> None:
        """Without a provider, use one of our own until the application sets the global one."""
        self.processor = processor
        self.awaits_global = provider is None
        self._use(provider or TracerProvider())

    @property
    def has_audience(self) -> bool:
        """Whether anything but our own processor would see a span."""
        return self.processor.downstream is not None or self._processors != (self.processor,)

    def refresh(self) -> None:
        """Move to the global provider if it has been set, and notice a provider that has changed."""
        if self.awaits_global and _takes_processors(provider := trace.get_tracer_provider()):
            with _lock:
                if self.awaits_global:
                    self.awaits_global = False
                    sdk.remove_processor(self.provider, self.processor)
                    self._use(provider)
        elif sdk.processors_of(self.provider) is not self._processors:
            # A vendor that is configured a second time puts a new provider inside its own.
            with _lock:
                if self is _target:
                    self._use(self.provider)

    def _use(self, provider: trace.TracerProvider) -> None:
        present = sdk.processors_of(provider)
        is_new = provider is not getattr(self, "provider", None)
        # A provider that is not the SDK's does not show its processors, and is given ours once.
        if self.processor not in present and (is_new or sdk.processor_of_provider(provider) is not None):
            sdk.add_processor(provider, self.processor)
            scopes.processors.add(self.processor)
        self.provider = provider
        self.tracer = provider.get_tracer(OWN_SCOPE)
        self.resource = getattr(sdk.unwrapped(provider), "resource", None)
        self._processors = sdk.processors_of(provider)


_target: Target | None = None
_made: list[Target] = []
"""The targets whose processor `register` made."""


def register(tracer_provider: trace.TracerProvider | None, options: Options) -> FinishReasonProcessor:
    """Give a provider its one processor, with these options, and send captured calls there from now on."""
    global _target
    provider: trace.TracerProvider | None = tracer_provider or trace.get_tracer_provider()
    if not _takes_processors(provider):
        if tracer_provider is not None and tracer_provider is not trace.get_tracer_provider():
            raise ValueError("tracer_provider takes no span processors: pass an opentelemetry.sdk.trace.TracerProvider")
        provider = None
        _follow_global_provider()
    with _lock:
        if _target is not None:
            _target.refresh()
        if _target is not None and (_target.provider is provider or (provider is None and _target.awaits_global)):
            _target.processor.configure(**options)
        elif processor := processor_on(provider):
            processor.configure(**options)
            _target = Target(processor, provider)
        else:
            _target = Target(_new_processor(options, _target), provider)
            _made.append(_target)
        scopes.processors.add(_target.processor)
        return _target.processor


def unregister() -> None:
    """Remove the processors that `register` made. One with a `downstream` stays, since spans go out through it."""
    global _target
    with _lock:
        _target = None
        while _made:
            target = _made.pop()
            if target.processor.downstream is None:
                target.processor.close()
                sdk.remove_processor(target.provider, target.processor)


def current_target() -> Target | None:
    return _target


def processor_on(provider: trace.TracerProvider | None) -> FinishReasonProcessor | None:
    """Return the processor that judges a provider's spans."""
    return next((each for each in sdk.processors_of(provider) if isinstance(each, FinishReasonProcessor)), None)


def _new_processor(options: Options, earlier: Target | None) -> FinishReasonProcessor:
    chosen: dict[str, Any] = {**options_from_environment(), **options}
    if earlier is None or earlier.processor not in scopes.processors:
        return FinishReasonProcessor(**chosen)
    # Replies now go to the new processor. Unless it has a file of its own, they must still reach the first one's.
    first = earlier.processor
    if "audit" not in options:
        inherited = {name: value for name, value in first.options.items() if name not in ROUTING_OPTIONS}
        chosen = {**chosen, **inherited, **options}
    processor = FinishReasonProcessor(**chosen)
    if processor.recorder.settings.path == first.recorder.settings.path:
        processor.use_calls(first.recorder.calls)
    return processor


def _takes_processors(provider: object) -> bool:
    return hasattr(provider, "add_span_processor")


@cache
def _follow_global_provider() -> None:
    """Where the API cannot tell us that the provider is set, it is noticed at the next call on the wire."""
    sdk.after_global_provider_is_set(_global_provider_was_set)


def _global_provider_was_set() -> None:
    try:
        for target in tuple(_made):
            target.refresh()
    except Exception as error:
        report("following the global tracer provider", error)
