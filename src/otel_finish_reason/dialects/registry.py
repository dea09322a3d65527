"""Which spans are generations, and which dialect reads each."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from ..contract.facts import Facts, as_name, fill
from . import (
    anthropic_sdk,
    langfuse,
    litellm,
    logfire,
    mlflow,
    official,
    openinference,
    openlit,
    openllmetry,
    own_attributes,
    provider_counts,
    pydantic_ai,
    semconv,
    strands,
    vercel,
)
from .dialect import ORDINARY, Dialect, Traits
from .messages import drop_stand_ins
from .view import Attributes, SpanView

# Where a span has several kind keys, the first dialect here holds.
_BEFORE_CONVENTIONS = (vercel.DIALECT, own_attributes.DIALECT, own_attributes.BARE_FIELDS, openinference.DIALECT)
DIALECTS = (
    *_BEFORE_CONVENTIONS,
    semconv.DIALECT,
    openlit.DIALECT,
    pydantic_ai.DIALECT,
    strands.DIALECT,
    logfire.DIALECT,
    *openllmetry.DIALECTS,
    langfuse.DIALECT,
    mlflow.DIALECT,
    litellm.DIALECT,
    official.DIALECT,
    official.BOTOCORE,
    anthropic_sdk.DIALECT,
)

_KINDS = {kind.key: (kind, dialect) for dialect in DIALECTS for kind in dialect.kind_keys}
_NAMED = {name: dialect for dialect in DIALECTS for name in dialect.span_names}
_MARKED = {key: dialect for dialect in DIALECTS for key in dialect.marks}
_IGNORED_NAMES = tuple(name for dialect in DIALECTS for name in dialect.ignored_names)
_IGNORED_VALUES = {key: value for dialect in DIALECTS for key, value in dialect.ignored_values.items()}
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name")
_ERROR_TYPE = "error.type"
_GENERATION_NAME = re.compile(r"(?:chat|text_completion|generate_content) \S*\d")  # with a model's name

MARKERS = frozenset({*_KINDS, *semconv.REASON_KEYS, *_TOOL_NAMES, own_attributes.CONTRACT})
MARKED_NAMES = frozenset(_NAMED)
EVENT_NAMES = (*(name for dialect in DIALECTS for name in dialect.events), "exception")
"""The names of the events that dialects read begin with one of these."""

# A span with the conventions' kind key and none of these needs no other kind key looked at.
_UNUSUAL = frozenset(
    {kind.key for dialect in _BEFORE_CONVENTIONS for kind in dialect.kind_keys}
    | {*_MARKED, *_IGNORED_VALUES, _ERROR_TYPE, own_attributes.RUN_ID, own_attributes.SLOT}
)


def may_matter(name: str | None, keys: Iterable[str]) -> bool:
    """Tell, without reading any value, whether a span could be a generation or a tool."""
    return name in MARKED_NAMES or not MARKERS.isdisjoint(keys)


def read_span(span: SpanView) -> tuple[Facts, Traits] | None:
    """Return the facts on a span and how it stands to its call, or None where it is no generation."""
    attributes = span.attributes
    usual = _UNUSUAL.isdisjoint(attributes)
    operation = attributes.get(semconv.OPERATION)
    dialect: Dialect | None = semconv.DIALECT
    if not (usual and type(operation) is str and operation in semconv.OPERATIONS):
        dialect = _by_kind(span.name, attributes)
        if dialect is semconv.DIALECT and operation == semconv.INTERACTIONS:
            dialect = None if official.only_starts_interaction(span) else official.INTERACTIONS
    if dialect is None:
        return None

    if dialect.read is None:
        facts = semconv.read(span)
        dialect = _by_scope(span.scope) if usual and span.scope else _library(span)
        if dialect.repair is not None:
            dialect.repair(span, facts)
    else:
        facts = dialect.read(span)
        if not facts.reasons and not semconv.REASON_KEYS.isdisjoint(attributes):
            fill(facts, semconv.read(span))  # the user has added what the library leaves out

    if not any(facts.reasons):
        if provider_counts.is_embedding(facts):
            return None
        if dialect.omits_reason is None or not dialect.omits_reason(span):
            provider_counts.drop_opening_count(facts)
    if facts.output_tokens and facts.max_tokens and facts.output_tokens > facts.max_tokens:
        provider_counts.explain_count_over_cap(facts)
    if facts.content is not None:
        drop_stand_ins(facts.content)
    if span.failed or not usual:
        facts.error_type = _error_type(span) or facts.error_type
        facts.run_id = as_name(attributes.get(own_attributes.RUN_ID)) or facts.run_id
        facts.slot = as_name(attributes.get(own_attributes.SLOT)) or facts.slot
    return facts, ORDINARY if dialect.traits is None else dialect.traits(span, facts)


def is_generation(name: str, scope: str, attributes: Attributes) -> bool | None:
    """Tell whether a span that is still open is a generation. None is "it may turn out to be"."""
    if _by_kind(name, attributes) is not None:
        return True
    if any(_kind(attributes, key) is not None for key in _KINDS):
        return False
    return None if _by_scope(scope) is not semconv.DIALECT or _GENERATION_NAME.match(name) else False


def is_tool(name: str, attributes: Attributes) -> bool:
    """Tell whether a span that is no generation is a tool's."""
    if name.startswith(semconv.EXECUTE_TOOL):
        return True
    if MARKERS.isdisjoint(attributes):
        return False
    says_tool = any(kind.tool and attributes.get(key) == kind.tool for key, (kind, _) in _KINDS.items())
    return says_tool or any(key in attributes for key in _TOOL_NAMES)


