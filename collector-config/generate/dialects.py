"""Facts from each dialect's attributes and events.

`reasons` is a list of native values. `reply` is JSON text that `replies` looks into. `arguments` is the last tool
call's. Counts are as the library wrote them.
"""

from __future__ import annotations

from detect import CONVENTIONS, DIALECT, FIELDS, OPENINFERENCE, UNREAD, VERCEL, is_dialect
from ottl import (
    Group,
    at,
    attribute,
    cache,
    copy,
    default,
    fact,
    first,
    first_attribute,
    last_of,
    literal,
    matches,
    put,
    when,
)

from otel_finish_reason.dialects import semconv
from otel_finish_reason.providers.request import CAP_KEYS

MOST_CHOICES = 8
"""Choices are read one by one up to here. Any further ones count as having no reason."""

REASONS = fact("reasons")

_CONVENTIONS = {
    "cap": ("gen_ai.request.max_tokens",),
    "output": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "prompt": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "total": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    "reasoning": (
        *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens"),
        "gen_ai.usage.details.reasoning_tokens",
    ),
    "cache_read": ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "cache_write": (
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
        *("gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens"),
    ),
    "choices": ("gen_ai.request.choice.count",),
    "model": ("gen_ai.request.model", "gen_ai.response.model"),
    "reasons": ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "anthropic.message.stop_reason"),
}
_OPENINFERENCE = {
    "output": ("llm.token_count.completion",),
    "prompt": ("llm.token_count.prompt",),
    "total": ("llm.token_count.total",),
    "reasoning": ("llm.token_count.completion_details.reasoning",),
    "cache_read": ("llm.token_count.prompt_details.cache_read",),
    "cache_write": ("llm.token_count.prompt_details.cache_write",),
    "model": ("llm.model_name",),
}
_SETTING_GROUPS = (
    *("options", "generationConfig", "generation_config", "config", "inferenceConfig", "textGenerationConfig"),
    *("model_kwargs", "extra_body"),
)
_VERCEL = {
    "cap": ("ai.settings.maxOutputTokens", "ai.settings.maxTokens"),
    "output": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "prompt": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
    "total": ("ai.usage.totalTokens",),
    "reasoning": ("ai.usage.reasoningTokens",),
    "model": ("ai.model.id",),
}
_FIELDS = {
    "cap": ("max_tokens",),
    "output": ("output_tokens",),
    "prompt": ("prompt_tokens",),
    "reasoning": ("reasoning_tokens",),
    "open": ("tool_call_open",),
    "slot": ("model_slot",),
    "run": ("parent_run_id",),
}


def groups() -> list[Group]:
    return [_conventions(), _flat_completions(), _events(), _openinference(), _vercel(), _fields(), _litellm_cap()]


def _conventions() -> Group:
    messages = attribute("gen_ai.output.messages")
    return Group(
        "OpenTelemetry's conventions, which the other dialects borrow from. Reasons are a list, JSON or one value.",
        is_dialect(CONVENTIONS, OPENINFERENCE, VERCEL),
        [
            *(put(fact(name), first_attribute(*keys)) for name, keys in _CONVENTIONS.items()),
            copy(fact("reply"), f"String({messages})"),
            when(f'replace_pattern({REASONS}, "\'", "\\"")', f"IsString({REASONS})", f'HasPrefix({REASONS}, "[")'),
            put(REASONS, f"ParseJSON({REASONS})", f"IsString({REASONS})", f'HasPrefix({REASONS}, "[")'),
            put(REASONS, f"[{REASONS}]", f"{REASONS} != nil", f"not IsList({REASONS})"),
            put(REASONS, "nil", f"{REASONS} != nil", f"Len({REASONS}) == 0"),
        ],
    )


def _flat_completions() -> Group:
    def completion(index: int, key: str) -> str:
        return attribute(f"gen_ai.completion.{index}.{key}")

    reasons = [completion(index, "finish_reason") for index in range(MOST_CHOICES)]
    call = first(completion(0, "tool_calls.0.name"), completion(0, "function_call.name"))
    return Group(
        "Older OpenLLMetry and LiteLLM: numbered completions.",
        f"{is_dialect(CONVENTIONS)} and {first(reasons[0], reasons[1], call)} != nil",
        [
            *(when(f"append({cache('reasons')}, {reason})", f"{reason} != nil") for reason in reasons),
            default(REASONS, cache("reasons")),
            put(fact("has_call"), "true", f"{call} != nil"),
            put(
                fact("clippable"),
                first(completion(0, "tool_calls.0.arguments"), completion(0, "function_call.arguments")),
            ),
        ],
    )


