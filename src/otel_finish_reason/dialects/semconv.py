"""OpenTelemetry's GenAI conventions, old and new, which most libraries follow and the others borrow from."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from typing import Any

import msgspec
from msgspec.structs import astuple

from ..contract.facts import LARGEST_COUNT, Facts, as_name, content_of, count
from ..providers.values import fields, first, items, listed, parse, structured
from ..runtime.interrupts import pass_on_interrupt
from .dialect import Dialect, Keys, KindKey
from .messages import add_cached, flattened, numbered, read_messages
from .view import Attributes, SpanView

OPERATION = "gen_ai.operation.name"
OPERATIONS = frozenset(
    {"chat", "text_completion", "generate_content"}
    # Gateways put the name of their own function here.
    | {"completion", "acompletion", "atext_completion", "responses", "aresponses", "anthropic_messages"}
)
INTERACTIONS = "interactions.create"
"""A generation too, which has a reader of its own."""
GENERATIONS = "|".join(map(re.escape, sorted({*OPERATIONS, INTERACTIONS})))
EXECUTE_TOOL = "execute_tool"
CHOICE_EVENT = "gen_ai.choice"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
MESSAGES = "gen_ai.output.messages"
RESPONSE_ID = "gen_ai.response.id"
STOP_SEQUENCES = "gen_ai.request.stop_sequences"
PROVIDER_KEYS = ("gen_ai.provider.name", "gen_ai.system")
COMPLETIONS = "gen_ai.completion."

KEYS = Keys(
    cap=("gen_ai.request.max_tokens",),
    output=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    prompt=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    total=("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    reasoning=(
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
    ),
    cache_read=("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    cache_write=(
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
    ),
    choices=("gen_ai.request.choice.count",),
    model=("gen_ai.request.model", "gen_ai.response.model"),
    reasons=("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "anthropic.message.stop_reason"),
)
REASON_KEYS = frozenset(KEYS.reasons[:2])
"""A span that has no kind key at all is a generation if it has one of these."""

CAP, OUTPUT, PROMPT, REASONS = KEYS.cap[0], KEYS.output[0], KEYS.prompt[0], KEYS.reasons[0]
REQUEST_MODEL, _RESPONSE_MODEL = KEYS.model
_PROVIDER, _OLD_PROVIDER = PROVIDER_KEYS
_FLAT_KEYS = frozenset(f"{COMPLETIONS}0.{key}" for key in ("role", "content", "finish_reason", "tool_calls.0.name"))
_FLAT_TEXT = frozenset({"role", "content", "finish_reason"})
_DETAILS = frozenset(
    {*KEYS.output[1:], *KEYS.prompt[1:], *KEYS.reasoning, *KEYS.cache_read, *KEYS.cache_write, *KEYS.choices}
)
_RARE_KEYS = _FLAT_KEYS | _DETAILS | {STOP_SEQUENCES}
_APIS = {"gemini": "gemini", "gcp.gemini": "gemini", "vertex_ai": "vertex", "gcp.vertex_ai": "vertex"}
_APIS |= {"x_ai": "xai", "xai": "xai", "vllm": "vllm"}


class _Text(msgspec.Struct, tag="text"):
    content: str


class _ToolCall(msgspec.Struct, tag="tool_call"):
    arguments: Any = None


class _Message(msgspec.Struct):
    parts: tuple[_Text | _ToolCall]
    finish_reason: str | None = None


_decode_single = msgspec.json.Decoder(tuple[_Message]).decode


def read(span: SpanView) -> Facts:
    """Read whatever `gen_ai.*` attributes and events a generation has."""
    attributes = span.attributes
    get = attributes.get
    reasons, cap, output, prompt = get(REASONS), get(CAP), get(OUTPUT), get(PROMPT)
    model, response_id, provider, messages = get(REQUEST_MODEL), get(RESPONSE_ID), get(_PROVIDER), get(MESSAGES)
    # This runs for nearly every generation, so values of the usual types are taken as they are.
    if type(reasons) is not tuple:
        reasons = _as_reasons(attributes)
    if not (type(output) is type(prompt) is int and 0 <= output <= LARGEST_COUNT and 0 <= prompt <= LARGEST_COUNT):
        output, prompt = count(output), count(prompt)
    if cap is not None and not (type(cap) is int and 0 <= cap <= LARGEST_COUNT):
        cap = count(cap)
    if not (type(model) is type(response_id) is type(provider) is str and model and response_id):
        model, response_id = as_name(model or get(_RESPONSE_MODEL)), as_name(response_id)
        provider = as_name(provider or get(_OLD_PROVIDER))
    facts = Facts(reasons, cap, output, prompt, model=model, response_id=response_id, provider=provider)
    inner: Sequence[object] = ()
    if messages is not None:
        inner = _read_output(messages, span, facts)
    elif span.events:
        inner = _read_events(span, facts)
    if present := _RARE_KEYS.intersection(attributes):
        if any(map(get, present)):  # most are counts of 0
            _read_details(attributes, present, facts)
        if messages is None and not _FLAT_KEYS.isdisjoint(present):
            inner = _read_flat(span, facts)
    if inner and (not reasons or (len(reasons) < len(inner) and all(inner))):
        # Several messages with one reason among them are the parts of one choice.
        facts.reasons = inner if facts.choices else [reason for reason in inner if reason]
    if facts.reasons and (type(reason := facts.reasons[0]) is not str or reason.isdigit()):
        facts.api = _APIS.get((facts.provider or "").lower())
    return facts


def _as_reasons(attributes: Attributes) -> Sequence[object]:
    """Reasons come as an array, as JSON text or as one bare value."""
    value = first(attributes, *KEYS.reasons)
    if isinstance(value, str) and value.startswith("["):
        parsed = parse(value.replace("'", '"'))
        value = value if parsed is None else parsed
    return listed(value)


def _read_output(value: Any, span: SpanView, facts: Facts) -> Sequence[object]:
    if type(value) is str:
        # Nearly every reply is one message of one part, which is worth reading without the general walk.
        try:
            ((part,), reason) = astuple(_decode_single(value)[0])
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            pass_on_interrupt(error)
        else:
            facts.content = content_of(part.content) if type(part) is _Text else content_of("", (part.arguments,))
            return (reason or None,)
    messages = structured(value)
    reasons = read_messages([messages] if isinstance(messages, dict) else items(messages), facts)
    # The limit clips each string inside a structured value, where it leaves no broken JSON to show for it.
    if span.value_limit and not isinstance(value, str) and _holds_clipped(messages, span):
        facts.content = None
    return reasons


def _holds_clipped(messages: Any, span: SpanView) -> bool:
    parts = (fields(part) for message in items(messages) for part in items(fields(message).get("parts")))
    return any(span.is_clipped(part.get("content")) or span.is_clipped(part.get("arguments")) for part in parts)


def _read_events(span: SpanView, facts: Facts) -> Sequence[object]:
    choices = []
    for name, event in span.events:
        if name == DETAILS_EVENT and (messages := event.get(MESSAGES)) is not None:
            return _read_output(messages, span, facts)
        if name == CHOICE_EVENT:
            choices.append(fields(structured(event.get("gen_ai.event.content")) or event))
    messages = [structured(choice.get("message")) for choice in choices]
    if all(isinstance(message, (list, dict)) and message != {} for message in messages):
        read_messages(({"content": each} if isinstance(each, list) else each for each in messages), facts)
    return [choice.get("finish_reason") for choice in choices]


def _read_flat(span: SpanView, facts: Facts) -> Sequence[object]:
    """The older form, `gen_ai.completion.N.*`."""
    completions = flattened(span, COMPLETIONS)
    if (
        len(completions) == 1
        and completions[0].keys() <= _FLAT_TEXT
        and completions[0].get("role") != "thinking"
        and type(text := completions[0].get("content")) is str
    ):
        facts.content = content_of(text)
    elif any("content" in each or "tool_calls.0.name" in each or "function_call.name" in each for each in completions):
        read_messages(map(_flat_message, completions), facts)
    return [completion.get("finish_reason") for completion in completions]


def _flat_message(completion: dict[str, Any]) -> dict[str, Any]:
    calls = numbered(completion, "tool_calls.")
    if not calls and "function_call.name" in completion:
        calls = [{"arguments": completion.get("function_call.arguments")}]
    text = [{"type": "text", "content": completion["content"]}] if "content" in completion else []
    if completion.get("role") == "thinking":
        text = []
    return {"parts": text + [{"type": "tool_call", "arguments": call.get("arguments")} for call in calls]}


def _read_details(attributes: Attributes, present: Set[str], facts: Facts) -> None:
    if STOP_SEQUENCES in present:
        stops = attributes[STOP_SEQUENCES]
        facts.stop_sequences = items(structured(stops)) or listed(stops)
    if facts.output_tokens is None:
        facts.output_tokens = count(first(attributes, *KEYS.output))
    if facts.prompt_tokens is None:
        facts.prompt_tokens = count(first(attributes, *KEYS.prompt))
    facts.choices = count(first(attributes, *KEYS.choices))
    facts.total_tokens = count(first(attributes, *KEYS.total))
    if not present.isdisjoint(KEYS.reasoning):
        facts.reasoning_tokens = count(first(attributes, *KEYS.reasoning))
    if not present.isdisjoint(KEYS.cache_read + KEYS.cache_write):
        add_cached(facts, first(attributes, *KEYS.cache_read), first(attributes, *KEYS.cache_write))


DIALECT = Dialect(
    name="conventions",
    kind_keys=(KindKey(OPERATION, GENERATIONS, EXECUTE_TOOL),),
    keys=KEYS,
    events=(CHOICE_EVENT, DETAILS_EVENT),
)
