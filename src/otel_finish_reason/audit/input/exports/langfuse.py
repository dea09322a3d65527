"""Langfuse's observations, turned back into the spans that its SDK sends."""

from __future__ import annotations

import json

from ....contract.facts import count
from ....contract.labels import DEFAULT_KEYS
from ....dialects import is_generation, own_attributes, read_span, semconv
from ....dialects.langfuse import PREFIX
from ....dialects.mlflow import NOT_KEPT
from ....providers.values import first, parse
from ..span import FileSpan
from .values import Row, flat, make_span, mapping, retyped

_REASON_KEYS = (*semconv.KEYS.reasons, "llm.finish_reason", "finishReason", "stopReason", "done_reason")


def observation(given: Row) -> list[FileSpan] | None:
    if not (str(given["type"]).isupper() or given["type"] in ("generation", "span", "event")) or "response" in given:
        return None  # An application's own log may have the same plain keys.
    # The API and downloads have camel case, and exports to storage and the Python client have snake case.
    row = {key.replace("_", "").lower(): value for key, value in given.items()}
    metadata, settings, trace_id = mapping(row.get("metadata")), mapping(row.get("modelparameters")), row.get("traceid")
    # Of a span from another library, Langfuse keeps the attributes, as text.
    sent = retyped(flat(mapping(metadata.get("attributes"))))
    sent |= retyped({key.partition(".")[2]: value for key, value in metadata.items() if key.startswith("attributes.")})
    span = make_span(
        (trace_id or row["id"], row["id"], row.get("parentobservationid")),
        row.get("name"),
        (row.get("starttime"), row.get("endtime")),
        sent,
        status=(row.get("level"), None),
        scope=mapping(metadata.get("scope")).get("name"),
        resource=mapping(metadata.get("resourceAttributes")),
    )
    kind, usage = {PREFIX + "type": str(row["type"]).lower()}, _usage(row)
    output, reason = row.get("output"), first(sent | metadata | settings, *_REASON_KEYS)
    is_running = not (row.get("endtime") or output or reason or usage["output"] or span.failed)
    if own_attributes.CONTRACT in sent or is_running:
        return [span]
    if not (is_generation(span.name, span.scope, sent | kind) if sent else "generation" in kind.values()):
        span.attributes = sent | kind
        return [span]

    attributes = {f"{PREFIX}metadata.{key}": value for key, value in metadata.items()} | {
        PREFIX + "type": "generation",
        PREFIX + "model.name": first(row, "model", "providedmodelname"),
        PREFIX + "model.parameters": settings,
        PREFIX + "usage_details": usage,
        PREFIX + "output": None if output is None else _as_text(output),
        own_attributes.RUN_ID: trace_id,
    }
    # That library's own dialect knows where its reason is, and whether to believe it.
    facts = found[0] if sent and (found := read_span(span)) else None
    if facts and any(facts.reasons):
        stated = (tuple(facts.reasons), facts.max_tokens, facts.output_tokens, facts.prompt_tokens)
        attributes.update(zip((semconv.REASONS, semconv.CAP, semconv.OUTPUT, semconv.PROMPT), stated, strict=True))
    elif reason:
        attributes[semconv.REASONS] = reason
    elif not span.failed:
        attributes[NOT_KEPT] = "not_kept_by_langfuse"
    kept = (*DEFAULT_KEYS, own_attributes.RUN_ID, own_attributes.SLOT, "error.type")
    span.attributes, span.value_limit = attributes | {key: sent[key] for key in kept if key in sent}, 0
    return [span]


def _usage(row: Row) -> Row:
    """Langfuse takes each detail, such as cached input, out of its count, and writes 0 for no count."""
    details = mapping(row.get("usagedetails")) or mapping(row.get("usage"))
    counts = {key: number for key, value in details.items() if (number := count(value)) and "total" not in key}
    reasoning = max((number for key, number in counts.items() if "reasoning" in key), default=0)
    prompt = sum(number for key, number in counts.items() if "input" in key or key == "prompt_tokens")
    outputs = (key for key in counts if key.startswith(("output", "completion_tokens")) and "reasoning" not in key)
    output = sum(counts[key] for key in outputs)
    return {
        "input": prompt or count(first(row, "inputusage", "prompttokens")) or None,
        "output": output if output or reasoning else count(first(row, "outputusage", "completiontokens")) or None,
        "total": details.get("total"),
        "output_token_details": {"reasoning": reasoning},
    }


def _as_text(output: object) -> str:
    """A download holds even plain text as JSON, and the API gives even JSON parsed."""
    if type(output) is not str:
        return json.dumps(output, ensure_ascii=False)
    return text if output.startswith('"') and type(text := parse(output)) is str else output