def _events() -> Group:
    def value(key: str) -> str:
        return at("spanevent.attributes", key)

    choice = f'spanevent.name == "{semconv.CHOICE_EVENT}"'
    reason = at("spanevent.cache", "reason")
    return Group(
        "Events: the exception that was raised, and replies that are not in attributes.",
        f"{DIALECT} != nil",
        [
            default(fact("raised"), value("exception.type"), 'spanevent.name == "exception"'),
            default(
                fact("reply"),
                f"String({value('gen_ai.output.messages')})",
                f'spanevent.name == "{semconv.DETAILS_EVENT}"',
            ),
            put(reason, value("finish_reason"), choice),
            default(reason, f'ParseJSON({value("gen_ai.event.content")})["finish_reason"]', choice),
            when(f"append({fact('event_reasons')}, {reason})", f"{reason} != nil"),
            default(fact("reply"), f"String({value('message')})", choice),
        ],
        "spanevent",
    )


def _openinference() -> Group:
    settings, output, reason = cache("settings"), attribute("output.value"), attribute("llm.finish_reason")
    message = "llm.output_messages.0.message."
    raised = literal(r"(?:terminated with finish_reason=|IncompleteDetails\(reason=)'(?P<reason>\w+)'")
    call = first_attribute(f"{message}tool_calls.0.tool_call.function.name", f"{message}function_call_name")
    return Group(
        "OpenInference. Its reason is the first choice's alone, and output.value is a reply or the reply's text.",
        is_dialect(OPENINFERENCE),
        [
            *(copy(fact(name), first_attribute(*keys)) for name, keys in _OPENINFERENCE.items()),
            put(REASONS, f"[{reason}]", f"{reason} != nil", f"({REASONS} == nil or Len({REASONS}) < 2)"),
            # The OpenAI Agents SDK raises on an incomplete reply, and only its message has the reason.
            put(cache("raised"), f"ExtractPatterns(span.status.message, {raised})", 'span.status.message != ""'),
            default(REASONS, f"[{cache('raised', 'reason')}]", f"{cache('raised', 'reason')} != nil"),
            put(settings, f"ParseJSON(String({attribute('llm.invocation_parameters')}))"),
            *(
                when(f'merge_maps({settings}, {at(settings, name)}, "insert")', f"{at(settings, name)} != nil")
                for name in _SETTING_GROUPS
            ),
            default(fact("cap"), first(*(at(settings, key) for key in CAP_KEYS))),
            default(fact("choices"), first(*(at(settings, key) for key in ("n", "candidateCount", "candidate_count")))),
            put(fact("passes"), "true", f"{at(settings, 'best_of')} > {first(fact('choices'), '1')}"),
            put(fact("has_call"), "true", f"{call} != nil"),
            put(fact("clippable"), attribute(f"{message}tool_calls.0.tool_call.function.arguments")),
            put(fact("body"), output, matches(output, r"^[\[{]"), f"{output} != {attribute(f'{message}content')}"),
        ],
    )


def _vercel() -> Group:
    reason, calls, call = attribute("ai.response.finishReason"), cache("calls"), cache("call")
    return Group(
        "The Vercel AI SDK's older spans.",
        is_dialect(VERCEL),
        [
            *(default(fact(name), first_attribute(*keys)) for name, keys in _VERCEL.items()),
            put(REASONS, f"[{reason}]", f"{reason} != nil"),
            put(calls, f"ParseJSON({attribute('ai.response.toolCalls')})"),
            put(call, last_of(calls), f"IsList({calls})"),
            put(fact("has_call"), "true", f"{call} != nil"),
            put(fact("arguments"), first(at(call, "input"), at(call, "args"))),
        ],
    )


def _fields() -> Group:
    reason = attribute("finish_reason")
    return Group(
        "A span that has the record's own field names.",
        is_dialect(FIELDS),
        [
            *(put(fact(name), first_attribute(*keys)) for name, keys in _FIELDS.items()),
            put(REASONS, f"[{reason}]", f"{reason} != nil"),
            put(fact("has_call"), "true", f"{fact('open')} == true"),
        ],
    )


def _litellm_cap() -> Group:
    pattern = literal(rf'"(?P<key>llm\.\w+\.(?:{"|".join(CAP_KEYS)}))"')
    cap = f"Int(span.attributes[{cache('found', 'key')}])"
    return Group(
        "LiteLLM's raw span is not judged, but it may be the only one of its call that has the cap.",
        is_dialect(UNREAD),
        [
            put(cache("found"), f"ExtractPatterns(String(Keys(span.attributes)), {pattern})"),
            put(attribute("generation.max_tokens"), cap, f"{cap} > 0"),
        ],
    )
