"""A bound on how many of a user's names are counted apart."""

from __future__ import annotations

from collections.abc import Iterable

from ...contract.reasons import OTHER

NAMES_KEPT = 200
"""How many slots, groups, bad reasons or violation codes. The rest, by name, are counted as `(other)`."""


def first_names(names: Iterable[str]) -> set[str]:
    """Keep the first in sorted order, which are the same however the input was cut into parts."""
    return set(sorted(set(names) - {OTHER})[:NAMES_KEPT])
