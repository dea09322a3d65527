"""Properties that the fuzzers hunt against, and that the tests hold on what the fuzzers found."""

import json
from contextlib import suppress

import msgspec

from otel_finish_reason.capture.framing import Body
from otel_finish_reason.contract.derive import derive
from otel_finish_reason.contract.facts import Facts
from otel_finish_reason.contract.json_prefix import is_unfinished
from otel_finish_reason.contract.policy import Policy
from otel_finish_reason.contract.record import Record, encode_lines
from otel_finish_reason.providers.anthropic import Anthropic
from otel_finish_reason.providers.bedrock import Bedrock
from otel_finish_reason.providers.gemini import Gemini
from otel_finish_reason.providers.ollama import Ollama
from otel_finish_reason.providers.openai_chat import OpenAIChat
from otel_finish_reason.providers.openai_responses import OpenAIResponses

POLICY = Policy(keep_text=True)


def record_from(adapter, chunks):
    body = Body(adapter(Facts()), lines=adapter is Ollama)
    for chunk in chunks:
        body.feed(chunk)
    body.end()
    line = encode_lines([derive(body.reply.finish(), POLICY, 1, 1, 0, None)])
    return msgspec.json.decode(line, type=Record)


def any_bytes_give_one_valid_record_however_chunked(content):
    by_event = [piece + b"\n\n" for piece in content.split(b"\n\n")]
    by_event[-1] = by_event[-1][:-2]
    by_size = [content[start : start + 7] for start in range(0, len(content), 7)]
    for adapter in (OpenAIChat, OpenAIResponses, Anthropic, Gemini, Bedrock, Ollama):
        assert record_from(adapter, [content]) == record_from(adapter, by_event) == record_from(adapter, by_size)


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
