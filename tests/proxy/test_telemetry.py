"""The proxy's spans and metrics."""

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_finish_reason.proxy import telemetry
from support import mock_provider, otlp
from support.proxies import CHAT, chat, fetch, proxying

TRACE, PARENT = "1" * 32, "2" * 16
ON = {"OTEL_TRACES_EXPORTER": "", "OTEL_METRICS_EXPORTER": ""}


def test_spans_and_metrics_go_to_the_back_end_and_continue_the_callers_trace(upstream, tmp_path):
    posted = {}

    class BackEnd(mock_provider.Handler):
        def do_POST(self):
            posted[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.start_reply(200, {"Content-Length": "0"})

    upstream.next("cut prose")
    with (
        mock_provider.serving(BackEnd) as url,
        proxying(upstream.url, tmp_path / "a.jsonl", OTEL_EXPORTER_OTLP_ENDPOINT=url, **ON) as proxy,
    ):
        fetch(proxy.url, CHAT, chat(), {"TraceParent": f"00-{TRACE}-{PARENT}-01"})
        fetch(proxy.url, CHAT, chat(), {"traceparent": "nonsense"})
    [resource] = ExportTraceServiceRequest.FromString(posted["/v1/traces"]).resource_spans
    cut, other = (span for scope in resource.scope_spans for span in scope.spans)
    assert (cut.trace_id.hex(), cut.parent_span_id.hex(), other.parent_span_id) == (TRACE, PARENT, b"")
    assert [record["span_id"] for record in proxy.records()] == [cut.span_id.hex(), other.span_id.hex()]
    assert upstream.headers[0]["traceparent"] == f"00-{TRACE}-{PARENT}-01"
    assert "finish-reason-proxy" in str(resource.resource)
    assert 'string_value: "length"' in str(ExportMetricsServiceRequest.FromString(posted["/v1/metrics"]))


def test_grpc_and_a_variable_for_one_signal(upstream, tmp_path):
    upstream.next("cut prose")
    with otlp.grpc_receiver() as (url, spans):
        variables = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        with proxying(upstream.url, tmp_path / "a.jsonl", **variables, **ON) as proxy:
            fetch(proxy.url, CHAT, chat())
    assert [span["span_id"] for span in spans] == [proxy.records()[0]["span_id"]]


@pytest.mark.parametrize(
    "variables", [{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "none"}]
)
def test_nothing_is_exported_unless_the_variables_ask_for_it(monkeypatch, variables):
    for name, value in (ON | variables).items():
        monkeypatch.setenv(name, value)
    assert telemetry._exporter("TRACES", "trace_exporter", "OTLPSpanExporter") is None
