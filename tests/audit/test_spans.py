"""Raw spans, in every format, go through the same logic as live ones."""

import json
import random
from collections import Counter
from functools import partial
from operator import itemgetter

import pytest
from audit.samples import SPAN_FORMATS, chat_spans, console, converted, jsonl, otlp, protobuf, save, traced

from otel_finish_reason import FinishReasonProcessor
from otel_finish_reason.audit import check
from otel_finish_reason.audit.input import otlp_json, otlp_proto
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.dialects.own_attributes import SPAN_TYPE
from support import corpus


def by_span(records):
    return sorted(records, key=itemgetter("span_id"))


def verdict(record):
    """What a record says of its call, whichever of the call's spans gave it."""
    return repr({key: value for key, value in record.items() if key not in ("span_id", "ended_at", "text_sha256")})


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Captured calls through the processor: the spans that it shipped, and the records that it wrote."""
    audit = tmp_path_factory.mktemp("live") / "audit.jsonl"

    def work(provider):
        for case in corpus.cases()[::2]:
            corpus.replay(case["spans"], provider)

    spans = list(traced(work, FinishReasonProcessor(audit=audit, slots={"gpt-*": "coder"})))
    return spans, by_span(map(json.loads, audit.read_bytes().splitlines()))


@pytest.mark.parametrize("form", ["json lines", "protobuf"])
def test_shipped_spans_convert_to_the_records_written_live_in_any_order(tmp_path, live, form):
    spans, records = live
    shuffled = random.Random(0).sample(spans + spans[:50], len(spans) + 50)
    files = [
        save(tmp_path, SPAN_FORMATS[form](half), name) for name, half in (("a", shuffled[::2]), ("b", shuffled[1::2]))
    ]
    assert len(records) > 500
    found = converted(*files)
    assert Counter(map(verdict, found)) == Counter(map(verdict, records))
    judged = {f"{span.context.span_id:016x}": span.attributes for span in spans if SPAN_TYPE in span.attributes}
    # A digest goes only on a span that holds the content, so a call's other span may keep one from the record.
    expected = [
        record | {"text_sha256": judged[record["span_id"]].get("generation.text_sha256")}
        for record in records
        if record["span_id"] in judged
    ]
    assert by_span(record for record in found if record["span_id"] in judged) == expected


def test_spans_that_no_processor_saw_convert_to_the_truth(tmp_path):
    cases, traces = corpus.cases()[1::3], {}

    def work(provider):
        for number, case in enumerate(cases):
            with provider.get_tracer("test").start_as_current_span(f"case {number}"):
                corpus.replay(case["spans"], provider)

    # Each case's spans end just before the span that marks the case.
    spans, results = traced(work), [(case, []) for case in cases]
    for span in reversed(spans):
        if span.instrumentation_scope.name == "test":
            records = results[int(span.name.split()[1])][1]
        traces[f"{span.context.trace_id:032x}"] = records
    for record in converted(save(tmp_path, SPAN_FORMATS["json lines"](spans))):
        traces[record["trace_id"]].append(record)
    held = {measure: good / total for measure, (good, total) in corpus.score(results).items()}
    assert held["no_false_cut"] == 1
    assert min(held["cut_found"], held["one_record"], held["digest_true"]) >= 0.98


def test_console_output_gives_as_many_calls_as_otlp_though_it_names_no_library(tmp_path):
    for case in [case for case in corpus.cases() if case["case"].startswith("langchain")][::3]:
        spans = traced(partial(corpus.replay, case["spans"]))
        printed, sent = save(tmp_path, console(spans), "printed"), save(tmp_path, [otlp(spans)], "sent")
        assert check(printed).generations == check(sent).generations, case["case"]


@pytest.mark.parametrize("form", SPAN_FORMATS)
def test_each_format_gives_the_same_records(tmp_path, form):
    spans = chat_spans("end_turn", "length", None, "tool_use")
    records = converted(save(tmp_path, SPAN_FORMATS[form](spans)))
    keys = ("span_id", "finish_reason", "output_tokens", "max_tokens", "truncated", "service")
    assert [itemgetter(*keys)(record) for record in records] == [
        (f"{span.context.span_id:016x}", reason, 64 if reason == "length" else 10, 64, reason == "length", "agent")
        for span, reason in zip(spans, ("stop", "length", "unknown", "tool_calls"), strict=False)
    ]
    assert check(tmp_path / "audit.jsonl").violations == {"missing_finish_reason": 1}


def test_json_and_protobuf_give_back_every_type_of_value():
    values = {"s": "", "i": 0, "big": -(2**63), "b": False, "d": 0.0, "inf": float("inf"), "a": ("x", ""), "n": (0, 1)}
    spans = chat_spans("stop", **values)
    views = otlp_json.read(json.dumps(otlp(spans)).encode())
    assert repr({key: views[0].attributes[key] for key in values}) == repr(values)
    assert [view.attributes for view in views] == [view.attributes for view in otlp_proto.read(protobuf(spans))]


@pytest.mark.parametrize("form", ["json lines", "protobuf", "console"])
def test_events_and_status_are_read(tmp_path, form):
    def work(provider):
        tracer, chat = provider.get_tracer("app"), {"gen_ai.operation.name": "chat"}
        with tracer.start_as_current_span("chat", attributes=chat) as span:
            span.add_event("gen_ai.choice", {"index": 0, "finish_reason": "length"})
        with pytest.raises(TimeoutError), tracer.start_as_current_span("chat", attributes=chat):
            raise TimeoutError

    records = converted(save(tmp_path, SPAN_FORMATS[form](traced(work))))
    assert [(row["finish_reason"], row.get("error_type")) for row in records] == [
        ("length", None),
        ("unknown", "TimeoutError"),
    ]


def test_a_failure_names_the_line_of_its_span(tmp_path):
    good, bad, root = chat_spans("stop", None)
    assert check(save(tmp_path, [otlp([root]), otlp([good]), otlp([bad])])).failures[0].line == 3
    assert check(save(tmp_path, console([good, bad]))).failures[0].line == console([good]).count(b"\n") + 1


def test_what_python_and_javascript_print_beyond_strict_json_is_read(tmp_path):
    no_cap = console(chat_spans("stop", **{"gen_ai.request.max_tokens": float("inf")}))
    half_an_emoji = jsonl([otlp(chat_spans("length", note="HALF"))]).replace(b"HALF", b"\\ud83d")
    records = converted(save(tmp_path, no_cap + half_an_emoji))
    assert [(record["finish_reason"], record["max_tokens"]) for record in records] == [("stop", None), ("length", 64)]


def test_a_call_that_is_there_as_a_span_and_as_a_record_counts_once(tmp_path):
    spans = save(tmp_path, [otlp(chat_spans("stop", "length"))], "spans.json")
    save(tmp_path, converted(spans)[:1])
    assert check(tmp_path, duplicates=True).finish_reasons == {"length": 1, "stop": 1}


def test_a_policy_gives_raw_spans_their_slots_and_reasons(tmp_path):
    policy = Policy(slots={"gpt-*": "coder"}, reasons={"all_done": "stop"})
    result = check(save(tmp_path, [otlp(chat_spans("all_done"))]), policy=policy)
    assert result.slots["coder"].finish_reasons == {"stop": 1}
