"""What back ends, logs and agents export.

The files in data/exports come from running each program against the mock, and keep only the fields that matter. Each
name ends in its cuts and its calls. Those of Langfuse, LangSmith and Bedrock, whose servers are not at hand, have
what the SDK sent or the mock replied under the published names of the fields.
"""

import csv
import json
import random
import re
from base64 import b64encode
from pathlib import Path

import pytest
from audit.samples import chat_spans, jsonl, otlp, prefixed, save
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from otel_finish_reason.audit import check, read
from otel_finish_reason.audit.render.check_text import check_lines

EXPORTS = Path(__file__).parents[1] / "data" / "exports"
FILES = sorted(EXPORTS.iterdir())
LINES = [path for path in FILES if path.suffix == ".jsonl"]
DETAILS = "gen_ai.client.inference.operation.details"


def named_counts(path):
    return tuple(map(int, re.search(r"(\d+)-of-(\d+)", path.name).groups()))


def counts(source, **options):
    result = check(source, **options)
    assert not [problem for problem in result.problems if problem.fatal]
    return result.truncated, result.generations


def loaded(name):
    [path] = EXPORTS.glob(name)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def values(source, *keys):
    return [tuple(record[key] for key in keys) for record in read(source)]


def ending(source):
    return values(source, "finish_reason", "max_tokens", "output_tokens", "truncated")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_each_file_gives_its_counts_whole_and_in_parts(path):
    assert counts(path) == counts(path, part_bytes=300, jobs=1) == named_counts(path)


@pytest.mark.parametrize("path", LINES, ids=lambda path: path.name)
def test_lines_an_array_and_rows_in_memory_give_the_same_records(tmp_path, path):
    rows, expected = loaded(path.name), list(read(path))
    assert list(read(save(tmp_path, json.dumps(rows, indent=1).encode()))) == expected
    assert list(read(iter(rows))) == expected


@pytest.mark.parametrize(
    ("name", "key"),
    [("clickhouse*l", "data"), ("langsmith*", "runs"), ("litellm*", "data"), ("mlflow*", "traces")],
)
def test_a_page_of_an_api_gives_the_same_as_its_rows(name, key):
    assert list(read({key: loaded(name), "next": None})) == list(read(loaded(name)))


def test_every_form_of_the_same_spans_gives_the_same_facts():
    keys = ("span_id", "trace_id", "finish_reason", "max_tokens", "output_tokens", "tool_call_open", "error_type")
    found = [values(path, *keys, "text_sha256") for path in FILES if re.match("(phoenix|clickhouse).*6-of", path.name)]
    assert len(found) == 6
    assert all(each == found[0] for each in found)
    assert [record[2:] for record in values(EXPORTS / "phoenix-rest.6-of-8.json", *keys)][4:6] == [
        ("unknown", 64, None, None, "openai.BadRequestError"),
        ("length", 64, 64, True, None),
    ]


def test_phoenix_attributes_may_be_folded_at_their_dots():
    attributes = {"llm": {"finish_reason": "length", "token_count": {"completion": 8}}}
    span = loaded("phoenix-rest*")[0]["data"][0] | {"span_kind": "LLM", "attributes": json.dumps(attributes)}
    assert ending([span]) == [("length", None, 8, True)]


def test_mlflow_and_cloudwatch_have_their_rows_inside_a_cell(tmp_path):
    traces = [["trace_id", "trace"], *(["tr", json.dumps(trace)] for trace in loaded("mlflow*"))]
    lines = [["@timestamp", "@message"], *(["2026", json.dumps(line)] for line in loaded("bedrock*"))]
    for name, table in {"a.csv": traces, "b.csv": lines}.items():
        with open(tmp_path / name, "w", newline="") as file:
            csv.writer(file).writerows(table)
    assert counts(tmp_path) == (7, 11)


def test_a_folder_gives_its_exported_tables_and_passes_over_other_csv(tmp_path):
    save(tmp_path, (EXPORTS / "clickhouse.6-of-8.csv").read_bytes(), "spans.csv")
    save(tmp_path, b"name,price\ntea,3\n", "prices.csv")
    assert counts(tmp_path) == (6, 8)


