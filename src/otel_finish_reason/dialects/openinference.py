"""OpenInference: `llm.*` attributes, and often the provider's whole reply in `output.value`."""

from __future__ import annotations

import re
from typing import Any

from ..contract.facts import Facts, count, label
from ..providers.request import read_request, skim_request
from ..providers.values import fields, items, parse, structured
from . import semconv
from .messages import add_cached, doubt_calls, doubt_text, flattened, numbered, read_messages, read_reply
from .view import SpanView

_MADE_UP_ID = "__fake_id__"
# The OpenAI Agents SDK raises on an incomplete reply, and only its message has the reason.
_AGENTS_ENDING = re.compile(r"(?:terminated with finish_reason=|IncompleteDetails\(reason=)'(\w+)'")


def read(span: SpanView) -> Facts:
    get = span.attributes.get
    facts = semconv.read(span) if "gen_ai.operation.name" in span.attributes else Facts()
    facts.model = None
    read_request(structured(get("llm.invocation_parameters"), skim_request), facts)
    facts.model = facts.model or label(get("llm.model_name"))
    facts.provider = label(get("llm.provider") or get("llm.system")) or facts.provider
    if (reason := get("llm.finish_reason")) is not None and len(facts.reasons) < 2:
        facts.reasons = (reason,)  # the first choice's alone
    if "llm.token_count.completion" in span.attributes or "llm.token_count.prompt" in span.attributes:
        facts.prompt_tokens = count(get("llm.token_count.prompt"))
        facts.output_tokens = count(get("llm.token_count.completion"))
        facts.total_tokens = count(get("llm.token_count.total"))
        facts.reasoning_tokens = count(get("llm.token_count.completion_details.reasoning"))
        add_cached(facts, *(get(f"llm.token_count.prompt_details.cache_{kind}") for kind in ("read", "write")))
    value = get("output.value")
    output = parse(value) if isinstance(value, str) and value.startswith(("{", "[")) else None
    # LlamaIndex's and a user's own spans put the reply's text here, which may be JSON too.
    is_text = value is not None and value == get("llm.output_messages.0.message.content")
    if is_text or not _read_output(output, facts):
        facts.content = None
        _read_flat(span, facts)
    if span.failed and not any(facts.reasons) and (raised := _AGENTS_ENDING.search(span.status_message or "", 0, 512)):
        facts.reasons = (raised[1],)
    return facts


def _read_output(output: Any, facts: Facts) -> bool:
    if isinstance(output, list) and len(output) == 1 and fields(output[0]).get("object") == "response":
        output = output[0]  # the Agents SDK's rendering of a chat stream
    if read_reply(output, facts):
        if facts.response_id == _MADE_UP_ID:
            facts.response_id = None
        return True
    messages = items(output)
    if messages and all(fields(message).get("role") == "assistant" for message in messages):
        read_messages(messages, facts)
        return True
    return False


def _read_flat(span: SpanView, facts: Facts) -> None:
    messages = flattened(span, "llm.output_messages.")
    read_messages(map(_message, messages), facts)
    # An empty reply looks the same as one whose text was hidden, and LlamaIndex keeps a Responses stream's last event.
    hidden = span.scope.endswith("llama_index") or span.attributes.get("output.value") in (None, "__REDACTED__")
    empty = all(message.keys() <= {"message.role"} for message in messages)
    if (hidden and empty) or (span.name.startswith("OpenAIResponses.") and "stream" in span.name):
        doubt_text(facts.content)
        doubt_calls(facts.content)


def _message(message: dict[str, Any]) -> dict[str, Any]:
    blocks = numbered(message, "message.contents.")
    texts = [block.get("message_content.text") for block in blocks if block.get("message_content.type") == "text"]
    if "message.content" in message:
        texts = [message["message.content"]]
    calls = [call.get("tool_call.function.arguments") for call in numbered(message, "message.tool_calls.")]
    if "message.function_call_name" in message:
        calls.append(message.get("message.function_call_arguments_json"))
    parts = [{"type": "text", "content": text} for text in texts]
    return {"parts": parts + [{"type": "tool_call", "arguments": arguments} for arguments in calls]}
