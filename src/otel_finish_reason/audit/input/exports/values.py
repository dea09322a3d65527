"""What the exports share: ids, times and nested values in any of their spellings, and the span that is made of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec

from ....contract.facts import as_name
from ....dialects import EVENT_NAMES
from ....dialects.litellm import python_literal
from ....providers.values import items, parse
from ..ids import otlp_id
from ..span import FileSpan, labels_in

Row = dict[str, Any]

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_MICROSECOND = datetime.resolution
_EARLIEST = 9 * 10**15
"""Nanoseconds, in April 1970. A smaller number is in a coarser unit."""
_FAILED = ("ERROR", "Error", "STATUS_CODE_ERROR", 2)
# Other text that looks like an array must stay text.
_ARRAY_KEYS = ("finish_reasons", "stop_sequences", "stopSequences", ".violations", ".joined", ".recovers")
_FLAGS = {"true": True, "false": False}
is_literal = re.compile(r"[\[{][\[{}, ]*'").match
"""Tells Python's way of writing an object or a list from JSON's."""


def make_span(
    ids: tuple[Any, Any, Any],
    name: Any,
    times: tuple[Any, Any],
    attributes: Row,
    *,
    status: tuple[Any, Any] = (None, None),
    events: Iterable[Row] = (),
    scope: Any = None,
    resource: Row | None = None,
    unit: int | None = None,
) -> FileSpan:
    """Raises ValueError where an id or a time cannot be read.

    `ids` are the trace's, the span's and the parent's, and `times` the start and the end.
    """
    (trace_id, span_id, parent_id), (code, message) = ids, status
    start = nanoseconds(times[0], unit)
    span = FileSpan(
        id_of(trace_id, 128),
        id_of(span_id, 64),
        id_of(parent_id, 64) if parent_id else 0,
        as_name(name) or "",
        as_name(scope) or "",
        as_name(resource.get("service.name")) if resource else None,
        start,
        nanoseconds(times[1], unit) or start,
        code in _FAILED,
        attributes,
        status_message=message if type(message) is str else None,
        resource_labels=labels_in(resource) if resource else None,
    )
    if events:
        wanted = (event for event in events if str(event.get("name")).startswith(EVENT_NAMES))
        span.events = [(str(event["name"]), mapping(event.get("attributes"))) for event in wanted]
    return span


def id_of(value: Any, bits: int) -> int:
    """Read an id in hex, as a UUID or in base64. Any other text stands for one, which is the same on every reading."""
    try:
        return int(value, 16) % (1 << bits)
    except (ValueError, TypeError):
        if (text := as_name(value)) is None:
            raise ValueError("an id is missing") from None
    try:
        # Of a UUID, the end is kept: the start may be a time.
        number = otlp_id(text, bits) if text.endswith("=") else int(text.replace("-", ""), 16)
    except ValueError:
        number = int.from_bytes(sha256(text.encode()).digest(), "big")
    return number % (1 << bits)


def nanoseconds(value: Any, unit: int | None = None) -> int:
    """Read a time: ISO 8601, in UTC unless it says otherwise; JavaScript's `[s, ns]`; or Unix time.

    `unit` is the nanoseconds in one of the last, where the format says. Otherwise the number's size tells.
    """
    try:
        if type(value) is str and ":" in value:
            time = msgspec.convert(value, datetime)
            number = ((time if time.tzinfo else time.replace(tzinfo=timezone.utc)) - _EPOCH) // _MICROSECOND * 1000
        elif type(value) is list:
            seconds, rest = map(int, value)
            number = seconds * 10**9 + rest
        elif unit and type(value) is int:
            number = value * unit
        else:
            number = msgspec.convert(value or 0, int | float, strict=False) * (unit or 1)
            for _ in range(0 if unit else 3):
                number *= 1000 if number < _EARLIEST else 1
            if not unit and type(value) is str and 0 < number < _EARLIEST:
                raise ValueError  # a spreadsheet's count of days
        if not 0 <= number < 2**63:
            raise ValueError
        return int(number)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"the time {str(value)[:40]!r} is neither ISO 8601 nor Unix time") from None


def nested(value: Any) -> Any:
    """Return the object or the list that a text holds, as JSON or as pandas and ClickHouse write one in CSV."""
    if type(value) is not str or not value.startswith(("{", "[", '"{')):
        return value
    if not is_literal(value):
        return nested(parse(value))  # It may have been encoded twice.
    # With its quotes changed, one of only text and numbers is JSON, which parses ten times as fast. No other is.
    escaped = value.replace("\\\\", r"\u005c").replace(r"\'", r"\u0027").replace('"', r"\"")
    return parse(escaped.replace("'", '"')) or python_literal(value)


def mapping(value: Any) -> Row:
    """Return an object, which may be held as text or, as in Arrow, as pairs. Anything else has no fields."""
    if type(value) is dict or type(value := nested(value)) is dict:
        return value
    return {str(pair[0]): pair[1] for pair in value if len(items(pair)) == 2} if type(value) is list else {}


def rows(value: Any) -> list[Row]:
    """Return the objects in a list, which may be held as text."""
    return [item for item in items(nested(value)) if type(item) is dict] if value else []


def flat(value: Row, prefix: str = "") -> Row:
    """Return the attributes that a back end has folded into objects, and into lists of objects, at their dots."""
    attributes = {}
    for key, inner in value.items():
        if type(inner) is list and inner and type(inner[0]) is dict:
            inner = dict(enumerate(inner))
        if type(inner) is dict:
            attributes.update(flat(inner, f"{prefix}{key}."))
        elif inner is not None:
            attributes[f"{prefix}{key}"] = inner
    return attributes


def retyped(attributes: Row) -> Row:
    """Restore the arrays and flags that a back end holds as text. The dialects read counts in any spelling."""
    for key in filter(_may_be_retyped, attributes):
        if type(value := attributes[key]) is str:
            found = nested(value) if key.endswith(_ARRAY_KEYS) else None
            attributes[key] = tuple(found) if type(found) is list else _FLAGS.get(value, value)
    return attributes


@lru_cache(maxsize=1024)
def _may_be_retyped(key: str) -> bool:
    return key.endswith(_ARRAY_KEYS) or key.startswith(("generation.", "llm.is_"))


def key_values(pairs: Any) -> Row:
    """Read OTLP's list of attributes, in camel case or snake case."""
    return {str(pair.get("key")): any_value(pair.get("value")) for pair in rows(pairs)}


def any_value(value: Any) -> Any:
    for kind, inner in mapping(value).items():
        if kind.startswith("array") and inner:
            return tuple(map(any_value, items(mapping(inner).get("values"))))
        if kind.startswith("kvlist") and inner:
            return key_values(mapping(inner).get("values"))
        if inner is not None:
            return inner
    return None