def test_a_record_that_clickhouse_holds_as_text_is_read_as_it_was_written():
    attributes = {"span_type": "generation", "contract": "violated", "parent_run_id": "r", "model_slot": "coder"}
    attributes |= {"finish_reason": "stop", "max_tokens": "8", "output_tokens": "8", "truncated": "true", "format": "1"}
    attributes |= {"violations": '["cap_without_length"]', "tool_call_open": "false", "expected": "true"}
    row = loaded("clickhouse*l")[0] | {"SpanAttributes": {f"generation.{k}": v for k, v in attributes.items()}}
    assert values([row], "truncated", "expected", "violations") == [(True, True, ["cap_without_length"])]


def test_mlflow_gives_every_call_of_a_trace_and_none_that_is_still_running():
    spans = [span for trace in loaded("mlflow*") for span in trace["data"]["spans"]]
    running = spans[0] | {"span_id": b64encode(b"12345678").decode(), "end_time_unix_nano": None}
    running["attributes"] = {"mlflow.spanType": '"CHAT_MODEL"'}
    reply = json.loads(spans[0]["attributes"]["mlflow.spanOutputs"])
    # A row of `search_traces` has the root's reply beside the whole trace, which is text.
    assert counts([{"response": reply, "trace": json.dumps({"info": {}, "data": {"spans": [*spans, running]}})}]) == (
        5,
        7,
    )


def test_mlflow_holds_another_librarys_attributes_as_json():
    attributes = {"mlflow.traceRequestId": "tr-1", "openinference.span.kind": "LLM", "llm.finish_reason": "length"}
    span = loaded("mlflow*")[0]["data"]["spans"][0] | {"attributes": {k: json.dumps(v) for k, v in attributes.items()}}
    assert ending([span]) == [("length", None, None, True)]


# Langfuse


def generation(name="a", **changes):
    return {
        "id": name,
        "traceId": "trace-1",
        "type": "GENERATION",
        "startTime": "2026-12-01T10:00:00.000Z",
        "endTime": "2026-12-01T10:00:02.000Z",
        "model": "m",
        "modelParameters": {"max_tokens": 8},
        "usageDetails": {"input": 12, "output": 3, "total": 15},
        "output": {"role": "assistant", "content": "High water"},
    } | changes


@pytest.mark.parametrize(
    "changes",
    [
        {"metadata": {"finish_reason": "length"}},
        {"modelParameters": {"maxTokens": 8, "finishReason": "length"}},
        {"metadata": json.dumps({"attributes": {"gen_ai.response.finish_reasons": '["length"]'}})},
        {"metadata": {"attributes": {"openinference.span.kind": "LLM", "llm.finish_reason": "length"}}},
        {
            "metadata": {
                "attributes.ai.operationId": "ai.streamText.doStream",
                "attributes.ai.response.finishReason": "length",
            }
        },
        {"output": json.dumps({"choices": [{"message": {"content": "High"}, "finish_reason": "length"}]})},
        {"output": [{"role": "assistant", "parts": [], "finish_reason": "length"}]},
    ],
)
def test_langfuse_gives_the_reason_wherever_it_has_one(changes):
    assert ending([generation(**changes)]) == [("length", 8, 3, True)]


@pytest.mark.parametrize(
    ("usage", "output", "prompt"),
    [
        ({"input": 2, "input_cached_tokens": 10, "output": 3, "output_reasoning_tokens": 5, "total": 20}, 8, 12),
        ({"input": 12, "output": 8, "output_reasoning_tokens": 5, "total": 20}, 8, 12),
        ({"input": 12, "output": 0, "output_reasoning": 8, "total": 20}, 8, 12),
        ({"input": 12, "output": 0, "total": 12}, None, 12),
        ({"output_reasoning_tokens": 0, "total": 0}, None, None),
    ],
)
def test_langfuse_counts_are_put_together_again_and_show_the_cut(usage, output, prompt):
    found = values([generation(usageDetails=usage)], "finish_reason", "output_tokens", "prompt_tokens", "truncated")
    assert found == [("unknown", output, prompt, output == 8)]


