"""A real provider with our processor on it, and ways to make spans and read what came out."""

import json
from contextlib import contextmanager
from hashlib import sha256

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SynchronousMultiSpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_finish_reason import FinishReasonProcessor, instrument


def chat(reason="stop", cap=64, output=12, *, id=None, model="gpt-4o-mini", text=None, arguments=None, **more):
    """Return a generation's attributes under the conventions. None leaves one out."""
    parts = [] if text is None else [{"type": "text", "content": text}]
    parts += [] if arguments is None else [{"type": "tool_call", "name": "save", "arguments": arguments}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.request.max_tokens": cap,
        "gen_ai.response.id": id,
        "gen_ai.response.finish_reasons": reason and [reason],
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.input_tokens": output and 21,
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]) if parts else None,
    }
    return {key: value for key, value in (attributes | more).items() if value is not None}


def digest(text):
    return sha256(text.encode()).hexdigest()


def read_records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def pick(record, *keys):
    return tuple(record.get(key) for key in keys)


class Rig:
    """`capture` also reads replies. The exporter comes first, so that it is the harder order."""

    def __init__(self, path, capture=False, provider=None, **options):
        self.path = path
        self.memory = InMemorySpanExporter()
        self.provider = provider or TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.memory))
        if capture:
            self.processor = instrument(tracer_provider=self.provider, audit=path, **options)
        else:
            self.processor = FinishReasonProcessor(audit=path, **options)
            self.provider.add_span_processor(self.processor)

    @property
    def records(self):
        return read_records(self.path)

    @property
    def record(self):
        (record,) = self.records
        return record

    @property
    def spans(self):
        return self.memory.get_finished_spans()

    def span(self, name):
        (span,) = [span for span in self.spans if span.name == name]
        return span

    def start(self, attributes=None, parent=None, *, name="chat", library="library"):
        """Start a span under `parent`: by default the current span, and none for False."""
        context = None if parent is None else trace.set_span_in_context(parent) if parent else Context()
        return self.provider.get_tracer(library).start_span(name, context, attributes=attributes)

    def emit(self, attributes, parent=None, **naming):
        span = self.start(attributes, parent, **naming)
        span.end()
        return span

    @contextmanager
    def current(self, name="agent.run", attributes=None, library="app"):
        with self.provider.get_tracer(library).start_as_current_span(name, attributes=attributes) as span:
            yield span


class Copying(SynchronousMultiSpanProcessor):
    """Treats its processors as Logfire does: they are not told that a span is ending, and get a plain copy of it."""

    def _on_ending(self, span):
        pass

    def on_end(self, span):
        kept = ("name", "context", "parent", "resource", "events", "status", "start_time", "end_time")
        parts = {name: getattr(span, name) for name in (*kept, "instrumentation_scope")}
        super().on_end(ReadableSpan(attributes=dict(span.attributes), **parts))


class Buffering(Copying):
    """The same with tail sampling: the copies come at `release()`, when the spans themselves are gone."""

    def __init__(self):
        super().__init__()
        self.held = []

    def on_end(self, span):
        self.held.append(span)

    def release(self):
        while self.held:
            super().on_end(self.held.pop(0))
