"""Records, and real spans in each format that the command reads."""

import gzip
import io
import json
import sys
from base64 import b64decode
from itertools import count

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason.audit.convert import convert
from otel_finish_reason.audit.scan import Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ABSENT = object()
CUT = {"finish_reason": "length", "output_tokens": 100, "truncated": True}
_ids = count(1)


def record(**changes):
    """Return a record that keeps the contract, but for `changes`."""
    values = {
        "span_type": "generation",
        "span_id": f"g{next(_ids)}",
        "parent_run_id": "run_1",
        "model_slot": "coder",
        "finish_reason": "stop",
        "max_tokens": 100,
        "output_tokens": 40,
        "prompt_tokens": 900,
        "truncated": False,
        "tool_call_open": False,
        "text_sha256": "aa11",
        "ended_at": "2026-09-16T14:00:00Z",
    }
    return {key: value for key, value in (values | changes).items() if value is not ABSENT}


def jsonl(values):
    return b"".join(json.dumps(value).encode() + b"\n" for value in values)


def save(folder, content, name="audit.jsonl"):
    """Write bytes, or values as JSON lines."""
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else jsonl(content))
    return path


def converted(*paths, **options):
    chunks = []
    problems = convert(Source(paths=paths, **options), chunks.append)
    assert problems == []
    return [json.loads(line) for line in b"".join(chunks).splitlines()]


def traced(work, *processors):
    """Return the spans that `work(provider)` makes."""
    provider = TracerProvider(resource=Resource({"service.name": "agent"}), shutdown_on_exit=False)
    memory = InMemorySpanExporter()
    for processor in (*processors, SimpleSpanProcessor(memory)):
        provider.add_span_processor(processor)
    work(provider)
    provider.force_flush()
    return memory.get_finished_spans()


def chat_spans(*reasons, **attributes):
    """Return a run's spans: a call with a cap of 64 for each reason, and then the root."""

    def work(provider):
        tracer = provider.get_tracer("app")
        with tracer.start_as_current_span("run"):
            for reason in reasons:
                facts = {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.request.model": "gpt-4o",
                    "gen_ai.request.max_tokens": 64,
                    "gen_ai.request.temperature": 0.0,
                    "gen_ai.usage.input_tokens": 20,
                    "gen_ai.usage.output_tokens": 64 if reason == "length" else 10,
                    **({"gen_ai.response.finish_reasons": [reason]} if reason else {}),
                }
                tracer.start_span("chat", attributes=facts | attributes).end()

    return traced(work)


def otlp(spans):
    """Return a batch as the specification has it in JSON: ids in hex, and enums as integers."""
    batch = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for group in batch["resourceSpans"]:
        for span in (span for scoped in group["scopeSpans"] for span in scoped["spans"]):
            span.update({key: b64decode(span[key]).hex() for key in span if key.endswith("Id")})
    return batch


def protobuf(spans):
    return encode_spans(spans).SerializeToString()


def prefixed(messages):
    return b"".join(len(message).to_bytes(4, "big") + message for message in messages)


def console(spans):
    out = io.StringIO()
    ConsoleSpanExporter(out=out).export(spans)
    return out.getvalue().encode()


def _batches(spans):
    return [spans[start : start + 3] for start in range(0, len(spans), 3)]


SPAN_FORMATS = {
    "json lines": lambda spans: jsonl(map(otlp, _batches(spans))),
    "json document": lambda spans: json.dumps(otlp(spans), indent=2).encode(),
    "json with base64 ids": lambda spans: jsonl([{"batches": MessageToDict(encode_spans(spans))["resourceSpans"]}]),
    "json in a wrapper": lambda spans: jsonl([{"result": otlp(spans)}]),
    "json in gzip": lambda spans: gzip.compress(jsonl(map(otlp, _batches(spans)))),
    "json in zstd messages": lambda spans: prefixed(zstd.compress(jsonl([otlp(some)])) for some in _batches(spans)),
    "protobuf": lambda spans: prefixed(map(protobuf, _batches(spans))),
    "protobuf in zstd": lambda spans: zstd.compress(prefixed(map(protobuf, _batches(spans)))),
    "protobuf in zstd messages": lambda spans: prefixed(zstd.compress(protobuf(some)) for some in _batches(spans)),
    "console": console,
    "console with CRLF": lambda spans: console(spans).replace(b"\n", b"\r\n"),
    "console on single lines": lambda spans: "".join(span.to_json(indent=None) + "\n" for span in spans).encode(),
}
