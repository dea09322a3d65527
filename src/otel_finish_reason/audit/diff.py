"""`diff`: pair the generations of two runs or files, and say whether a cut explains what changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import filterfalse, islice, zip_longest
from typing import Literal, NamedTuple

import msgspec

from ..contract.advice import CUTS, UNKNOWNS, endings
from ..contract.policy import NO_SLOT
from ..contract.stored import Stored
from ..contract.stored_rules import is_cut
from .result import Move, moves
from .runs import Generation, Placed, Runs, generation
from .scan import Problem, Reading, Source, scan

LISTED = 20
ASPECTS = {
    "budget": ("max_tokens", "output_tokens", "prompt_tokens", "reasoning_tokens"),
    "reasons": ("finish_reason", "tool_call_open"),
    "digests": ("text_sha256", "tool_args_sha256"),
}
"""What is compared, in the order in which to read it."""

Verdict = Literal["cap", "context", "cut", "filter", "unknown", "prompts", "no_digests", "same"]
VERDICTS: dict[Verdict, str] = {
    "cap": "the cap cut the output",
    "context": "the context window cut the output, below the cap",
    "cut": "the cap or the context window cut the output",
    "filter": "a content filter blocked the output",
    "unknown": "no cut is recorded, but some endings are unknown, so one cannot be ruled out",
    "prompts": "no cut explains the change; go and diff the prompts",
    "no_digests": "nothing was cut, and digests are missing; if the replies differ, go and diff the prompts",
    "same": "the replies are the same, and nothing was cut",
}
_VERDICT_OF: dict[str, Verdict] = {
    "cut_at_cap": "cap",
    "spent_on_reasoning": "cap",
    "cut_below_cap": "context",
    "cut_by_unknown_limit": "cut",
    "filtered": "filter",
}


class Pair(msgspec.Struct):
    """The generation of one number in one slot of one run, on each side that has it."""

    run: str
    slot: str
    number: int
    before: Generation | None
    after: Generation | None


class Changes(msgspec.Struct):
    count: int
    listed: list[Pair]
    """Those with a cut come first."""


class Side(msgspec.Struct):
    generations: int = 0
    cut: int = 0
    unknown: int = 0


class Diff(msgspec.Struct):
    verdict: Verdict
    finding: str
    before: Side
    after: Side
    pairs: int
    budget: Changes
    reasons: Changes
    digests: Changes
    unpaired: Changes
    next_moves: list[Move]


class _Match(NamedTuple):
    run: str
    slot: str
    number: int
    before: Placed | None
    after: Placed | None


def diff(before: Source, after: Source) -> tuple[Diff | None, list[Problem]]:
    """Compare two sources. There is no diff where either cannot be read in full."""
    (old, old_reading), (new, new_reading) = _read(before), _read(after)
    problems = list(dict.fromkeys(_on_side("BEFORE", old_reading) + _on_side("AFTER", new_reading)))
    if not old_reading.complete or not new_reading.complete:
        return None, problems
    changed: dict[str, list[_Match]] = {aspect: [] for aspect in (*ASPECTS, "unpaired")}
    # How many calls ended each way, by side and by whether the pair's replies are known to be the same.
    ended: Counter[tuple[int, bool, tuple[str, ...]]] = Counter()
    pairs, undigested = 0, False
    for match in _paired(old.in_order(), new.in_order()):
        same, aspects = False, ["unpaired"]
        if match.before and match.after:
            a, b = match.before[0], match.after[0]
            aspects = _changed(a, b)
            digested = a.text_sha256 is not None and b.text_sha256 is not None
            same = digested and "reasons" not in aspects and "digests" not in aspects
            pairs, undigested = pairs + 1, undigested or not digested
        for aspect in aspects:
            changed[aspect].append(match)
        for side, placed in enumerate((match.before, match.after)):
            if placed:
                ended[side, same, endings(placed[0])] += 1

    differs = any(changed[aspect] for aspect in ("reasons", "digests", "unpaired"))
    causes: Counter[str] = Counter()
    sides = (Side(), Side())
    for (side, same, found), times in ended.items():
        # A cut that both sides share explains no change, but it is the finding where nothing changed.
        if not (same and differs):
            causes.update(dict.fromkeys(found, times))
        sides[side].generations += times
        sides[side].cut += times * (found[0] in CUTS)
        sides[side].unknown += times * (found[-1] in UNKNOWNS)
    verdict = _verdict(causes, differs=differs, undigested=undigested)

    def changes(matches: list[_Match]) -> Changes:
        first = [*islice(filter(_has_cut, matches), LISTED), *islice(filterfalse(_has_cut, matches), LISTED)][:LISTED]
        return Changes(len(matches), [_pair(match, old_reading, new_reading) for match in first])

    return Diff(
        verdict,
        VERDICTS[verdict],
        sides[0],
        sides[1],
        pairs,
        **{aspect: changes(matches) for aspect, matches in changed.items()},
        next_moves=[] if verdict in ("same", "prompts", "no_digests") else moves(causes),
    ), problems


def _read(source: Source) -> tuple[Runs, Reading]:
    # Where every record is kept, sending it between processes costs more than reading it.
    return scan(source if source.select.runs else msgspec.structs.replace(source, jobs=1), Runs)


def _on_side(side: str, reading: Reading) -> list[Problem]:
    return [p if p.file else msgspec.structs.replace(p, message=f"{side}: {p.message}") for p in reading.problems]


def _paired(before: dict[str, list[Placed]], after: dict[str, list[Placed]]) -> Iterator[_Match]:
    """Pair runs by id, and the others in order. Within a run, pair each slot's generations in order."""
    only_before, only_after = [run for run in before if run not in after], [run for run in after if run not in before]
    for old, new in (*((run, run) for run in before if run in after), *zip_longest(only_before, only_after)):
        slots: defaultdict[str, tuple[list[Placed], list[Placed]]] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((before.get(old, ()), after.get(new, ()))):
            for placed in rows:
                slots[placed[0].model_slot or NO_SLOT][side].append(placed)
        for slot, sides in slots.items():
            for number, (a, b) in enumerate(zip_longest(*sides), 1):
                yield _Match(new or old, slot, number, a, b)


def _changed(a: Stored, b: Stored) -> list[str]:
    aspects = []
    if (a.cap, a.output, a.prompt_tokens, a.reasoning_tokens) != (b.cap, b.output, b.prompt_tokens, b.reasoning_tokens):
        aspects.append("budget")
    if a.reason != b.reason or bool(a.tool_call_open) != bool(b.tool_call_open):
        aspects.append("reasons")
    if _known_to_differ(a.text_sha256, b.text_sha256) or _known_to_differ(a.tool_args_sha256, b.tool_args_sha256):
        aspects.append("digests")
    return aspects


def _known_to_differ(a: str | None, b: str | None) -> bool:
    return a != b and a is not None and b is not None


def _verdict(causes: Counter[str], *, differs: bool, undigested: bool) -> Verdict:
    for cause, verdict in _VERDICT_OF.items():
        if causes[cause]:
            return verdict
    if not UNKNOWNS.isdisjoint(causes):
        return "unknown"
    return "prompts" if differs else "no_digests" if undigested else "same"


def _has_cut(match: _Match) -> bool:
    return any(is_cut(placed[0]) for placed in (match.before, match.after) if placed)


def _pair(match: _Match, old: Reading, new: Reading) -> Pair:
    before, after = match.before and generation(match.before, old), match.after and generation(match.after, new)
    return Pair(match.run, match.slot, match.number, before, after)
