"""The options that shape a record, checked once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from .facts import as_name
from .reasons import ReasonTable
from .rules import GAPS, required_gaps

NO_SLOT = "unspecified"


class Policy:
    """What a user has chosen about records. `FinishReasonProcessor` documents each option."""

    def __init__(
        self,
        *,
        slots: Mapping[str, str] | None = None,
        reasons: Mapping[str, str] | None = None,
        require: Iterable[str] | str = (),
        token_counts: bool = True,
        keep_text: bool = False,
    ) -> None:
        self.reasons = ReasonTable(reasons)
        self.require = required_gaps(require)
        self.token_counts = token_counts
        self.keep_text = keep_text
        if not token_counts and self.require - {GAPS["finish_reason"]}:
            raise ValueError("token_counts=False withholds the counts that `require` asks for")
        patterns = tuple((slots or {}).items())
        if not all(isinstance(pattern, str) and isinstance(slot, str) and slot for pattern, slot in patterns):
            raise ValueError('slots maps model-name patterns to slot names, as in {"gpt-*": "coder"}')
        self.slot_of = partial(_slot_of, patterns)


@lru_cache(maxsize=512)
def _slot_of(patterns: tuple[tuple[str, str], ...], model: str | None) -> str:
    matches = (slot for pattern, slot in patterns if fnmatchcase(model or "", pattern))
    return as_name(next(matches, None)) or NO_SLOT
