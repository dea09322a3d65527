"""Which spans are generations, and which dialect reads each."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from ..contract.facts import Facts, fill, label
from . import habits, langfuse, litellm, mlflow, openinference, openlit, openllmetry, semconv, stored, vercel
from .messages import drop_stand_ins
from .view import Attributes, SpanView

Reader = Callable[[SpanView], Facts]
Repair = Callable[[SpanView, Facts], None]

_OPERATION = "gen_ai.operation.name"
_RAW_MARKERS = frozenset(
    f"llm.{provider}.model"
    for provider in (
        *("openai", "azure", "azure_ai", "anthropic", "groq", "mistral", "deepseek", "openrouter", "xai"),
        *("together_ai", "fireworks_ai", "hosted_vllm", "ollama_chat", "litellm_proxy", "None"),
    )
)

# The attribute that names a span's kind, the values that mean a generation or a tool, and the dialect's reader.
_KINDS: tuple[tuple[str, frozenset[str], str, Reader], ...] = (
    (stored.SPAN_TYPE, frozenset({"generation"}), "", lambda span: stored.read_fields(span.attributes, "generation.")),
    ("span_type", frozenset({"generation"}), "tool", lambda span: stored.read_fields(span.attributes, "")),
    ("openinference.span.kind", frozenset({"LLM"}), "TOOL", openinference.read),
    (_OPERATION, semconv.OPERATIONS, "execute_tool", semconv.read),
    ("llm.request.type", semconv.OPERATIONS, "", semconv.read),
    ("langfuse.observation.type", frozenset({"generation"}), "tool", langfuse.read),
    ("mlflow.spanType", frozenset({'"CHAT_MODEL"', '"LLM"', "CHAT_MODEL", "LLM"}), '"TOOL"', mlflow.read),
    ("traceloop.span.kind", frozenset(), "tool", semconv.read),
)
_VERCEL_CALLS = (".doGenerate", ".doStream")
_UNLABELLED = frozenset({"gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"})
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name")

MARKERS = frozenset(
    {*(key for key, *_ in _KINDS), *_RAW_MARKERS, *_UNLABELLED, *_TOOL_NAMES, "ai.operationId", stored.CONTRACT}
)
"""A span with none of these attributes is neither a generation nor a tool."""

EVENT_NAMES = (semconv.CHOICE_EVENT, semconv.DETAILS_EVENT, mlflow.CHUNK_EVENT, "exception")
"""The names of the events that dialects read begin with one of these."""

# The start of a library's scope name, and what corrects the facts on its spans. The first match holds.
_REPAIRS: tuple[tuple[str, Repair | None], ...] = (
    ("opentelemetry.instrumentation.genai", habits.official),
    ("opentelemetry.instrumentation.openai_v2", habits.official),
    ("opentelemetry.instrumentation.google_genai", habits.official),
    ("opentelemetry.util.genai", habits.official),
    ("opentelemetry.instrumentation.botocore.bedrock", habits.botocore),
    ("opentelemetry.instrumentation.anthropic", openllmetry.repair_anthropic),
    ("opentelemetry.instrumentation.google_generativeai", openllmetry.repair_gemini),
    ("opentelemetry.instrumentation.bedrock", openllmetry.repair_blocks_as_text),
    ("opentelemetry.instrumentation.langchain", openllmetry.repair_langchain),
    ("com.anthropic.", habits.anthropic_sdk),
    ("openlit.", openlit.repair),
    ("pydantic-ai", habits.pydantic_ai),
    ("strands.", habits.strands),
    ("logfire.", habits.logfire),
    ("gen_ai", vercel.repair),
    ("litellm", litellm.repair),
    *((scope, None) for scope in ("opentelemetry.instrumentation.openai", "opentelemetry.instrumentation.ollama")),
    *((scope, None) for scope in ("openinference.", "langfuse", "mlflow.")),
)
# For a source that does not name scopes, such as the console exporter: an attribute, its value or None
# for any, and the scope that it points to.
_SCOPE_SIGNS = (
    ("gen_ai.sdk.version", None, "openlit."),
    ("model_request_parameters", None, "pydantic-ai"),
    ("gen_ai.event.start_time", None, "strands."),
    ("request_data", None, "logfire."),
    ("gen_ai.client.operation.duration", None, "gen_ai"),
    ("traceloop.association.properties.ls_model_type", None, "opentelemetry.instrumentation.langchain"),
    ("gen_ai.provider.name", "gcp.gen_ai", "opentelemetry.instrumentation.google_generativeai"),
    ("gen_ai.provider.name", "aws.bedrock", "opentelemetry.instrumentation.bedrock"),
)
_EMBEDDING_MODEL = re.compile(r"(?:^|[./-])(?:embed|embedding|embeddings|rerank)(?:[-:]|$)")
_GENERATION_NAME = re.compile(r"(?:chat|text_completion|generate_content) \S*\d")  # with a model's name
# A generation that has none of these takes the short way through `read_span`.
_UNUSUAL = frozenset(
    {"span_type", "openinference.span.kind", "ai.operationId", "logfire.span_type", "litellm.call_id", "error.type"}
    | {stored.SPAN_TYPE, "generation.parent_run_id", "generation.model_slot"}
)


def read_span(span: SpanView) -> Facts | None:
    """Return the facts on a span, or None where it is no generation."""
    attributes = span.attributes
    usual = _UNUSUAL.isdisjoint(attributes)
    operation = attributes.get(_OPERATION)
    reader: Reader | None = semconv.read
    if not (usual and type(operation) is str and operation in semconv.OPERATIONS):
        reader = _reader(span.name, attributes)
    if reader is None:
        return None
    facts = reader(span)
    if not facts.reasons and not facts.output_tokens and _EMBEDDING_MODEL.search(facts.model or ""):
        return None  # three libraries label Bedrock's embeddings as generations
    if reader is semconv.read:
        if not usual and "litellm.call_id" in attributes:
            litellm.repair(span, facts)
        elif repair := _library(span.scope or _guess_scope(attributes))[1]:
            repair(span, facts)
    elif not facts.reasons and not _UNLABELLED.isdisjoint(attributes):
        fill(facts, semconv.read(span))  # the user has added what the library leaves out
    if (output := facts.output_tokens) and (output == 1 or output > (facts.max_tokens or output)):
        habits.anthropic_api(facts)
    if facts.content is not None:
        drop_stand_ins(facts.content)
    if span.failed or not usual:
        facts.error_type = _error_type(span) or facts.error_type
        facts.run_id = label(attributes.get("generation.parent_run_id")) or facts.run_id
        facts.slot = label(attributes.get("generation.model_slot")) or facts.slot
    return facts


def is_generation(name: str, scope: str, attributes: Attributes) -> bool | None:
    """Tell whether a span that is still open is a generation. None is "it may turn out to be"."""
    if _reader(name, attributes) is not None:
        return True
    if any(attributes.get(key) not in (None, "null") for key, *_ in _KINDS):
        return False
    return None if _library(scope)[0] or _GENERATION_NAME.match(name) else False


def is_tool(name: str, attributes: Attributes) -> bool:
    """Tell whether a span that is no generation is a tool's."""
    return (
        any(tool and attributes.get(key) == tool for key, _, tool, _ in _KINDS)
        or any(key in attributes for key in _TOOL_NAMES)
        or attributes.get("ai.operationId") == "ai.toolCall"
        or name.startswith("execute_tool")
    )


