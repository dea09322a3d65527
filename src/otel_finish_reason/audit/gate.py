"""What the input is held to."""

from __future__ import annotations

import msgspec

FAILURES_LISTED = 20


class Gate(msgspec.Struct, frozen=True, kw_only=True):
    """`check` documents each option."""

    require: frozenset[str] = frozenset()
    allow: frozenset[str] = frozenset()
    max_truncated: float | None = None
    slot_limits: dict[str, float] = {}
    duplicates: bool = False
    max_failures: int = FAILURES_LISTED

    def __post_init__(self) -> None:
        if not all(0 <= limit <= 1 for limit in (self.max_truncated or 0, *self.slot_limits.values())):
            raise ValueError("a limit on truncation is a share from 0 to 1")
