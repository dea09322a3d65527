"""Strategies for values that no library should send, and some do."""

import json

from hypothesis import strategies as st

_NAMES = """
    type text content parts role message choices delta index output usage tool_calls function arguments id status
    candidates finish_reason generations object response length stop tool_call generation LLM chat done error"""
WORDS = st.sampled_from(_NAMES.split())
TEXT = st.text(st.characters(), max_size=20) | WORDS | st.just("x" * 70_000)
SCALARS = st.booleans() | st.integers() | st.integers(0, 70) | st.floats() | TEXT
JSON = st.recursive(st.none() | SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=12)
VALUES = SCALARS | st.binary(max_size=4) | st.lists(TEXT) | st.lists(st.integers()) | JSON | JSON.map(json.dumps)


def damage(value, data):
    """Replace a value, or one place inside the JSON that it holds."""
    if isinstance(value, str) and value.startswith(("{", "[{")) and data.draw(st.integers(0, 5)) < 5:
        try:
            parsed = json.loads(value)
        except ValueError:
            parsed = None
        return json.dumps(damage(parsed, data))
    if isinstance(value, (dict, list)) and value and data.draw(st.integers(0, 5)) < 5:
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        value[key] = damage(value[key], data)
        return value
    return data.draw(JSON)