def test_a_langfuse_download_counts_neither_wrappers_nor_running_calls_nor_its_second_list():
    bare = {"model": None, "modelParameters": {}, "usageDetails": {}, "output": None}
    rows = [
        generation("wrapper", **bare, endTime="2026-12-01T10:00:03Z"),
        generation("call", parentObservationId="wrapper", metadata={"finish_reason": "length"}),
        generation("steps", metadata={"attributes": {"ai.operationId": "ai.streamText"}}),
        generation("running", **bare, endTime=None),
        generation("failed", **bare, level="ERROR"),
        generation("tool", type="TOOL"),
    ]
    download = {"trace": {"id": "trace-1", "observations": rows}, "observations": rows}
    assert values(download, "finish_reason", "error_type", "parent_run_id") == [
        ("length", None, "trace-1"),
        ("unknown", "_OTHER", "trace-1"),
    ]


def test_langfuse_export_to_storage_has_snake_case_and_its_own_times():
    row = {"id": "a", "trace_id": "t", "type": "GENERATION", "start_time": "2026-12-01 10:00:00.000000"}
    row |= {"end_time": "2026-12-01 10:00:02.500000", "model_parameters": '{"max_tokens":8}'}
    found = values([row | {"usage_details": {"output": "8"}}], "truncated", "ended_at")
    assert found == [(True, "2026-12-01T10:00:02.500000Z")]


# LangSmith, Bedrock and LiteLLM


def test_a_langsmith_run_inside_another_for_the_same_call_counts_once():
    inner = next(row for row in loaded("langsmith*") if row["outputs"].get("object") == "response")
    outer = inner | {"id": "outer", "name": "traced", "outputs": {"output": inner["outputs"]}}
    pending = inner | {"id": "pending", "end_time": None, "outputs": None}
    outer |= {"end_time": "2027-01-05T00:00:00", "child_runs": [inner | {"parent_run_id": "outer"}]}
    assert ending([outer, pending]) == [("length", 64, 64, True)]


def invocation(body, **changes):
    line = {"schemaType": "ModelInvocationLog", "timestamp": "2026-12-01T10:00:00Z", "requestId": "r", "modelId": "m"}
    line["input"] = {"inputBodyJson": {"inferenceConfig": {"maxTokens": 8}}, "inputTokenCount": 12}
    return line | {"output": {"outputBodyJson": body, "outputTokenCount": 8}} | changes


@pytest.mark.parametrize(
    "body",
    [
        {"output": {"message": {"content": [{"text": "High"}]}}, "stopReason": "max_tokens"},
        {"generation": "High", "stop_reason": "length"},
        [{"generation": "Hi", "stop_reason": None}, {"generation": "gh", "stop_reason": "length"}],
        [
            {"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 12, "output_tokens": 1}}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "High"}},
            {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 8}},
            {"type": "message_stop"},
        ],
    ],
)
def test_bedrock_logs_whole_and_streamed_replies_also_through_cloudwatch(body):
    line = invocation(body)
    assert ending([line]) == ending({"events": [{"message": json.dumps(line)}]}) == [("length", 8, 8, True)]
    assert values([line], "ended_at", "text_sha256") == [
        ("2026-12-01T10:00:00Z", "c4ebc6d4a5832cd9415f906ad03661110c705a72381c8b8b145761d02e2dd23a")
    ]


def test_bedrock_counts_a_failed_call_and_no_embedding():
    lines = [
        invocation(None, output={}, errorCode="ThrottlingException"),
        invocation(None, output={"outputBodyJson": {"embedding": [0.5], "inputTextTokenCount": 3}}),
        invocation(None, output={}, errorCode="ThrottlingException", modelId="amazon.titan-embed-text-v2:0"),
    ]
    assert values(lines, "error_type", "violations") == [("ThrottlingException", [])]


SPEND = {"request_id": "c", "call_type": "acompletion", "completion_tokens": 8, "response": "{}"}
SPEND |= {"proxy_server_request": '{"max_tokens": 8}', "endTime": "2026-12-01 10:00:00.25"}
RUN = {"id": "a", "run_type": "llm", "end_time": "2026-12-01T10:00:00", "completion_tokens": 8}


def message(message_id, block, reason=None, output=1, **changes):
    usage = {"input_tokens": 12, "output_tokens": output}
    body = {"id": message_id, "model": "claude", "content": [block], "stop_reason": reason, "usage": usage}
    return {"type": "assistant", "sessionId": "s", "requestRef": "q", "message": body} | changes


