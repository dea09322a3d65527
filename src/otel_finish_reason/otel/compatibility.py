"""Try the SDK's private names on one span of our own, so that a later SDK cannot make us fail in silence."""

from __future__ import annotations

from functools import cache
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.version import __version__
from opentelemetry.trace import SpanContext

from ..runtime.interrupts import pass_on_interrupt
from . import sdk
from .own_spans import LateSpan


class UnsupportedSDK(RuntimeError):
    """This release of the OpenTelemetry SDK lacks something that we rely on."""


class _Probe(SpanProcessor):
    ended: Any = None

    def on_end(self, span: Any) -> None:
        self.ended = span


@cache
def check_sdk() -> None:
    """Raise UnsupportedSDK unless a span can be read and written as we do it."""
    try:
        probe = _Probe()
        span: Any = LateSpan(SpanContext(1, 1, False), parent=None, resource=Resource({}), processor=probe).start(0)
        span._attributes._dict["probe"] = True
        view = sdk.view_of(span, sdk.attributes_of(span))
        view.service = sdk.service_of(span._resource)
        span._attributes.finish_reason_note = view
        LateSpan.under(span)
        span.end()
        if "probe" not in probe.ended.attributes or probe.ended._attributes.finish_reason_note is not view:
            raise AttributeError("what is written on a span does not reach its exporter")
    except (AttributeError, TypeError, LookupError) as error:
        pass_on_interrupt(error)
        raise UnsupportedSDK(
            f"otel-finish-reason does not work with opentelemetry-sdk {__version__} ({error}). "
            "Upgrade otel-finish-reason, or install an earlier SDK."
        ) from error
