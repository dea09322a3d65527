"""Which spans are generations that nobody has judged, and in which dialect."""

from __future__ import annotations

from ottl import Group, attribute, cache, copy, default, fact, first_attribute, literal, matches, one_of, put

from otel_finish_reason.dialects import openinference, own_attributes, semconv, vercel
from otel_finish_reason.dialects.dialect import Dialect, KindKey
from otel_finish_reason.dialects.registry import DIALECTS

FIELDS, CONVENTIONS, OPENINFERENCE, VERCEL = (
    dialect.name for dialect in (own_attributes.BARE_FIELDS, semconv.DIALECT, openinference.DIALECT, vercel.DIALECT)
)
UNREAD = "unread"
"""A generation in a dialect whose reader has no counterpart here."""

DIALECT = fact("dialect")

_NO_GENERATION = ""


def is_dialect(*names: str) -> str:
    return one_of(DIALECT, names)


def groups() -> list[Group]:
    found = cache("dialect")
    # A span with our own kind key has been judged already.
    kinds = [
        (kind, dialect) for dialect in DIALECTS if dialect is not own_attributes.DIALECT for kind in dialect.kind_keys
    ]
    names = {name: dialect for dialect in DIALECTS for name in dialect.span_names}
    counting = [kind.key for kind, _ in kinds if kind.other_values != "ignore"]
    reasons = sorted(semconv.REASON_KEYS)

    rules = _ignored()  # The first that holds decides.
    for kind, dialect in kinds:
        rules += _by_kind(kind, dialect, counting)
    rules += [(_reader(dialect), f"span.name == {literal(name)}") for name, dialect in names.items()]
    rules.append((CONVENTIONS, f"{first_attribute(*counting)} == nil and {first_attribute(*reasons)} != nil"))
    marked = f"{first_attribute(*(kind.key for kind, _ in kinds), *reasons)} != nil"
    return [
        Group(
            "Find the generations that FinishReasonProcessor did not see.",
            f"{attribute(own_attributes.CONTRACT)} == nil and ({marked} or {one_of('span.name', names)})",
            [
                *(default(found, literal(dialect), condition) for dialect, condition in rules),
                copy(DIALECT, found, f"{found} != {literal(_NO_GENERATION)}"),
                put(fact("error"), attribute("error.type"), f"{DIALECT} != nil"),
            ],
        )
    ]


def _ignored() -> list[tuple[str, str]]:
    conditions = []
    for dialect in DIALECTS:
        conditions += [f"HasSuffix(span.name, {literal(name)})" for name in dialect.ignored_names]
        conditions += [f"{attribute(key)} == {literal(value)}" for key, value in dialect.ignored_values.items()]
    return [(_NO_GENERATION, condition) for condition in conditions]


def _by_kind(kind: KindKey, dialect: Dialect, counting: list[str]) -> list[tuple[str, str]]:
    value, rules = attribute(kind.key), []
    if kind.generation:
        condition = matches(value, f"^(?:{kind.generation})$")
        if kind.weak:
            condition += f" and {first_attribute(*counting[: counting.index(kind.key)])} == nil"
        rules.append((_reader(dialect), condition))
    if kind.other_values == "overrule":
        rules.append((_NO_GENERATION, f"{value} != nil"))
    return rules


def _reader(dialect: Dialect) -> str:
    if dialect.read is None:
        return CONVENTIONS
    return dialect.name if dialect.name in (FIELDS, OPENINFERENCE, VERCEL) else UNREAD
