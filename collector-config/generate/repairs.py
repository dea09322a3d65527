"""What libraries invent or mislabel, as the package's dialects know it."""

from __future__ import annotations

from detect import CONVENTIONS, DIALECT, UNREAD, is_dialect
from dialects import REASONS
from ottl import (
    FACTS_KEY,
    Group,
    at,
    attribute,
    cache,
    default,
    either,
    fact,
    first,
    first_attribute,
    literal,
    matches,
    one_of,
    put,
    scope_is,
    when,
)
from reasons import NATIVE, REASON

from otel_finish_reason.contract.reasons import API_REASONS
from otel_finish_reason.dialects import (
    litellm,
    logfire,
    official,
    openinference,
    openlit,
    openllmetry,
    provider_counts,
    pydantic_ai,
    semconv,
    strands,
)

_OUTPUT, _PROMPT, _MODEL = fact("output"), fact("prompt"), fact("model")
_FAILED = "span.status.code == STATUS_CODE_ERROR"
_PROVIDER = first_attribute(*semconv.PROVIDER_KEYS, *openinference.PROVIDER_KEYS)
_ANTHROPIC = one_of(_PROVIDER, provider_counts.ANTHROPIC)


def groups() -> list[Group]:
    return [
        _anyone(),
        _anthropic(),
        _official(),
        _interactions(),
        _openllmetry(),
        _openlit(),
        _frameworks(),
        _litellm(),
    ]


def _of(*scopes: str) -> str:
    return f"{is_dialect(CONVENTIONS)} and {scope_is(*scopes)}"


def _doubt_counts(*conditions: str) -> str:
    counts = '"^(?:output|prompt|reasoning|total)$"'
    return when(f"delete_matching_keys({attribute(FACTS_KEY)}, {counts})", *conditions)


def _doubt_stop(*conditions: str) -> str:
    return put(fact("doubt_stop"), "true", *conditions)


def _no_generation(*conditions: str) -> str:
    return when(f"delete_key(span.attributes, {literal(FACTS_KEY)})", *conditions)


def _anyone() -> Group:
    silent = f"{REASONS} == nil"
    omits_reason = either(
        f"{attribute(openllmetry.OLD_KIND_KEY)} != nil", scope_is(openllmetry.LANGCHAIN, *litellm.DIALECT.scopes)
    )
    embeds = matches(_MODEL, provider_counts.EMBEDDING_MODEL.pattern)
    return Group(
        "A span with no reason may hold the count that opens an Anthropic stream, or be an embedding.",
        f"{DIALECT} != nil and {silent}",
        [
            put(REASONS, fact("event_reasons")),
            put(
                _OUTPUT,
                "nil",
                silent,
                f"not {_OUTPUT} >= {fact('cap')}",
                either(matches(_MODEL, provider_counts.ANTHROPIC_MODEL), _ANTHROPIC),
                either(f"not {omits_reason}", _FAILED),
            ),
            _no_generation(silent, f"not {_OUTPUT} > 0", embeds),
        ],
    )


def _anthropic() -> Group:
    return Group(
        "One pass of Anthropic's never exceeds its cap, so a larger count means that the server ran tools.",
        f"{DIALECT} != nil and {_OUTPUT} > {fact('cap')}",
        [put(fact("passes"), "true", _ANTHROPIC)],
    )


def _official() -> Group:
    no_reasons = rf'^\[(?:"{official.NO_REASON}",?)+\]$'
    invoked = matches(attribute(official.METHOD), f"^{official.INVOKE}")
    return Group(
        "OpenTelemetry's instrumentations write `error` for no reason, and estimate some of Bedrock's counts.",
        _of(*official.DIALECT.scopes, *official.BOTOCORE.scopes),
        [
            put(REASONS, "nil", matches(REASONS, no_reasons), scope_is(*official.DIALECT.scopes)),
            _doubt_counts(invoked, matches(_MODEL, official.ESTIMATED_MODELS.pattern)),
        ],
    )


