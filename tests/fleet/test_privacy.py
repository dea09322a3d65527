"""No prompt, reply, credential or model name reaches the audit file, the metrics or the Collector's log."""

import json
import stat

from fleet.otlp import chat, pairs, request, span

from otel_finish_reason.audit import read
from support.corpus import cases


def written(collector, calls):
    assert collector.reaches(calls, "generation_calls_total")
    audit = "".join(path.read_text() for path in collector.audit_folder.iterdir())
    return audit + collector.metrics() + collector.log.read_text()


def test_a_marker_planted_everywhere_is_written_nowhere(collector):
    secret = "my PLANTED words"
    keys = ("gen_ai.input.messages", "gen_ai.output.messages", "output.value", "gen_ai.request.model", "http.url")
    keys += ("gen_ai.response.id", "error.type", "generation.text_head", "generation.prompt", "slot", secret)
    planted = dict.fromkeys(keys, secret)
    call = {"type": "tool_call", "arguments": f'{{"text": "{secret}'}
    messages = json.dumps([{"parts": [{"type": "text", "content": secret}, call], "finish_reason": secret}])
    event = {"name": secret, "attributes": {"exception.message": secret}}
    raised = {"name": "exception", "attributes": {"exception.type": secret}}
    fields = {"name": secret, "status": "ERROR", "status_description": secret, "events": [event, raised]}
    spans = [
        chat(secret, 12, planted, **fields),
        chat([], 12, {"gen_ai.output.messages": messages}, **fields),
        span({"openinference.span.kind": "LLM", "llm.invocation_parameters": secret, **planted}, **fields),
        span({"langfuse.observation.type": "generation", **planted}, **fields),
        span({"generation.contract": "ok", "generation.span_type": "generation", **planted}, **fields),
        chat([], 12, {"generation.contract": "pending", **planted}, **fields),
        span(planted, **fields),
    ]
    message = request(spans, resource={"process.command_line": secret})
    [scope] = message.resource_spans[0].scope_spans
    scope.scope.attributes.extend(pairs(planted))
    for one in scope.spans:
        one.trace_state = "vendor=PLANTED"
        one.links.add(trace_id=one.trace_id, span_id=one.span_id, attributes=pairs(planted))
    collector.send(message)

    assert len(collector.audit()) == 6
    assert "planted" not in written(collector, 5).lower()
    assert stat.S_IMODE(collector.audit_folder.stat().st_mode) & stat.S_IRWXO == 0


def test_nothing_that_real_libraries_captured_is_written(collector):
    spans = [one for case in cases() for one in case["spans"]]
    captured = json.dumps(spans)
    for start in range(0, len(spans), 500):
        collector.send(request(spans[start : start + 500]))

    text = written(collector, len(collector.audit()))
    for words in (
        "Refactor",
        "patch",
        "app.py",
        "search_replace",
        "first step",
        "gpt-4o",
        "claude",
        "operation failed",
    ):
        assert words in captured
        assert words not in text


def test_the_audit_file_keeps_labels_and_never_a_stop_sequence(collector):
    judged = {"generation.contract": "ok", "generation.span_type": "generation", "generation.labels.prompt": "v3"}
    stopped = chat("ACME", 12, {"gen_ai.request.stop_sequences": ["END", "ACME"], "gen_ai.agent.name": "x" * 500})
    collector.send(request([span(judged), stopped], resource={"service.version": "1.4"}))
    (text,) = [path.read_text() for path in collector.audit_folder.iterdir()]
    assert "ACME" not in text and '"generation.labels.prompt"' in text
    record = list(read(collector.audit_folder))[-1]
    assert (record["finish_reason"], record["native_finish_reason"]) == ("stop", "(other)")
    assert record["labels"] == {"service.version": "1.4", "gen_ai.agent.name": "x" * 128}
