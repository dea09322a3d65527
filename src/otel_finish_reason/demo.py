"""A coding agent's patch is cut at the cap on a green span. The replies are scripted; the rest is the product."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Tracer

from .recording.guard import OnCut, TruncatedReply
from .recording.scope import scope
from .sources.instrument import instrument, uninstrument
from .sources.replies.clients.hooks import Client
from .sources.replies.clients.transport import Request

Say = Callable[[str], None]

_CAP, _MAX_CAP = 1024, 4096


class _Turn(NamedTuple):
    slot: str
    prompt_tokens: int
    output_tokens: int
    """What the whole reply needs."""
    tool: str | None
    text: str
    """The tool's arguments, where there is a tool."""


_SCRIPT = (
    _Turn("planner", 412, 57, None, "Rename load() to read() in app.py."),
    _Turn("coder", 903, 24, "read_file", '{"path": "app.py"}'),
    _Turn("coder", 3188, 1407, "search_replace", '{"path": "app.py", "search": "load(", "replacement": "read("}'),
)


def run(audit: Path, say: Say) -> None:
    """Play the run, tell it through `say`, and append its records to `audit`."""
    provider = TracerProvider(resource=Resource.create({"service.name": "finish-reason-demo"}))
    say("A coding agent is asked for a refactor. The replies are scripted: no model is called.")
    if os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        say("Its spans go to the OTLP endpoint set in the environment.")
        provider.add_span_processor(BatchSpanProcessor(_otlp_exporter()))
    _run_agent(provider, say, "record", audit)
    say("It looks like a model that writes bad JSON. The records say otherwise.")


def run_guarded(say: Say) -> None:
    say('The same run inside scope(on_cut="raise"):')
    try:
        _run_agent(TracerProvider(), say, "raise")
    except TruncatedReply as cut:
        say(f"  TruncatedReply: {cut}")
        say("The half-written tool call never ran.")


def run_mended(say: Say) -> None:
    say(f'The same run inside scope(on_cut="retry", max_cap={_MAX_CAP}):')
    _run_agent(TracerProvider(), say, "retry")
    say("Only the cut request was sent again, and the agent saw only the whole reply.")


def _run_agent(provider: TracerProvider, say: Say, on_cut: OnCut, audit: Path | None = None) -> None:
    instrument(tracer_provider=provider, audit=audit)
    tracer, max_cap = provider.get_tracer("demo"), _MAX_CAP if on_cut == "retry" else None
    try:
        with scope(run_id="run_19", on_cut=on_cut, max_cap=max_cap), tracer.start_as_current_span("agent.run"):
            for turn in _SCRIPT:
                for call in _call_model(turn, say).get("tool_calls", ()):
                    say(f"    {call['function']['name']} {call['function']['arguments']}")
                    say(f"    {_run_tool(tracer, call['function'])}")
    finally:
        provider.shutdown()
        uninstrument()


def _call_model(turn: _Turn, say: Say) -> Any:
    """Return the reply's message, by way of what `instrument()` puts on an HTTP client."""
    request = {"model": "demo", "messages": [], "max_tokens": _CAP}
    with scope(slot=turn.slot) as call:
        reply = _CLIENT.send(lambda sent: _answer(turn, sent["max_tokens"]), None, (request,), {})
    say(f"  {turn.slot}: HTTP 200, span green")
    if len(call.records) > 1:
        for record in call.records:
            say(f"    cap {record.max_tokens}: {record.finish_reason} after {record.output_tokens} tokens")
    return json.loads(reply)["choices"][0]["message"]


def _answer(turn: _Turn, cap: int) -> bytes:
    """Reply as a chat API would."""
    written = min(cap, turn.output_tokens)
    text = turn.text[: round(len(turn.text) * written / turn.output_tokens)]
    message = {"tool_calls": [{"function": {"name": turn.tool, "arguments": text}}]} if turn.tool else {"content": text}
    reason = "length" if written == cap else "tool_calls" if turn.tool else "stop"
    usage = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": written}
    return json.dumps({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}).encode()


def _watch(request: Request, body: bytes) -> None:
    request.relay.exchange.read_head(200, {"content-type": "application/json"})
    request.relay.pass_whole(body)


_CLIENT = Client(
    read_request=lambda _, args, __: Request("POST", "/chat/completions", "/chat/completions", args[0]),
    watch=_watch,
    read_headers=lambda *_: (),
    rewrite=lambda _, __, kwargs, body, ___: ((body,), kwargs),
    discard=lambda _: None,
)


def _run_tool(tracer: Tracer, call: dict[str, Any]) -> str:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call["name"]}
    try:
        with tracer.start_as_current_span(
            f"execute_tool {call['name']}", attributes=attributes, record_exception=False
        ):
            json.loads(call["arguments"])
    except json.JSONDecodeError as error:
        return f"the tool fails: JSONDecodeError: {error}"
    return "the tool runs"


def _otlp_exporter() -> SpanExporter:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        return GrpcExporter()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()
