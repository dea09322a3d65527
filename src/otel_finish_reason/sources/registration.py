"""Put a processor on a tracer provider, and keep it there: the tracing half of `instrument()`."""

from __future__ import annotations

import re
import threading
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from wrapt import wrap_function_wrapper

from ..otel import sdk
from ..otel.own_spans import OWN_SCOPE, Tracing
from ..recording.options import ROUTING_OPTIONS, Options, checked, options_from_environment
from ..recording.recorder import Recorder, recorders
from ..runtime.faults import report
from .processor import FinishReasonProcessor

lock = threading.RLock()


class Target:
    """Where captured calls go: a processor, and the provider that it is on."""

    is_provisional = False
    """`finish-reason run` has made it, and the program has not called `instrument()` itself."""

    def __init__(self, processor: FinishReasonProcessor, provider: trace.TracerProvider | None) -> None:
        """Without a provider, use one of our own until the application sets the global one."""
        self.processor = processor
        self.awaits_global = provider is None
        self.excluded_urls: re.Pattern[str] | None = None
        """A request is left alone if its URL holds a match of this."""
        self.use(provider or TracerProvider())

    def refresh(self) -> None:
        """Move to the global provider if it has been set, and notice a provider that has changed."""
        if self.awaits_global and hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
            with lock:
                if self.awaits_global:
                    self.awaits_global = False
                    sdk.remove_processor(self.provider, self.processor)
                    self.use(provider)
        elif sdk.processors_of(self.provider) is not self._processors:
            # A vendor that is configured a second time puts a new provider inside its own.
            with lock:
                if self is target:
                    self.use(self.provider)

    def use(self, provider: trace.TracerProvider) -> None:
        present = sdk.processors_of(provider)
        is_new = provider is not getattr(self, "provider", None)
        # A provider that is not the SDK's does not show its processors, and is given ours once.
        if self.processor not in present and (is_new or sdk.processor_of_provider(provider) is not None):
            sdk.add_processor(provider, self.processor)
            recorders.add(self.processor.recorder)
        sdk.tell_processors_early(sdk.processor_of_provider(provider))
        self.provider = provider
        processors = sdk.processors_of(provider)
        has_audience = self.processor.recorder.downstream is not None or processors != (self.processor,)
        tracer = provider.get_tracer(OWN_SCOPE) if has_audience else None
        self.tracing = Tracing(provider, getattr(sdk.unwrapped(provider), "resource", None), tracer)
        self._processors = processors


target: Target | None = None
"""That of the latest `register`."""
_made: list[Target] = []
"""The targets whose processor `register` made."""


def register(tracer_provider: trace.TracerProvider | None, options: Options) -> Target:
    """Give a provider its one processor, with these options, and send captured calls there from now on."""
    global target
    provider: trace.TracerProvider | None = tracer_provider or trace.get_tracer_provider()
    if not hasattr(provider, "add_span_processor"):
        if tracer_provider is not None and tracer_provider is not trace.get_tracer_provider():
            raise ValueError("tracer_provider takes no span processors: pass an opentelemetry.sdk.trace.TracerProvider")
        provider = None
        _follow_global_provider()
    with lock:
        if target is not None:
            target.refresh()
        if target is not None and (target.provider is provider or (provider is None and target.awaits_global)):
            _change_options(target.processor.recorder, options)
            target.use(target.provider)
        elif processor := processor_on(provider):
            _change_options(processor.recorder, options)
            target = Target(processor, provider)
        else:
            target = Target(_new_processor(options, target), provider)
            _made.append(target)
        recorders.add(target.processor.recorder)
        return target


def unregister() -> None:
    """Remove the processors that `register` made. One with a `downstream` stays, since spans go out through it."""
    global target
    with lock:
        target = None
        while _made:
            made = _made.pop()
            if made.processor.recorder.downstream is None:
                made.processor.close()
                sdk.remove_processor(made.provider, made.processor)


def processor_on(provider: trace.TracerProvider | None) -> FinishReasonProcessor | None:
    """Return the processor that judges a provider's spans."""
    return next((each for each in sdk.processors_of(provider) if isinstance(each, FinishReasonProcessor)), None)


def _change_options(recorder: Recorder, changes: Options) -> None:
    if (options := checked({**recorder.options, **changes})) != recorder.options:
        recorder.configure(options)


def _new_processor(options: Options, earlier: Target | None) -> FinishReasonProcessor:
    chosen: dict[str, Any] = {**options_from_environment(), **options}
    if earlier is None or earlier.processor.recorder not in recorders:
        return FinishReasonProcessor(**chosen)
    # Replies now go to the new processor. Unless it has a file of its own, they must still reach the first one's.
    first = earlier.processor.recorder
    if "audit" not in options:
        inherited = {name: value for name, value in first.options.items() if name not in ROUTING_OPTIONS}
        chosen = {**chosen, **inherited, **options}
    processor = FinishReasonProcessor(**chosen)
    if processor.recorder.path == first.path:  # a call that both see must be in that file once
        processor.recorder.calls = first.calls
        processor.recorder.configure(processor.recorder.options)
    return processor


@cache
def _follow_global_provider() -> None:
    """Where the API cannot tell us that the provider is set, it is noticed at the next call on the wire."""

    def set_and_follow(wrapped: Any, _instance: object, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        try:
            for made in tuple(_made):
                made.refresh()
        except Exception as error:
            report("following the global tracer provider", error)

    # Applications import `set_tracer_provider` by name, so the function that is wrapped is the one that it calls.
    if hasattr(trace, "_set_tracer_provider"):
        wrap_function_wrapper(trace, "_set_tracer_provider", set_and_follow)
