"""What to read, and how."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from ...contract.policy import Policy
from ..input.files import Paths
from .selection import Selection

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """`check` documents each option."""

    paths: Paths
    select: Selection = Selection()
    policy: Policy | None = None
    requests: Paths = ()
    skip_damaged: bool = False
    allow_empty: bool = False
    executor: Executor | None = None
    jobs: int | None = None
    part_bytes: int | None = None
    progress: Callable[[int, int | None], None] | None = None
    maps_slots: bool = False
    """The user asked for slots by model name, and so should be told where there was no name."""