def _interactions() -> Group:
    is_official = either('scope.name == ""', scope_is(*official.DIALECT.scopes))
    reasoning, empty_text = fact("reasoning"), r'\{"content": ?"", ?"type": ?"text"\}\]'
    invented = f"{at(REASONS, 0)} == {literal(official.INVENTED_REASON)}"
    only_starts_one = (
        f"{attribute(semconv.RESPONSE_ID)} != nil and {first_attribute(*official.SIGNS_OF_A_REPLY)} == nil",
        either(f"{REASONS} == nil", invented),
        f"not {_FAILED}",
    )
    statuses = [
        put(target, value, matches(at(REASONS, 0), f"(?i)^{status}$"))
        for status, reason in API_REASONS[official.INTERACTIONS_API].items()
        for target, value in ((REASON, literal(reason)), (NATIVE, at(REASONS, 0)))
    ]
    return Group(
        "Gemini's Interactions. OpenTelemetry's instrumentation writes `stop` for any status, and leaves out thoughts.",
        f"{is_dialect(CONVENTIONS)} and {attribute(semconv.OPERATION)} == {literal(semconv.INTERACTIONS)}",
        [
            *statuses,
            _doubt_stop(is_official, invented),
            put(_OUTPUT, f"{first(_OUTPUT, '0')} + {reasoning}", is_official, f"{reasoning} > 0"),
            put(fact("ends_in_text"), "nil", matches(fact("reply"), empty_text)),  # it adds one after a tool call
            _no_generation(is_official, *only_starts_one),
        ],
    )


def _openllmetry() -> Group:
    anthropic, gemini, langchain = openllmetry.ANTHROPIC, openllmetry.GEMINI, openllmetry.LANGCHAIN
    streamed = f"{first_attribute(*openllmetry.STREAMING_KEYS)} == true"
    return Group(
        "OpenLLMetry miscounts Anthropic's streams, Gemini's thoughts and LangChain's choices.",
        _of(anthropic, gemini, langchain),
        [
            put(_OUTPUT, "nil", scope_is(anthropic), streamed),
            put(_OUTPUT, "nil", scope_is(gemini), f"{fact('total')} > {_PROMPT} + {_OUTPUT}"),
            _doubt_counts(scope_is(langchain), f"Len({REASONS}) > 1"),
        ],
    )


def _openlit() -> Group:
    stated = attribute(semconv.REASONS)
    dropped = (f"{attribute(openlit.STREAM)} == true", f"{REASONS} == nil")
    raw = at(fact("arguments"), "raw")
    return Group(
        "OpenLIT's messages default to `stop`, it estimates counts, and it wraps arguments that do not parse.",
        _of(*openlit.DIALECT.scopes),
        [
            put(REASONS, "nil", either(f"{stated} == nil", matches(stated, r'^\[(?:"(?:None)?",?)*\]$'))),
            _doubt_counts(*dropped, 'HasSuffix(scope.name, "openai")'),
            put(_OUTPUT, "nil", *dropped),
            put(fact("has_call"), "true", f"{fact('reply')} == nil", f"{attribute(openlit.TOOL_CALL_ID)} != nil"),
            put(fact("arguments"), raw, f"IsString({raw})", f"Len({fact('arguments')}) == 1"),
        ],
    )


def _frameworks() -> Group:
    dialects = (logfire.DIALECT, pydantic_ai.DIALECT, strands.DIALECT)
    in_logfire, in_pydantic_ai, in_strands = (scope_is(*dialect.scopes) for dialect in dialects)
    said = f"Coalesce([{REASONS}, {fact('reply')}, {_OUTPUT}, {attribute(semconv.RESPONSE_ID)}])"
    is_span = f"{attribute(logfire.SPAN_TYPE)} != {literal(logfire.LOG)}"
    return Group(
        "pydantic-ai and Strands write a dropped stream as a natural end. Logfire reports a stream in a later span.",
        _of(*(scope for dialect in dialects for scope in dialect.scopes)),
        [
            put(_OUTPUT, "nil", in_strands, f"{_OUTPUT} <= 1"),
            _doubt_stop(either(in_pydantic_ai, in_strands), f"{_OUTPUT} == nil"),
            put(DIALECT, literal(UNREAD), in_logfire, is_span, f"{said} == nil", f"not {_FAILED}"),
        ],
    )


def _litellm() -> Group:
    streamed = cache("streamed")
    marked = f"{first_attribute(*litellm.DIALECT.marks)} != nil"
    return Group(
        "LiteLLM estimates counts, and gives every choice of a stream the first one's reason.",
        f"{is_dialect(CONVENTIONS)} and {either(marked, scope_is(*litellm.DIALECT.scopes))}",
        [
            default(streamed, matches(attribute(litellm.STREAMING), "^[Tt]rue$")),
            _doubt_counts(either(_FAILED, f"{streamed} == true and {_OUTPUT} == 0")),
            put(fact("ends_in_text"), "nil", f"{fact('clippable')} != nil"),  # its messages may lack the call
            _doubt_stop(f"{streamed} == true", f"Len({REASONS}) > 1"),
        ],
    )
