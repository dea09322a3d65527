"""Other vendors' agents, which patch the same HTTP clients as we do.

Each either sends nothing or sends to a back end on loopback, and has its look-ups of hosts and cloud metadata off.
"""

import os
import sys
from contextlib import contextmanager

from . import mock_provider


class BackEnd(mock_provider.Handler):
    """Takes whatever an agent sends."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_json({})

    do_GET = do_PUT = do_POST


class Agent:
    """Each has `start()` and a `request()` block in which it traces. One that can undo its patches has `stop()`."""

    def __init__(self, back_end, provider):
        self.back_end, self.provider = back_end, provider


class Elastic(Agent):
    packages = ("elastic-apm",)

    def start(self):
        import elasticapm
        import elasticapm.utils

        elasticapm.utils.fqdn = "localhost"  # or it asks DNS for this machine's name
        off = {"disable_send": True, "central_config": False, "cloud_provider": "none", "metrics_interval": "0s"}
        self.client = elasticapm.Client(service_name="shop", server_url=self.back_end, server_version=(8, 0, 0), **off)
        elasticapm.instrument()

    @contextmanager
    def request(self):
        self.client.begin_transaction("request")
        yield
        self.client.end_transaction("request")

    def stop(self):
        import elasticapm

        elasticapm.uninstrument()


class Datadog(Agent):
    packages = ("ddtrace",)

    def start(self):
        off = ("INSTRUMENTATION_TELEMETRY", "REMOTE_CONFIGURATION", "CRASHTRACKING", "RUNTIME_METRICS", "LLMOBS")
        os.environ.update({f"DD_{name}_ENABLED": "false" for name in off}, DD_TRACE_AGENT_URL=self.back_end)
        os.environ["DD_DOGSTATSD_URL"] = self.back_end.replace("http", "udp")
        import ddtrace

        ddtrace.patch(requests=True, httpx=True, aiohttp=True, urllib3=True, botocore=True, aiobotocore=True)

    def request(self):
        from ddtrace.trace import tracer

        return tracer.trace("request")

    def stop(self):
        for name in ("requests", "httpx", "aiohttp", "urllib3", "botocore", "aiobotocore"):
            sys.modules[f"ddtrace.contrib.internal.{name}.patch"].unpatch()


class Sentry(Agent):
    packages = ("sentry-sdk",)

    def start(self):
        import sentry_sdk

        class Nowhere(sentry_sdk.Transport):
            def capture_envelope(self, envelope):
                pass

        dsn = self.back_end.replace("127.0.0.1", "key@localhost") + "/1"  # it traces no request to the host of its DSN
        sentry_sdk.init(dsn, transport=Nowhere, traces_sample_rate=1.0, server_name="localhost", release="1")

    def request(self):
        import sentry_sdk

        return sentry_sdk.start_span(name="request")


class NewRelic(Agent):
    packages = ("newrelic",)

    def start(self):
        import newrelic.agent
        from newrelic.common import system_info

        system_info._nr_cached_ip_address = ["127.0.0.1"]  # or it points a socket at a public address to learn its own
        settings = newrelic.agent.global_settings()
        settings.enabled = settings.developer_mode = True  # in which it connects to nothing
        settings.license_key, settings.host = "0" * 40, "127.0.0.1"
        for name in vars(settings.utilization):
            if name.startswith("detect_"):
                setattr(settings.utilization, name, False)
        newrelic.agent.initialize()
        self.application = newrelic.agent.register_application(timeout=30)

    def request(self):
        import newrelic.agent

        return newrelic.agent.BackgroundTask(self.application, "request")


class OpenTelemetry(Agent):
    packages = tuple(
        f"opentelemetry-instrumentation-{name}"
        for name in ("aiohttp-client", "botocore", "httpx", "requests", "urllib3")
    )

    def start(self):
        from opentelemetry.instrumentation.aiohttp_client import AioHttpClientInstrumentor
        from opentelemetry.instrumentation.botocore import BotocoreInstrumentor
        from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
        from opentelemetry.instrumentation.requests import RequestsInstrumentor
        from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor

        kinds = (AioHttpClientInstrumentor, BotocoreInstrumentor, HTTPXClientInstrumentor, RequestsInstrumentor)
        self.instrumentors = [kind() for kind in (*kinds, URLLib3Instrumentor)]
        for each in self.instrumentors:
            each.instrument(tracer_provider=self.provider)

    def request(self):
        return self.provider.get_tracer("shop").start_as_current_span("request")

    def stop(self):
        for each in self.instrumentors:
            each.uninstrument()


AGENTS = {kind.__name__: kind for kind in (Elastic, Datadog, Sentry, NewRelic, OpenTelemetry)}
