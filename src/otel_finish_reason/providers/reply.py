"""What every adapter shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from ..contract.facts import Facts, count, label
from ..contract.reasons import NATIVE_REASONS, normalise
from .transcript import Transcript
from .values import Decode, Fields, fields, first

MOST_CHOICES = 1024


class Reply:
    """One reply being read. `read` takes the whole of it, or each event of its stream in turn."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.decode: Decode = msgspec.json.decode
        """Turns an event's JSON into what `read` takes."""
        self.transcript = Transcript()
        self.reasons: dict[int, object] = {}
        self.done = False
        """Nothing that a record needs can follow."""

    @staticmethod
    def recognises(body: Fields) -> bool:
        """Tell whether this is a reply or an event of this API."""
        raise NotImplementedError

    def read(self, body: Fields) -> None:
        raise NotImplementedError

    def finish(self) -> Facts:
        """Return the facts of all that was read."""
        cut: Sequence[int] = ()
        if len(self.reasons) > 1:
            self.facts.reasons = [self.reasons[choice] for choice in sorted(self.reasons)]
            cut = [choice for choice, reason in self.reasons.items() if _is_length(reason)]
        elif self.reasons:
            self.facts.reasons = list(self.reasons.values())
        self.facts.content = self.transcript.content(cut)
        return self.facts

    def identify(self, response_id: object, model: object) -> None:
        """Note the reply's id, and its model where the request named none."""
        self.facts.response_id = self.facts.response_id or label(response_id)
        self.facts.model = self.facts.model or label(model)

    def all_choices_ended(self) -> bool:
        return len(self.reasons) >= (self.facts.choices or 1) and all(self.reasons.values())

    def fail(self, error: Any) -> None:
        """Note an error that the server sent. Its message is never kept."""
        self.facts.error_type = label(first(fields(error), "type", "status", "code")) or "error"
        self.done = True


def choice_index(value: object, position: int) -> int:
    """Return a choice's number: the one that it states, else its place in the list."""
    return min(position if (index := count(value)) is None else index, MOST_CHOICES)


def read_usage(usage: Fields, facts: Facts) -> None:
    """Read a usage object of OpenAI's, or of a library that follows it."""
    facts.prompt_tokens = count(first(usage, "prompt_tokens", "input_tokens", "input"))
    facts.output_tokens = count(first(usage, "completion_tokens", "output_tokens", "output"))
    facts.total_tokens = count(first(usage, "total_tokens", "total"))
    details = fields(first(usage, "completion_tokens_details", "output_tokens_details", "output_token_details"))
    facts.reasoning_tokens = count(first(details, "reasoning_tokens", "reasoning"))


def add_counts(*values: object) -> int | None:
    """Sum the counts that were reported; None where none was."""
    known = [number for number in map(count, values) if number is not None]
    return count(sum(known)) if known else None


def _is_length(reason: object) -> bool:
    return isinstance(reason, str) and NATIVE_REASONS.get(normalise(reason)) == "length"
