"""Spell OTTL, the transform processor's language.

OTTL has no loops, and its cache lasts for one group of statements. So the groups hand what they find to each other
in one attribute, FACTS, which the last group removes. A statement that meets a value of the wrong shape fails and is
skipped, and the statements rely on that.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

FACTS_KEY = "generation.facts"
FACTS = f'span.attributes["{FACTS_KEY}"]'


class Group(NamedTuple):
    """Statements that run on each item of `context` that meets `condition`."""

    comment: str
    condition: str | None
    statements: Sequence[str]
    context: str = "span"


def literal(value: object) -> str:
    return json.dumps(value)


def at(path: str, *keys: str | int) -> str:
    return path + "".join(f"[{literal(key)}]" for key in keys)


def attribute(key: str) -> str:
    return at("span.attributes", key)


def fact(name: str) -> str:
    return at(FACTS, name)


def cache(*keys: str | int) -> str:
    return at("span.cache", *keys)


def first(*values: str) -> str:
    return values[0] if len(values) == 1 else f"Coalesce([{', '.join(values)}])"


def first_attribute(*keys: str) -> str:
    return first(*map(attribute, keys))


def last_of(path: str) -> str:
    return f"{path}[Len({path}) - 1]"


def either(*conditions: str) -> str:
    return f"({' or '.join(conditions)})"


def one_of(value: str, words: Iterable[str]) -> str:
    return either(*(f"{value} == {literal(word)}" for word in words))


def matches(value: str, pattern: str) -> str:
    return f"IsMatch({value}, {literal(pattern)})"


def scope_is(*prefixes: str) -> str:
    return either(*(f"HasPrefix(scope.name, {literal(prefix)})" for prefix in prefixes))


def when(editor: str, *conditions: str) -> str:
    return f"{editor} where {' and '.join(conditions)}" if conditions else editor


def put(target: str, value: str, *conditions: str) -> str:
    return when(f"set({target}, {value})", *conditions)


def copy(target: str, value: str, *conditions: str) -> str:
    """Set `target` where `value` is there."""
    return put(target, value, *conditions, f"{value} != nil")


def default(target: str, value: str, *conditions: str) -> str:
    """Set `target` where it is not there yet."""
    return put(target, value, f"{target} == nil", *conditions)


def replace(target: str, pattern: str, replacement: str, *conditions: str) -> str:
    return when(f"replace_pattern({target}, {literal(pattern)}, {literal(replacement)})", *conditions)


def processor(name: str, groups: Iterable[Group]) -> str:
    """Return a transform processor as YAML. It logs no errors, since they would quote prompts and replies."""
    lines = [f"  {name}:", "    error_mode: silent", "    trace_statements:"]
    for group in groups:
        lines += [f"      # {group.comment}", f"      - context: {group.context}"]
        if group.condition:
            lines += ["        conditions:", _item(group.condition)]
        lines += ["        statements:", *map(_item, group.statements)]
    return "\n".join(lines) + "\n"


def _item(text: str) -> str:
    return "          - '" + text.replace("'", "''").replace("$", "$$") + "'"
