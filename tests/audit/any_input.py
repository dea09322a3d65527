"""What must hold of any bytes at all. The fuzzer and the property test share it."""

import json
from xml.etree import ElementTree

import msgspec
from audit.samples import CUT, SPAN_FORMATS, chat_spans, jsonl, record, save

# The readers load on first use. Here they load at once, so that the fuzzer sees their branches.
from otel_finish_reason.audit import check
from otel_finish_reason.audit.convert import convert
from otel_finish_reason.audit.diff import diff
from otel_finish_reason.audit.explain import explain
from otel_finish_reason.audit.input import exports, otlp_json, otlp_proto, replies  # noqa: F401
from otel_finish_reason.audit.render.check_text import check_lines
from otel_finish_reason.audit.render.junit import junit
from otel_finish_reason.audit.render.run_text import diff_lines, explain_lines
from otel_finish_reason.audit.report import report
from otel_finish_reason.audit.scan import joining  # noqa: F401
from otel_finish_reason.audit.scan.source import Source


def seeds():
    extras = {"choices": 2, "reasoning_tokens": 80, "cap_reached": True, "violations": ["x"], "text_head": "{"}
    rows = [record(), record(**CUT, **extras), record(finish_reason="unknown", native_finish_reason="abort")]
    reply = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "f", "arguments": '{"a'}]}]
    spans = chat_spans("length", **{"gen_ai.output.messages": json.dumps(reply)})
    answer = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}], "created": 1}
    results = [{"custom_id": "a", "response": {"body": answer}}, {"custom_id": "b", "result": {"type": "expired"}}]
    return [
        jsonl(rows),
        jsonl(results),
        json.dumps(rows, indent=1).encode(),
        *(write(spans) for write in SPAN_FORMATS.values()),
    ]


def read_every_way(folder, content, page=False):
    """Nothing raises, nothing printed can drive a terminal, and `convert` keeps what `check` counts."""
    path = save(folder, content)
    result = check(path, duplicates=True, jobs=1)
    lines = list(check_lines(result))
    ElementTree.fromstring(junit(result))
    json.dumps(msgspec.to_builtins(result))
    assert result.generations or result.exit_code == 1
    if not result.generations:
        return
    source = Source(paths=path, skip_damaged=True, jobs=1)
    chunks = []
    convert(source, chunks.append)
    copy = save(folder, b"".join(chunks), "copy.jsonl")
    again = check(copy, jobs=1)
    assert (again.slots, again.problems) == (result.slots, [])
    explanation, found = explain(source), diff(source, Source(paths=copy, jobs=1))[0]
    json.dumps(msgspec.to_builtins([explanation, found]))
    lines += [*explain_lines(explanation.runs), *(diff_lines(found) if found else ())]
    if page:
        lines += report(source)[0].splitlines()
    assert all(map(str.isprintable, lines))
