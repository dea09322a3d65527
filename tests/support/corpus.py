"""Spans captured from real instrumentations against the mock provider, each call with its true ending."""

import hashlib
import json
import lzma
from collections import defaultdict
from functools import cache
from pathlib import Path

from opentelemetry import trace
from opentelemetry.context import Context

COUNTS = ("max_tokens", "output_tokens", "prompt_tokens")


@cache
def cases():
    with lzma.open(Path(__file__).parents[1] / "data" / "corpus.jsonl.xz") as lines:
        return [json.loads(line) for line in lines]


def replay(spans, provider):
    """Start and end the spans again, in their captured order and at their captured times."""
    captured = {span["span_id"]: span for span in spans}
    live = {}

    def start(span):
        if span["span_id"] in live:
            return
        context = Context()
        if parent := captured.get(span["parent_id"]):
            start(parent)
            context = trace.set_span_in_context(live[parent["span_id"]], context)
        live[span["span_id"]] = provider.get_tracer(span["scope"] or "app").start_span(
            span["name"], context, trace.SpanKind[span["kind"]], start_time=int(span["start_time"])
        )

    for span in spans:
        for other in sorted(spans, key=lambda item: item["start_time"]):
            if other["start_time"] <= span["end_time"]:
                start(other)
        start(span)
        ending = live[span["span_id"]]
        ending.set_attributes({key: value for key, value in span["attributes"].items() if value is not None})
        for event in span["events"]:
            ending.add_event(event["name"], event["attributes"])
        if span["status"] != "UNSET":
            description = span.get("status_description") if span["status"] == "ERROR" else None
            ending.set_status(trace.Status(trace.StatusCode[span["status"]], description))
        ending.end(int(span["end_time"]))


def measures(case, records, live=False):
    """Yield (measure, held) for each measure that applies. `live` records were made with `instrument()` on."""
    truth = case["truth"]
    if not live and truth["generations"] and not case["has_generation_span"]:
        return
    yield "one_record", len(records) == truth["generations"]
    # How much of an abandoned stream had arrived depends on buffering.
    if not truth["generations"] or case["case"].endswith("/abandoned"):
        return
    cut = any(record["truncated"] for record in records)
    if not truth["truncated"]:
        yield "no_false_cut", not cut
    elif live or case["cut_is_visible"]:
        yield "cut_found", cut
    record = records[0] if records else {}
    if truth["finish_reason"] not in ("stop", "tool_calls"):
        green = record.get("finish_reason") in ("stop", "tool_calls") and not cut and not record.get("violations")
        yield "no_false_green", not green
    expected = {key: truth[key] for key in (*COUNTS, "finish_reason", "truncated", "tool_call_open")}
    if truth["text"] is not None:
        expected["text_sha256"] = hashlib.sha256(truth["text"].encode()).hexdigest()
    if case["case"].endswith("/http_error"):
        del expected["tool_call_open"]
    if live:
        yield "exact", all(record.get(key) == value for key, value in expected.items())
        return
    # From a span alone a fact may be unknown. What is stated must be true.
    yield "reason_right", record.get("finish_reason") == truth["finish_reason"]
    stated_facts = {"digest_true": ["text_sha256"], "open_flag_true": ["tool_call_open"], "counts_true": COUNTS}
    for measure, keys in stated_facts.items():
        if stated := [key for key in keys if key in expected and record.get(key) is not None]:
            yield measure, all(record[key] == expected[key] for key in stated)


def score(results, live=False):
    """Return each measure's (held, applied) over pairs of a case and its records."""
    totals = defaultdict(lambda: [0, 0])
    for case, records in results:
        for measure, held in measures(case, records, live):
            totals[measure][0] += held
            totals[measure][1] += 1
    return dict(totals)
