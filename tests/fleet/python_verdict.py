"""What the package makes of one span by itself, to hold the Collector's transform to."""

from otel_finish_reason.contract.derive import derive
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.dialects import SpanView, read_span

VERDICT = ("finish_reason", "truncated", "violations")
DETAILS = ("max_tokens", "output_tokens", "prompt_tokens", "reasoning_tokens", "choices", "error_type")


def python_record(span):
    attributes = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in span["attributes"].items()
        if value is not None
    }
    events = [(event["name"], event["attributes"]) for event in span["events"]]
    view = SpanView(1, 1, 0, span["name"], span["scope"], None, 0, 0, span["status"] == "ERROR", attributes, events)
    view.status_message = span.get("status_description")
    found = read_span(view)
    return found and derive(found[0], Policy(), trace_id=1, span_id=1)


def from_python(record, names):
    return {name: getattr(record, name) for name in names}


def from_collector(attributes, names):
    values = {name: attributes.get(f"generation.{name}") for name in names}
    return values | ({"violations": tuple(values["violations"] or ())} if "violations" in names else {})
