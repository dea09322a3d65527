"""Which spans are generations that nobody has judged, and in which dialect."""

from __future__ import annotations

from ottl import Group, attribute, cache, copy, default, fact, first_attribute, literal, matches, one_of, put

from otel_finish_reason.dialects import litellm, semconv, stored

FIELDS, CONVENTIONS, OPENINFERENCE, VERCEL, UNREAD = "fields", "conventions", "openinference", "vercel", "unread"

DIALECT = fact("dialect")

_LABELS = (
    *("gen_ai.operation.name", "openinference.span.kind", "ai.operationId", "llm.request.type"),
    *("langfuse.observation.type", "mlflow.spanType", "traceloop.span.kind"),
)
_REASONS = ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason")


def is_dialect(*names: str) -> str:
    return one_of(DIALECT, names)


def groups() -> list[Group]:
    found = cache("dialect")
    operation, kind, step, request_type, langfuse, mlflow, _ = map(attribute, _LABELS)
    operations = f"^(?:{'|'.join(sorted(semconv.OPERATIONS))})$"
    raw = f"span.name == {literal(litellm.RAW_SPAN)}"
    marked = f"{first_attribute(*_LABELS, *_REASONS, 'span_type')} != nil"
    rules = (  # The first that holds decides.
        (VERCEL, matches(step, r"\.do(?:Generate|Stream)$")),
        ("", f"{step} != nil"),
        ("", f'{attribute("logfire.span_type")} == "pending_span"'),
        ("", 'HasSuffix(span.name, "_prepare_chat_with_tools")'),
        (FIELDS, f'{attribute("span_type")} == "generation"'),
        (OPENINFERENCE, f'{kind} == "LLM"'),
        (CONVENTIONS, matches(operation, operations)),
        (CONVENTIONS, f"{operation} == nil and {kind} == nil and {matches(request_type, operations)}"),
        (UNREAD, f'{langfuse} == "generation"'),
        (UNREAD, matches(mlflow, '^"?(?:CHAT_MODEL|LLM)"?$')),
        (UNREAD, raw + " and " + matches("Keys(span.attributes)", r'"llm\.\w+\.model"')),
        (CONVENTIONS, f"{first_attribute(*_LABELS)} == nil and {first_attribute(*_REASONS)} != nil"),
    )
    return [
        Group(
            "Find the generations that FinishReasonProcessor did not see.",
            f"{attribute(stored.CONTRACT)} == nil and ({marked} or {raw})",
            [
                *(default(found, literal(dialect), condition) for dialect, condition in rules),
                copy(DIALECT, found, f'{found} != ""'),
                put(fact("error"), attribute("error.type"), f"{DIALECT} != nil"),
            ],
        )
    ]
