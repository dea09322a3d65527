"""The rules that the processor, the exporter and the checker share."""

from __future__ import annotations

from collections.abc import Iterable

from .reasons import NATURAL

MISSING_FINISH_REASON = "missing_finish_reason"
CAP_WITHOUT_LENGTH = "cap_without_length"
OPEN_TOOL_CALL_WITHOUT_LENGTH = "open_tool_call_without_length"

GAPS = {
    "finish_reason": "unknown_finish_reason",
    "output_tokens": "missing_output_tokens",
    "max_tokens": "missing_max_tokens",
}
"""Each fact that may be absent, and the violation that its absence is where it is required."""

OVERSHOOT = 8
"""Tokens by which a choice that the cap stopped may pass it: servers decode several at once, and count markers."""


def at_cap(max_tokens: int | None, output_tokens: int | None, choices: int | None, cap_reached: bool | None) -> bool:
    """Tell whether the output reached the cap. A stated `cap_reached` stands in for the comparison."""
    if cap_reached is not None:
        return cap_reached
    if max_tokens is None or output_tokens is None:
        return False
    return 0 < max_tokens * (choices or 1) <= output_tokens


def passed_cap(max_tokens: int, output_tokens: int, reasoning_tokens: int | None, choices: int) -> bool:
    """Tell whether an output that reached the cap is too long for the cap to have stopped it.

    Some servers ignore the cap, and some hold only the visible output to it.
    """
    limit = max_tokens * choices
    most = limit + OVERSHOOT * choices
    visible = output_tokens - (reasoning_tokens or 0)
    return output_tokens > most and not limit <= visible <= most


def is_truncated(reason: str, capped: bool) -> bool:
    """Derive `truncated` from the reason and `at_cap`. Nothing else sets it."""
    return capped or reason == "length"


def contradictions(reason: str, capped: bool, tool_call_open: bool | None, expected: bool) -> tuple[str, ...]:
    """Return the violations where a call's other facts belie its reason. A cut that was `expected` misleads nobody."""
    if capped:
        return () if expected or reason in ("length", "unknown") else (CAP_WITHOUT_LENGTH,)
    if tool_call_open and reason in NATURAL:
        return (OPEN_TOOL_CALL_WITHOUT_LENGTH,)
    return ()


def gaps(reason: str, max_tokens: int | None, output_tokens: int | None) -> tuple[str, ...]:
    """Return the codes of the facts that a call lacks."""
    absent = (reason == "unknown", output_tokens is None, not max_tokens)
    return tuple(code for code, is_absent in zip(GAPS.values(), absent, strict=True) if is_absent)


def required_gaps(names: Iterable[str] | str) -> frozenset[str]:
    """Read a `require` option, whose items name a fact (`max_tokens`) or its gap (`missing_max_tokens`)."""
    codes = frozenset(GAPS.get(name, name) for name in ([names] if isinstance(names, str) else names))
    if wrong := codes.difference(GAPS.values()):
        raise ValueError(f"cannot require {', '.join(sorted(map(repr, wrong)))}: choose from {', '.join(GAPS)}")
    return codes