REQUEST = {"type": "api-request", "sessionId": "s", "id": "q", "params": {"max_tokens": 8}}
TEXT, TOOL = {"type": "text", "text": "High"}, {"type": "tool_use", "name": "Read", "input": {}}


@pytest.mark.parametrize(
    ("store", "rows"),
    [
        ("Langfuse", [generation(usageDetails={"output": 8})]),
        ("LangSmith", [RUN | {"extra": {"metadata": {"ls_max_tokens": 8}}, "outputs": {"output": "High"}}]),
        ("Bedrock", [invocation(None)]),
        ("LiteLLM", [SPEND]),
        ("Claude Code", [REQUEST, message("a", TEXT, output=8)]),
    ],
)
def test_a_store_that_kept_no_reason_is_named_and_the_counts_show_the_cut(store, rows):
    assert ending(rows) == [("unknown", 8, 8, True)]
    assert f"unknown: {store}" in " ".join(check_lines(check(list(read(rows)))))


# Claude Code


@pytest.mark.parametrize("seed", range(3))
def test_a_message_is_one_call_however_its_lines_lie_and_the_file_is_divided(tmp_path, seed):
    chance, waiting, lines = random.Random(seed), [], [REQUEST]
    for number in range(600):
        lines.append(message(f"m{number}", TEXT, isSidechain=number % 2 == 1))
        lines.append({"parentUuid": None, "type": "user", "toolUseResult": {"finish_reason": "length"}})
        waiting.append(message(f"m{number}", TOOL, *(("tool_use", 5) if number % 3 else ("max_tokens", 8))))
        if len(waiting) > 5:
            lines.append(waiting.pop(chance.randrange(3)))
    path = save(tmp_path, jsonl(lines + waiting))
    assert counts(path, part_bytes=5000, jobs=2) == (200, 600)
    assert set(ending(path)) == {("tool_calls", 8, 5, False), ("length", 8, 8, True)}


def test_a_resumed_session_repeats_no_call_and_loses_no_ending(tmp_path):
    first, last = message("a", TEXT), message("a", TOOL, "max_tokens", 8)
    for name, lines in {"1": [first], "2": [first, last], "3": [first, last]}.items():
        save(tmp_path, jsonl([line | {"sessionId": name} for line in lines]), f"{name}.jsonl")
    assert counts(tmp_path) == (1, 1)


def test_the_notice_of_a_cut_is_no_call_but_ends_the_message_before_it():
    notice = message("b", TEXT, "stop_sequence", 0, parentUuid="u", apiError="max_output_tokens")
    notice["message"]["model"] = "<synthetic>"
    assert ending([message("a", TEXT, uuid="u"), notice]) == [("length", None, None, True)]


# Log events


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"scope": {"name": "app"}, "logRecords": list(records)}]}]}


