"""The spans that have started and not ended, held weakly."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any
from weakref import ref

from ..dialects import SpanView
from ..runtime.interrupts import pass_on_interrupt
from . import sdk

MOST_OPEN = 65536
_FIRST_SWEEP = 512
_DEEPEST = 256
_MOST_SIBLINGS = 64


class OpenSpans:
    """The processor's hooks add to `by_id` and take from it themselves, since they run for every span."""

    def __init__(self) -> None:
        self.by_id: dict[int, ref[Any]] = {}
        self.room = _FIRST_SWEEP
        """The size at which `sweep` is due."""

    def get(self, span_id: int) -> Any:
        """Return the span with this id if it is open, else None."""
        reference = self.by_id.get(span_id)
        return reference and reference()

    def upwards_from(self, span_id: int) -> list[Any]:
        """Return this span and those above it, for as long as each is open."""
        spans: list[Any] = []
        while (reference := self.by_id.get(span_id)) is not None and (span := reference()) is not None:
            spans.append(span)
            if span._parent is None or len(spans) == _DEEPEST:
                break
            span_id = span._parent[1]
        return spans

    def above(self, parent_id: int) -> Iterator[SpanView]:
        return (sdk.view_of(span, sdk.attributes_of(span)) for span in self.upwards_from(parent_id))

    def beside(self, parent_id: int) -> Iterator[SpanView]:
        """Give the spans that started last and are still open, but for this one and those above it."""
        try:
            references = list(islice(reversed(self.by_id.values()), _MOST_SIBLINGS))
        except RuntimeError as error:  # another thread has started or ended one, so it takes a whole copy
            pass_on_interrupt(error)
            references = list(self.by_id.copy().values())[-_MOST_SIBLINGS:]
        ancestors = self.upwards_from(parent_id)
        spans = (span for reference in references if (span := reference()) is not None and span not in ancestors)
        return (sdk.view_of(span, sdk.attributes_of(span)) for span in spans)

    def sweep(self) -> None:
        """Forget spans that were dropped without ending, and then the oldest."""
        for span_id, reference in self.by_id.copy().items():
            if reference() is None or len(self.by_id) > MOST_OPEN:
                self.by_id.pop(span_id, None)
        self.room = max(_FIRST_SWEEP, 2 * len(self.by_id))


def is_local_root(span: Any) -> bool:
    """Tell whether nothing in this process is above a span."""
    return span._parent is None or bool(span._parent.is_remote)


def id_of(span: Any) -> int:
    span_id: int = span._context[1]
    return span_id
