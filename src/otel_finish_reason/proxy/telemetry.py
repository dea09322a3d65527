"""Set up the recording of a proxy's calls, with the back end that the `OTEL_*` variables name, if they name one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, cast

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider

from ..recording.guard import OnCut
from ..recording.options import Options
from ..recording.recorder import Recorder, listeners
from ..sources.instrument import start_recording, uninstrument
from ..sources.replies import handover

_GRPC_PORT = ":4317"


@contextmanager
def recording(on_cut: OnCut, max_cap: int | None, **options: Any) -> Iterator[Recorder]:
    """At the end, every record has been written and all else has been exported."""
    # Under an outer `run` this process has been instrumented as any other, but the outer proxy is to see its calls.
    uninstrument()
    listeners.clear()
    handover.proxied.clear()
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "finish-reason-proxy"}))
    with ExitStack() as at_the_end:
        if exporter := _exporter("METRICS", "metric_exporter", "OTLPMetricExporter"):
            from opentelemetry.sdk.metrics import MeterProvider
            from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

            meters = MeterProvider([PeriodicExportingMetricReader(exporter)], resource, shutdown_on_exit=False)
            at_the_end.callback(meters.shutdown)
            options["meter_provider"] = meters
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        if exporter := _exporter("TRACES", "trace_exporter", "OTLPSpanExporter"):
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            provider.add_span_processor(BatchSpanProcessor(exporter))
        processor = start_recording(provider, None, on_cut, max_cap, cast(Options, options)).processor
        at_the_end.callback(provider.shutdown)
        yield processor.recorder


def _exporter(signal: str, module: str, class_name: str) -> Any:
    def setting(name: str) -> str:
        values = (os.environ.get(f"OTEL_EXPORTER_OTLP_{each}", "").strip() for each in (f"{signal}_{name}", name))
        return next(filter(None, values), "")

    if not (endpoint := setting("ENDPOINT")) or os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip() == "none":
        return None
    # SDKs differ in their default protocol, and the port tells which was meant.
    is_grpc = setting("PROTOCOL") == "grpc" if setting("PROTOCOL") else endpoint.rstrip("/").endswith(_GRPC_PORT)
    package = f"opentelemetry.exporter.otlp.proto.{'grpc' if is_grpc else 'http'}"
    return getattr(import_module(f"{package}.{module}"), class_name)()