def pairs(**attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def under(span, late=0, **fields):
    ids = {"traceId": f"{span.context.trace_id:032x}", "spanId": f"{span.context.span_id:016x}"}
    return ids | {"timeUnixNano": str(span.end_time + late)} | fields


@pytest.mark.parametrize("late", [-1, 1000])
@pytest.mark.parametrize("reason", ["length", "stop"])
def test_an_event_and_its_span_are_one_call_with_the_facts_of_both(late, reason):
    spans = chat_spans("stop", **{"gen_ai.response.finish_reasons": [], "gen_ai.usage.output_tokens": 64})
    event = under(spans[0], late, eventName=DETAILS, attributes=pairs(**{"gen_ai.response.finish_reasons": reason}))
    assert ending([logs(event), otlp(spans)]) == [(reason, 64, 64, True)]


def test_events_without_a_trace_join_by_the_response_id_in_a_large_input_and_copies_count_once(tmp_path):
    spans = [chat_spans(None, **{"gen_ai.response.id": f"r{number}"})[0] for number in range(3)]
    facts = [{"gen_ai.response.id": f"r{number}", "gen_ai.response.finish_reasons": "length"} for number in range(4)]
    events = [{"timeUnixNano": spans[-1].end_time, "eventName": DETAILS, "attributes": pairs(**each)} for each in facts]
    others = [generation(f"s{number}", traceId=f"t{number}", type="SPAN") for number in range(17_000)]
    assert counts(save(tmp_path, jsonl([logs(*events), *others, otlp(spans), logs(*events)]))) == (4, 4)


def test_events_that_are_alike_in_one_batch_are_each_a_call():
    reasons = {"key": "gen_ai.response.finish_reasons", "value": {"stringValue": "length"}}
    event = {"eventName": "gen_ai.client.inference.operation.details", "attributes": [reasons]}
    assert check([logs(event, event, event)] * 2).truncated == 3


def test_an_observation_that_has_only_its_reason_is_a_call():
    observations = [{"id": name, "type": "GENERATION", "modelParameters": {"finishReason": "length"}} for name in "ab"]
    assert check([{"trace": {"id": "t"}, "observations": observations}]).truncated == 2


def test_the_events_of_several_choices_are_one_call():
    span = chat_spans("stop")[0]
    bodies = [pairs(index="0", finish_reason="stop"), pairs(index="1", finish_reason="length")]
    events = [under(span, eventName="gen_ai.choice", body={"kvlistValue": {"values": body}}) for body in bodies]
    assert values([logs(*events)], "finish_reason", "choices") == [("length", 2)]


def test_logs_in_protobuf_give_what_they_do_in_json(tmp_path):
    batches = [batch for batch in loaded("gemini-cli-otlp*") if "resourceLogs" in batch]
    text = re.sub(r'Id": "(\w+)"', lambda id: f'Id": "{b64encode(bytes.fromhex(id[1])).decode()}"', json.dumps(batches))
    messages = [ParseDict(batch, LogsData()).SerializeToString() for batch in json.loads(text)]
    assert list(read(save(tmp_path, prefixed(messages)))) == list(read(batches))


def test_the_chunks_of_a_gemini_stream_are_one_choice():
    assert values(EXPORTS / "gemini-cli-file.1-of-3.json", "finish_reason", "choices", "error_type") == [
        ("tool_calls", None, None),
        ("length", None, None),
        ("unknown", None, "ApiError"),
    ]


# Any row


@pytest.mark.parametrize(
    "keys",
    [
        {"id": 1, "type": "llm_call", "trace_id": "t", "start_time": 1},
        {"requestId": "r", "modelId": "m", "operation": "summarise"},
        {"sessionId": "s", "type": "result"},
    ],
)
def test_an_applications_log_with_the_keys_of_an_export_loses_no_cut(keys):
    assert counts([keys | {"response": {"choices": [{"message": {}, "finish_reason": "length"}]}}]) == (1, 1)


def test_a_map_may_come_as_pairs_and_text_may_end_in_half_an_emoji():
    rows = [row | {"SpanAttributes": [*row["SpanAttributes"].items(), ("note", "\ud83d")]} for row in loaded("click*l")]
    assert list(read(rows)) == list(read(loaded("click*l")))


ODD = (None, "", "{", "['", -1, 1.5, 2**70, True, [], [[]], [1, 2], [{}], {}, {"a": None}, "\ud800", "a:b")


def spoiled(value, chance):
    """Return a value with one thing in it replaced."""
    if not value or not isinstance(value, (dict, list)) or chance.random() < 0.15:
        return chance.choice(ODD)
    copy = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = spoiled(value[key], chance)
    return copy


@pytest.mark.parametrize("seed", range(3))
def test_no_wrong_value_raises_or_hides_the_rows_around_it(tmp_path, seed):
    chance = random.Random(seed)
    good = [row for path in LINES for row in loaded(path.name)] + loaded("phoenix-otlp*") + loaded("phoenix-rest*")
    good += [generation(metadata={"attributes": {"gen_ai.operation.name": "chat"}}), invocation([{}]), SPEND] * 8
    rows = [spoiled(chance.choice(good), chance) for _ in range(1500)]
    content = "".join(json.dumps(row) + "\n" for row in [*rows, generation(traceId="last")]).encode()
    assert "last" in {record["parent_run_id"] for record in read_quietly(save(tmp_path, content))}


def read_quietly(path):
    with pytest.warns(UserWarning, match="damaged"):
        return list(read(path, skip_damaged=True))