def _reader(name: str, attributes: Attributes) -> Reader | None:
    if attributes.get("logfire.span_type") == "pending_span":
        return None
    if isinstance(step := attributes.get("ai.operationId"), str):
        return vercel.read if step.endswith(_VERCEL_CALLS) else None
    if name.endswith("_prepare_chat_with_tools"):  # LlamaIndex labels it LLM, and it calls nothing
        return None
    labelled = False
    for key, generations, _, reader in _KINDS:
        if isinstance(kind := attributes.get(key), str) and kind != "null":
            if kind in generations and not (labelled and key == "llm.request.type"):
                return reader
            labelled |= key != "span_type"
    if name == litellm.RAW_SPAN and not _RAW_MARKERS.isdisjoint(attributes):
        return litellm.read_raw
    return None if labelled or _UNLABELLED.isdisjoint(attributes) else semconv.read


@lru_cache(maxsize=256)
def _library(scope: str) -> tuple[bool, Repair | None]:
    """Return whether this is a known library's scope, and the repair for its spans."""
    return next(((True, repair) for prefix, repair in _REPAIRS if scope.startswith(prefix)), (False, None))


def _guess_scope(attributes: Attributes) -> str:
    signs = (scope for key, value, scope in _SCOPE_SIGNS if key in attributes and value in (None, attributes[key]))
    return next(signs, "")


def _error_type(span: SpanView) -> str | None:
    if (stated := label(span.attributes.get("error.type"))) or not span.failed:
        return stated
    raised = (event.get("exception.type") for name, event in span.events if name == "exception")
    return label(next(raised, None)) or "_OTHER"
