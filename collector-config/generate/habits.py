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
    first_attribute,
    literal,
    matches,
    put,
    scope_is,
    when,
)

_OUTPUT, _PROMPT, _MODEL = fact("output"), fact("prompt"), fact("model")
_FAILED = "span.status.code == STATUS_CODE_ERROR"
_ANTHROPIC = matches(first_attribute("gen_ai.provider.name", "gen_ai.system", "llm.provider"), "^[Aa]nthropic$")
_OFFICIAL = (
    *("opentelemetry.instrumentation.genai", "opentelemetry.instrumentation.openai_v2"),
    *("opentelemetry.instrumentation.google_genai", "opentelemetry.util.genai"),
)


def groups() -> list[Group]:
    return [_anyone(), _anthropic(), _official(), _openllmetry(), _openlit(), _frameworks(), _litellm()]


def _of(*scopes: str) -> str:
    return f"{is_dialect(CONVENTIONS)} and {scope_is(*scopes)}"


def _doubt_counts(*conditions: str) -> str:
    counts = '"^(?:output|prompt|reasoning|total)$"'
    return when(f"delete_matching_keys({attribute(FACTS_KEY)}, {counts})", *conditions)


def _doubt_stop(*conditions: str) -> str:
    return put(fact("doubt_stop"), "true", *conditions)


def _anyone() -> Group:
    silent = f"{REASONS} == nil"
    embeds = matches(_MODEL, r"(?:^|[./-])(?:embed|embedding|embeddings|rerank)(?:[-:]|$)")
    return Group(
        "A span with no reason may hold the count that opens an Anthropic stream, or be an embedding.",
        f"{DIALECT} != nil and {silent}",
        [
            put(REASONS, fact("event_reasons")),
            put(
                _OUTPUT,
                "nil",
                silent,
                f"{_OUTPUT} == 1",
                either(matches(_MODEL, "claude"), _ANTHROPIC),
            ),
            when(f"delete_key(span.attributes, {literal(FACTS_KEY)})", silent, f"not {_OUTPUT} > 0", embeds),
        ],
    )


def _anthropic() -> Group:
    return Group(
        "One pass of Anthropic's never exceeds its cap, so a larger count means that the server ran tools.",
        f"{DIALECT} != nil and {_OUTPUT} > {fact('cap')}",
        [put(fact("passes"), "true", _ANTHROPIC)],
    )


def _official() -> Group:
    invoked = matches(attribute("rpc.method"), "^InvokeModel")
    return Group(
        "OpenTelemetry's instrumentations write `error` for no reason, and estimate some of Bedrock's counts.",
        _of(*_OFFICIAL, "opentelemetry.instrumentation.botocore.bedrock"),
        [
            put(REASONS, "nil", matches(REASONS, r'^\[(?:"error",?)+\]$'), scope_is(*_OFFICIAL)),
            _doubt_counts(invoked, matches(_MODEL, r"(?:cohere|mistral)\.")),
        ],
    )


def _openllmetry() -> Group:
    anthropic, gemini, langchain = (
        f"opentelemetry.instrumentation.{name}" for name in ("anthropic", "google_generativeai", "langchain")
    )
    streamed = f"{first_attribute('gen_ai.is_streaming', 'llm.is_streaming')} == true"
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
    stated = attribute("gen_ai.response.finish_reasons")
    dropped = (f"{attribute('gen_ai.request.stream')} == true", f"{REASONS} == nil")
    raw = at(fact("arguments"), "raw")
    return Group(
        "OpenLIT's messages default to `stop`, it estimates counts, and it wraps arguments that do not parse.",
        _of("openlit."),
        [
            put(REASONS, "nil", either(f"{stated} == nil", matches(stated, r'^\[(?:"(?:None)?",?)*\]$'))),
            _doubt_counts(*dropped, 'HasSuffix(scope.name, "openai")'),
            put(_OUTPUT, "nil", *dropped),
            put(fact("has_call"), "true", f"{fact('reply')} == nil", f"{attribute('gen_ai.tool.call.id')} != nil"),
            put(fact("arguments"), raw, f"IsString({raw})", f"Len({fact('arguments')}) == 1"),
        ],
    )


def _frameworks() -> Group:
    logfire, pydantic, strands = scope_is("logfire."), scope_is("pydantic-ai"), scope_is("strands.")
    said = f"Coalesce([{REASONS}, {fact('reply')}, {_OUTPUT}, {attribute('gen_ai.response.id')}])"
    request_only = (logfire, f'{attribute("logfire.span_type")} != "log"', f"{said} == nil", f"not {_FAILED}")
    return Group(
        "pydantic-ai and Strands write a dropped stream as a natural end. Logfire reports a stream in a later span.",
        _of("pydantic-ai", "strands.", "logfire."),
        [
            put(_OUTPUT, "nil", strands, f"{_OUTPUT} <= 1"),
            _doubt_stop(either(pydantic, strands), f"{_OUTPUT} == nil"),
            put(DIALECT, literal(UNREAD), *request_only),
        ],
    )


def _litellm() -> Group:
    streamed = cache("streamed")
    return Group(
        "LiteLLM estimates counts, and gives every choice of a stream the first one's reason.",
        f"{is_dialect(CONVENTIONS)} and ({attribute('litellm.call_id')} != nil or {scope_is('litellm')})",
        [
            default(streamed, matches(attribute("llm.is_streaming"), "^[Tt]rue$")),
            _doubt_counts(either(_FAILED, f"{streamed} == true and {_OUTPUT} == 0")),
            put(fact("ends_in_text"), "nil", f"{fact('clippable')} != nil"),  # its messages may lack the call
            _doubt_stop(f"{streamed} == true", f"Len({REASONS}) > 1"),
        ],
    )
