"""No span and no audit line is lost."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue
from urllib.error import HTTPError

import pytest
from fleet.otlp import chat, request, span
from fleet.servers import Collector, eventually
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest


@pytest.mark.parametrize("end", [Collector.stop, Collector.kill], ids=["SIGTERM", "SIGKILL"])
def test_back_end_down_collector_restarted_back_end_returns(start_collector, jaeger, end):
    jaeger.stop()
    collector = start_collector(backend_endpoint=jaeger.url)
    calls, others = [], []

    def send():
        for _ in range(25):
            calls.extend(chat("length", 64) for _ in range(10))
            others.extend(span() for _ in range(10))
            collector.send(request(calls[-10:] + others[-10:]))

    send()
    end(collector)
    collector.start()
    send()
    jaeger.start()

    sent = {one["span_id"] for one in calls + others}
    assert len(sent) == 1000
    assert eventually(lambda: set(jaeger.search("agent")), sent.__eq__) == sent
    assert [one["spanId"] for one in collector.audit()] == [one["span_id"] for one in calls]


def test_rotation_keeps_every_span(start_collector):
    collector = start_collector(audit_megabytes=1)
    calls = [chat() for _ in range(4000)]
    for start in range(0, len(calls), 200):
        collector.send(request(calls[start : start + 200]))
    assert list(collector.audit_folder.glob("generations.otlp-*-size.jsonl"))
    assert [one["spanId"] for one in collector.audit()] == [one["span_id"] for one in calls]


def test_a_full_queue_asks_the_sender_to_retry(start_collector):
    collector = start_collector(queue_bytes=20_000)
    with pytest.raises(HTTPError, match="503"):
        for _ in range(100):
            collector.send(request([span({"padding": "x" * 1000})]))


def test_the_back_end_gets_the_headers_from_the_environment(start_collector):
    seen = Queue()

    class Backend(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.put((self.path, self.headers["Authorization"], self.headers["X-Team"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        collector = start_collector(
            backend_endpoint=f"http://127.0.0.1:{server.server_port}/otlp",
            backend_headers='{"Authorization": "Basic a2V5OnZhbHVl==", "X-Team": "7"}',
        )
        collector.send(request([span()]))
        assert seen.get(timeout=30) == ("/otlp/v1/traces", "Basic a2V5OnZhbHVl==", "7")
    assert "a2V5OnZhbHVl" not in collector.log.read_text()


@pytest.mark.parametrize("through_router", [False, True])
def test_metrics_and_logs_reach_the_back_end_as_they_came(start_collector, through_router):
    arrived = Queue()

    class BackEnd(BaseHTTPRequestHandler):
        def do_POST(self):
            arrived.put((self.path, gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    gauge = {"name": "queue.depth", "gauge": {"data_points": [{"as_int": 7}]}}
    line = {"body": {"string_value": "started"}}
    sent = {
        "metrics": ExportMetricsServiceRequest(
            resource_metrics=[{"resource": {}, "scope_metrics": [{"scope": {}, "metrics": [gauge]}]}]
        ),
        "logs": ExportLogsServiceRequest(
            resource_logs=[{"resource": {}, "scope_logs": [{"scope": {}, "log_records": [line]}]}]
        ),
    }
    with HTTPServer(("127.0.0.1", 0), BackEnd) as back_end:
        threading.Thread(target=back_end.serve_forever, daemon=True).start()
        collector = start_collector(backend_endpoint=f"http://127.0.0.1:{back_end.server_port}")
        if through_router:
            collector = start_collector(base="router.yaml", shard_1=collector.url, shard_2=collector.url)
        for signal, message in sent.items():
            collector.send(message, signal)
            path, body = arrived.get(timeout=30)
            assert (path, type(message).FromString(body)) == (f"/v1/{signal}", message)
        back_end.shutdown()
