"""Read one part into a tally. This is the work that runs on every core, or on every machine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar

import msgspec

from .decode import Batch, Rest, decode_message, decode_text
from .errors import Damaged, Refused
from .parts import Part, blocks, describe
from .selection import Selection

if TYPE_CHECKING:
    from ..calls.offline import Seen

PLACE_BITS = 40
"""A place is one integer: a part's number above these bits, and in them a line within the part, from 0."""
DAMAGE_LISTED = 20

Add = Callable[[Batch], None]
T = TypeVar("T", bound="Tally")


class Tally(Protocol):
    """What a command keeps of the records. Each part fills one of its own, and they are merged in order."""

    def add(self, batch: Batch) -> None: ...

    def merge(self: T, later: T) -> None: ...


class Notes(msgspec.Struct):
    """All that a part gave besides its tally."""

    lines: int = 0
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    damage: list[tuple[int, str]] = []
    first_lookalike: int | None = None
    refusal: tuple[int | None, str] | None = None
    """Where reading stopped, if it had begun, and why."""
    spans: list[Seen] = []
    span_places: list[int] = []


def read_apart(make_tally: Callable[[], T], part: Part, number: int, selection: Selection) -> tuple[T, Notes]:
    tally = make_tally()
    return tally, read_into(tally.add, part, number, selection)


def read_into(
    add: Add, part: Part, number: int, selection: Selection, advance: Callable[[int], None] = lambda _: None
) -> Notes:
    notes = Notes()
    first = number << PLACE_BITS
    try:
        for layout, block in blocks(part, first, advance):
            rest = Rest()
            if layout == "messages":
                batch = decode_message(block.units[0], block.starts[0], rest)
            else:
                batch = decode_text(block.units, block.starts, rest)
            notes.counts["records"] += len(batch.rows)
            offer(add, batch, selection, notes.counts)
            _take(rest, notes)
            notes.lines = block.next - first
    except Damaged as error:
        _take(Rest(damage=[(first + notes.lines, str(error))]), notes)
    except Refused as error:
        notes.refusal = (first + notes.lines if notes.lines or part.start else None, str(error))
    except OSError as error:
        if isinstance(error, BrokenPipeError):  # A tally that prints has lost its reader.
            raise
        notes.refusal = (None, describe(error))
    return notes


def offer(add: Add, batch: Batch, selection: Selection, counts: Counter[str]) -> None:
    """Give a tally those records of a batch that the filters select."""
    selected, undated = selection.apply(batch)
    counts["selected"] += len(selected.rows)
    counts["undated"] += undated
    if selected.rows:
        add(selected)


def _take(rest: Rest, notes: Notes) -> None:
    for place, views in rest.spans:
        if views:
            from ..calls.offline import sight  # the dialects load only for input that has spans

            try:
                seen = list(map(sight, views))
            except RecursionError:
                rest.damage.append((place, "an attribute is nested too deeply"))
                continue
            notes.spans += seen
            notes.span_places += [place] * len(seen)
    notes.counts.update(rest.ignored, damaged=len(rest.damage), lookalikes=len(rest.lookalikes))
    if rest.lookalikes and notes.first_lookalike is None:
        notes.first_lookalike = rest.lookalikes[0]
    notes.damage += rest.damage[: DAMAGE_LISTED - len(notes.damage)]
