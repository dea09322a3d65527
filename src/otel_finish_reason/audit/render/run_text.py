"""`explain` and `diff` for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...contract.advice import ADVICE
from ...contract.reasons import NATURAL
from ..diff import ASPECTS, MOST_PAIRED, Changes, Diff, SlotChange, SlotSide
from ..explain import Run
from ..pairing import Pair
from ..stats.regression import Regression
from ..tally.runs import Generation
from .text import budget, cap_range, move_lines, percent, place, plural, printable, recovered, shown

_HEADINGS = ("#", "ended", "span", "slot", "reason", "output/cap", "prompt")
_DIGEST, _TAIL = 12, 80


def explain_lines(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if run is not runs[0]:
            yield ""
        yield f"run {printable(run.run)}: {_tally(len(run.generations), run.cut, run.unknown)}"
        if run.recovered:
            yield f"  {recovered(run)}"
        table = [_HEADINGS, *(_cells(number, one) for number, one in enumerate(run.generations, 1))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells, one in zip(table, [None, *run.generations], strict=True):
            yield "  " + "  ".join(map(str.ljust, cells, widths)).rstrip()
            for note in _notes(one) if one else ():
                yield f"  {' ' * widths[0]}  ^ {note}"
        yield "next move:" if run.next_moves else "next move: none"
        yield from move_lines(run.next_moves)


def _tally(generations: int, cut: int, unknown: int) -> str:
    return f"{plural(generations, 'generation')}, {cut} cut, {unknown} unknown"


def _cells(number: int, one: Generation) -> tuple[str, ...]:
    names = map(shown, (number, one.ended_at, one.span_id, one.slot, one.finish_reason))
    return (*names, budget(one.output_tokens, one.max_tokens), shown(one.prompt_tokens))


def _notes(one: Generation) -> Iterator[str]:
    for cause in one.causes:
        if cause not in NATURAL:
            detail = one.error_type or (one.native_finish_reason != one.finish_reason and one.native_finish_reason)
            if cause == "spent_on_reasoning" and one.reasoning_tokens:
                detail = f"{one.reasoning_tokens} reasoning tokens"
            yield f"{ADVICE[cause].finding}{f' [{printable(detail)}]' if detail else ''} ({place(one.file, one.line)})"
    if one.tool_call_open:
        digest = (
            f"; its arguments' digest is {printable(one.tool_args_sha256[:_DIGEST])}" if one.tool_args_sha256 else ""
        )
        call = f"call to {printable(one.open_tool)}" if one.open_tool else "tool call"
        yield f"the {call} in this reply was left open{digest}"
    if one.text_head and (one.cut or one.tool_call_open):
        yield f"the kept text ends: {printable(one.text_head[-_TAIL:])}"
    for violation in one.violations:
        yield f"violation: {printable(violation)}"


def diff_lines(diff: Diff) -> Iterator[str]:
    for name, change in diff.slots.items():
        yield from _slot_change(printable(name), change)
    for name, side in (("before", diff.before), ("after", diff.after)):
        yield f"{name}: {_tally(side.generations, side.cut, side.unknown)}"
        if side.recovered:
            yield f"  {recovered(side)}"
    if diff.runs_not_paired is None:
        yield f"single calls are not paired, since a side has over {MOST_PAIRED} generations"
    elif diff.runs_not_paired:
        yield f"not paired, as nothing on the other side corresponds: {plural(diff.runs_not_paired, 'run')}"
    if diff.pairs or diff.unpaired.count:
        yield from _single_calls(diff)
    yield f"verdict: {diff.finding}"
    yield from move_lines(diff.next_moves)
    if diff.regression:
        yield from _regression(diff.regression)


def _regression(found: Regression) -> Iterator[str]:
    compared = f"{plural(len(found.compared), 'slot')} compared"
    if found.regressed:
        yield f"regression: the rate rose by more than chance in {_names(found.regressed)} ({compared})"
    elif found.compared:
        yield f"no regression: no rate rose by more than chance ({compared})"
    notes = {
        "could be chance after all, among this many slots or with cuts in so few runs": found.excused,
        "too few calls to show any rise": found.too_few_calls,
        "not compared, with calls on one side at most": found.not_compared,
    }
    yield from (f"  {note}: {_names(names)}" for note, names in notes.items() if names)


def _names(slots: Sequence[str]) -> str:
    return ", ".join(map(printable, slots))


def _slot_change(name: str, change: SlotChange) -> Iterator[str]:
    def rate(side: SlotSide | None) -> str:
        if side is None or not side.generations:
            return "no calls"
        unknown = f", {side.unknown} unknown" if side.unknown else ""
        apart = f", {side.recovered} recovered" if side.recovered else ""
        return f"{percent(side.truncated / side.generations)} ({side.truncated} of {side.generations}{unknown}{apart})"

    old, new = change.before, change.after
    line = f"slot {name}: truncated {rate(old)} -> {rate(new)}"
    if old and new and old.truncated * new.generations != new.truncated * old.generations:
        chance = "which could be chance" if change.could_be_chance else "more than chance would give"
        p_value = change.p_value or 0
        line += f", {chance} ({'p < 0.001' if p_value < 0.001 else f'p = {p_value:.2g}'})"
    yield line
    caps = [", ".join(map(cap_range, side.caps)) for side in (old, new) if side and side.caps]
    if caps:
        yield f"  cap {' -> '.join(caps)}" if len(set(caps)) == len(caps) else f"  cap {caps[0]}, unchanged"


def _single_calls(diff: Diff) -> Iterator[str]:
    yield f"{plural(diff.pairs, 'pair')}, matched by run, then slot, then order of ending"
    for aspect, keys in ASPECTS.items():
        changes: Changes = getattr(diff, aspect)
        yield f"{aspect}: {changes.count} changed"
        yield from _listed(changes, [_change(pair, keys) for pair in changes.listed])
    if diff.unpaired.count:
        yield f"unpaired: {diff.unpaired.count}"
        yield from _listed(diff.unpaired, [_alone(pair) for pair in diff.unpaired.listed])


def _listed(changes: Changes, details: list[str]) -> Iterator[str]:
    for pair, detail in zip(changes.listed, details, strict=True):
        yield f"  run {printable(pair.run)}, {printable(pair.slot)} #{pair.number}: {detail}"
    if changes.count > len(details):
        yield f"  and {changes.count - len(details)} more"


def _change(pair: Pair[Generation], keys: Sequence[str]) -> str:
    values = {key: (getattr(pair.before, key), getattr(pair.after, key)) for key in keys}
    return ", ".join(f"{key} {_value(key, a)} -> {_value(key, b)}" for key, (a, b) in values.items() if a != b)


def _value(key: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return shown(value[:_DIGEST] if isinstance(value, str) and key.endswith("sha256") else value)


def _alone(pair: Pair[Generation]) -> str:
    sides = {"before": pair.before, "after": pair.after}
    return "".join(
        f"only {name}, {printable(one.finish_reason)} at {budget(one.output_tokens, one.max_tokens)}"
        for name, one in sides.items()
        if one
    )