def _by_kind(name: str, attributes: Attributes) -> Dialect | None:
    """Return the dialect that calls this span a generation."""
    if name.endswith(_IGNORED_NAMES):
        return None
    for key, ignored in _IGNORED_VALUES.items():
        if attributes.get(key) == ignored:
            return None
    is_something_else = False
    for key in _KINDS:
        if key not in attributes or (value := _kind(attributes, key)) is None:
            continue
        kind, dialect = _KINDS[key]
        if kind.generation and _matches(kind.generation, value) and not (kind.weak and is_something_else):
            return dialect
        if kind.other_values == "overrule":
            return None
        is_something_else |= kind.other_values == "count"
    if name in _NAMED:
        return _NAMED[name]
    return None if is_something_else or semconv.REASON_KEYS.isdisjoint(attributes) else semconv.DIALECT


def _kind(attributes: Attributes, key: str) -> str | None:
    """Return a kind key's value. A library that writes its values as JSON writes `null` for none."""
    value = attributes.get(key)
    return value if isinstance(value, str) and value != "null" else None


@lru_cache(maxsize=256)
def _matches(pattern: str, value: str) -> bool:
    return re.fullmatch(pattern, value) is not None


def _library(span: SpanView) -> Dialect:
    """Return the library that wrote a span under the conventions."""
    attributes = span.attributes
    for key, dialect in _MARKED.items():
        if key in attributes:
            return dialect
    if span.scope:
        return _by_scope(span.scope)
    for dialect in DIALECTS:
        if any(key in attributes and value in (None, attributes[key]) for key, value in dialect.signs):
            return dialect
    return semconv.DIALECT


@lru_cache(maxsize=256)
def _by_scope(scope: str) -> Dialect:
    matches = {len(prefix): each for each in DIALECTS for prefix in each.scopes if scope.startswith(prefix)}
    return matches[max(matches)] if matches else semconv.DIALECT


def _error_type(span: SpanView) -> str | None:
    if (stated := as_name(span.attributes.get(_ERROR_TYPE))) or not span.failed:
        return stated
    raised = (event.get("exception.type") for name, event in span.events if name == "exception")
    return as_name(next(raised, None)) or "_OTHER"
