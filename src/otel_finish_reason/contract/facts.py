"""What a span or a reply says about one call, before anything is derived from it."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

import msgspec

from ..runtime.interrupts import pass_on_interrupt
from .json_prefix import is_unfinished
from .looping import TAIL_CHARACTERS

HEAD_BYTES = 2048
LARGEST_COUNT = 2**63 - 1  # what an OTLP attribute holds


class Content(msgspec.Struct, gc=False, array_like=True):
    """What a record needs of a reply's text and tool calls. None is "not known"."""

    text_sha256: str | None = None
    tool_args_sha256: str | None = None
    head: str | None = None
    has_tool_call: bool | None = None
    ends_in_tool_call: bool | None = None
    unfinished: bool | None = None
    """Whether some tool call's arguments are an unfinished JSON prefix."""
    tail: str | None = None
    """The last that the model wrote. It shows a loop, and never enters a record."""
    other_output: bool = False
    """There is no text and no tool call, but there is something else, such as an image."""
    ends_in_loop: bool = False
    """Stands in for `tail` where that has had to be dropped before the call is judged."""
    ends_in_tool_name: bool = False
    """The last thing is a tool call with no arguments yet, which is whole only if a reason says so."""
    ends_in_reasoning: bool = False
    """The text ends inside a `<think>` that the server left in it."""


class Facts(msgspec.Struct, gc=False, array_like=True):
    """One source's observation of a call. Counts have been through `count`."""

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
    cached_tokens: int | None = None
    """Input that the provider reports apart and `prompt_tokens` includes. Many libraries leave it out."""
    stop_sequences: Sequence[object] = ()
    """The request's own. Some servers give the one that matched as the reason, and it is the user's text."""
    run_id: str | None = None
    slot: str | None = None
    source: Literal["span", "response"] = "span"
    labels: dict[str, str] | None = None
    """Calls may share one dict, so it is replaced and never changed."""
    expects_cut: bool = False
    dropped: bool = False
    """Its stream closed with neither a reason nor its API's last event."""
    open_tool: str | None = None
    """The tool whose call is open, if the verdict finds one. It is a name that the request offered."""
    resumes: int | None = None
    """The hash of the token with which the request continues a paused reply."""
    resume_token: int | None = None
    """The hash of the token with which the provider offers to continue this one."""
    recoverable: bool = False
    recovers: tuple[str, ...] = ()
    asked_max_tokens: int | None = None
    """The application's own cap, on each attempt of a call that was sent again or with another cap."""
    cap_raised: bool = False
    """`max_tokens` is a cap of ours."""


def count(value: object) -> int | None:
    """Read a token count in any spelling. Negative, fractional and infinite values are no count."""
    if type(value) is int:
        return value if 0 <= value <= LARGEST_COUNT else None
    if value is None or isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError) as error:
        pass_on_interrupt(error)
        return None
    return count(int(number)) if number.is_integer() else None


def as_name(value: object) -> str | None:
    """Read a name or an id as text that any encoder takes."""
    if type(value) is str and value.isascii():
        return value or None
    if isinstance(value, str):
        return utf8(value).decode(errors="replace") or None
    return str(value) if type(value) is int and abs(value) <= LARGEST_COUNT else None


def utf8(text: str) -> bytes:
    """Encode text. The halves of a surrogate pair are joined, and a lone half keeps its three bytes."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        pass_on_interrupt(error)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass").encode("utf-8", "surrogatepass")


def content_of(text: str | None, arguments: Sequence[object] = (), ends_in_tool_call: bool | None = None) -> Content:
    """Summarise a reply.

    `text` is None where it is not known whole. `arguments` has an item for each tool call: the raw text, or
    any other value where only a parsed form, or nothing, is at hand.
    """
    digest = None if text is None else sha256(utf8(text)).hexdigest()
    head, tail = (None, None) if text is None else (text[:HEAD_BYTES], text[-TAIL_CHARACTERS:])
    if not arguments:
        return Content(digest, None, head, False, False, False, tail)
    raw = [item for item in arguments if isinstance(item, str)]
    joined = "".join(raw)
    return Content(
        digest,
        sha256(utf8(joined)).hexdigest() if len(raw) == len(arguments) else None,
        (head or "") + joined[:HEAD_BYTES],
        True,
        ends_in_tool_call is not False,
        any(map(is_unfinished, raw)),
        tail if ends_in_tool_call is False else raw[-1][-TAIL_CHARACTERS:] if raw else None,
        ends_in_tool_name=ends_in_tool_call is not False and arguments[-1] == "",
    )


def fill(facts: Facts, other: Facts) -> None:
    """Complete `facts` from another observation of the same call."""
    if not any(reason is not None for reason in facts.reasons):
        facts.reasons, facts.api, facts.native, facts.source = other.reasons, other.api, other.native, other.source
    if not facts.output_tokens and not facts.prompt_tokens:
        facts.output_tokens = facts.prompt_tokens = facts.total_tokens = None
    if other.cap_raised:  # the other source knows only the cap that the application asked for
        facts.max_tokens, facts.cap_raised = other.max_tokens, True
    facts.max_tokens = facts.max_tokens or other.max_tokens
    facts.several_passes |= other.several_passes
    facts.stop_sequences = facts.stop_sequences or other.stop_sequences
    facts.dropped |= other.dropped
    facts.recovers = facts.recovers or other.recovers
    for name in _FILLED:
        if getattr(facts, name) is None:
            setattr(facts, name, getattr(other, name))


_FILLED = (
    *("output_tokens", "prompt_tokens", "reasoning_tokens", "total_tokens", "choices"),
    *("model", "response_id", "provider", "content", "error_type", "run_id", "slot", "open_tool"),
    "asked_max_tokens",
)
