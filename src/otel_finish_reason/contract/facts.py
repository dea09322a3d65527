"""What a span or a reply says about one call, before anything is derived from it."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

import msgspec

from .json_prefix import is_unfinished

HEAD_BYTES = 2048
_LARGEST_COUNT = 2**63 - 1  # what an OTLP attribute holds


Habit = Literal["reports_later", "follows_request", "starts_late", "rewrites", "writes_on_parent"]
"""How a library's span stands to its call, which matters in telling calls apart.

reports_later: it is only the request, and the library reports the stream in a later span.
follows_request: it is that later span.
starts_late: it may start after the reply has been read.
rewrites: its response id and counts may be the library's own.
writes_on_parent: it is only the request, and the library has put the reply's facts on the parent span.
"""

REQUEST_ONLY: tuple[Habit, ...] = ("reports_later", "writes_on_parent")
"""The habits of a span whose call's ending is on another, which ends only after the stream."""


class Content(msgspec.Struct, gc=False):
    """What a record needs of a reply's text and tool calls. None is "not known"."""

    text_sha256: str | None = None
    tool_args_sha256: str | None = None
    head: str | None = None
    has_tool_call: bool | None = None
    ends_in_tool_call: bool | None = None
    unfinished: bool | None = None
    """Whether some tool call's arguments are an unfinished JSON prefix."""


class Facts(msgspec.Struct, gc=False):
    """One source's account of a call. Counts have been through `count`."""

    reasons: Sequence[object] = ()
    """A native value for each choice; None for a choice that has none."""
    max_tokens: int | None = None
    output_tokens: int | None = None
    prompt_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    choices: int | None = None
    model: str | None = None
    """Picks the slot and tells calls apart. It never enters a record."""
    response_id: str | None = None
    provider: str | None = None
    """As the library names it. It too serves only to tell calls apart."""
    content: Content | None = None
    error_type: str | None = None
    api: str | None = None
    """A key of `reasons.API_REASONS`."""
    native: str | None = None
    """The provider's own word, where `reasons` holds someone's translation of it."""
    several_passes: bool = False
    """The output count sums passes that were capped separately."""
    habit: Habit | None = None
    run_id: str | None = None
    slot: str | None = None
    source: Literal["span", "response"] = "span"


def count(value: object) -> int | None:
    """Read a token count in any spelling. Negative, fractional and infinite values are no count."""
    if type(value) is int:
        return value if 0 <= value <= _LARGEST_COUNT else None
    if value is None or isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return count(int(number)) if number.is_integer() else None


def label(value: object) -> str | None:
    """Read a name or an id as text that any encoder takes."""
    if type(value) is str and value.isascii():
        return value or None
    if isinstance(value, str):
        return utf8(value).decode(errors="replace") or None
    return str(value) if type(value) is int and abs(value) <= _LARGEST_COUNT else None


def utf8(text: str) -> bytes:
    """Encode text. The halves of a surrogate pair are joined, and a lone half keeps its three bytes."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass").encode("utf-8", "surrogatepass")


def content_of(text: str | None, arguments: Sequence[object] = (), ends_in_tool_call: bool | None = None) -> Content:
    """Summarise a reply.

    `text` is None where it is not known whole. `arguments` has an item for each tool call: the raw text, or
    any other value where only a parsed form, or nothing, is at hand.
    """
    digest = None if text is None else sha256(utf8(text)).hexdigest()
    head = None if text is None else text[:HEAD_BYTES]
    if not arguments:
        return Content(digest, None, head, False, False, False)
    raw = [item for item in arguments if isinstance(item, str)]
    joined = "".join(raw)
    return Content(
        digest,
        sha256(utf8(joined)).hexdigest() if len(raw) == len(arguments) else None,
        (head or "") + joined[:HEAD_BYTES],
        True,
        ends_in_tool_call is not False,
        any(map(is_unfinished, raw)),
    )


def fill(facts: Facts, other: Facts) -> None:
    """Complete `facts` from another account of the same call."""
    if not any(reason is not None for reason in facts.reasons):
        facts.reasons, facts.api, facts.native, facts.source = other.reasons, other.api, other.native, other.source
    if not facts.output_tokens and not facts.prompt_tokens:
        facts.output_tokens = facts.prompt_tokens = facts.total_tokens = None
    facts.max_tokens = facts.max_tokens or other.max_tokens
    facts.several_passes |= other.several_passes
    for name in _FILLED:
        if getattr(facts, name) is None:
            setattr(facts, name, getattr(other, name))


_FILLED = (
    *("output_tokens", "prompt_tokens", "reasoning_tokens", "total_tokens", "choices"),
    *("model", "response_id", "provider", "content", "error_type", "run_id", "slot"),
)
