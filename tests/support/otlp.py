"""OTLP receivers on loopback that decode what they are sent."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from .mock_provider import serving


def _plain(value):
    kind = value.WhichOneof("value")
    return [_plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def _spans(request):
    for resource in request.resource_spans:
        for library in resource.scope_spans:
            for span in library.spans:
                attributes = {pair.key: _plain(pair.value) for pair in span.attributes}
                yield {"name": span.name, "span_id": span.span_id.hex(), **attributes}


@contextmanager
def http_receiver(before_reply=lambda: None):
    """Give the endpoint, and the list that spans arrive in as flat dicts."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            before_reply()
            received.extend(_spans(messages.ExportTraceServiceRequest.FromString(body)))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield url, received


@contextmanager
def grpc_receiver():
    received = []

    class Servicer(service.TraceServiceServicer):
        def Export(self, request, context):
            received.extend(_spans(request))
            return messages.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}", received
    finally:
        server.stop(0).wait()
