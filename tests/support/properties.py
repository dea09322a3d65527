"""Properties that the fuzzers hunt against, and that the tests hold on what the fuzzers found."""

import json
from contextlib import suppress

import msgspec

from otel_finish_reason.contract.derive import derive
from otel_finish_reason.contract.json_prefix import is_unfinished
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.contract.record import Record, encode_lines
from otel_finish_reason.sources.replies.nomination import nominate
from otel_finish_reason.sources.replies.reader import ReplyReader

POLICY = Policy(keep_text=True)
REQUESTS = (("/v1/chat/completions", {"messages": []}), ("/model/m/invoke", {"prompt": "", "max_tokens": 64}))


def record_from(request, chunks):
    reader = ReplyReader(nominate("POST", *request))
    reader.read_head(200, {})
    for chunk in chunks:
        reader.read_bytes(chunk)
    reader.read_bytes(b"", is_last=True)
    if (facts := reader.facts(None)) is None:
        return None
    return msgspec.json.decode(encode_lines([derive(facts, POLICY, trace_id=1, span_id=1)]), type=Record)


def any_bytes_give_one_valid_record_however_chunked(content):
    by_event = [piece + b"\n\n" for piece in content.split(b"\n\n")]
    by_event[-1] = by_event[-1][:-2]
    by_size = [content[start : start + 7] for start in range(0, len(content), 7)]
    for request in REQUESTS:
        assert record_from(request, [content]) == record_from(request, by_event) == record_from(request, by_size)


def any_request_is_nominated_or_not_without_a_fault(content):
    url, _, body = content.partition(b" ")
    url = url.decode(errors="surrogateescape")
    forms = [body, body.decode(errors="surrogateescape")]
    with suppress(ValueError, RecursionError):
        forms.append(json.loads(body))
    for form in forms:
        for method in ("POST", "GET"):
            if nomination := nominate(method, url, form):
                encode_lines([derive(nomination.facts, POLICY, trace_id=1, span_id=1)])


def whole_json_is_finished_and_its_prefixes_are_not(content):
    text = content.decode(errors="surrogateescape")
    unfinished = is_unfinished(text)
    if unfinished and text.lstrip()[0] in "{[" and text[:-1].strip():
        assert is_unfinished(text[:-1])
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=int)
        assert not unfinished
        if isinstance(value, (dict, list)):
            whole = text.strip()
            assert all(is_unfinished(whole[:end]) for end in range(1, len(whole)))
