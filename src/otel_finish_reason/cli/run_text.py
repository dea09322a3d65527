"""`explain` and `diff` for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..audit.diff import ASPECTS, Changes, Diff, Pair
from ..audit.explain import Run
from ..audit.runs import Generation
from ..audit.text import budget, move_lines, place, plural, printable, shown
from ..contract.advice import ADVICE, NATURAL

_HEADINGS = ("#", "ended", "span", "slot", "reason", "output/cap", "prompt")
_DIGEST, _TAIL = 12, 80


def explain_lines(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if run is not runs[0]:
            yield ""
        yield f"run {printable(run.run)}: {_tally(len(run.generations), run.cut, run.unknown)}"
        table = [_HEADINGS, *(_cells(number, one) for number, one in enumerate(run.generations, 1))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells, one in zip(table, [None, *run.generations], strict=True):
            yield "  " + "  ".join(map(str.ljust, cells, widths)).rstrip()
            for note in _notes(one) if one else ():
                yield f"  {' ' * widths[0]}  ^ {note}"
        yield "next move:"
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
        yield f"the tool call in this reply was left open{digest}"
    if one.text_head and (one.cut or one.tool_call_open):
        yield f"the kept text ends: {printable(one.text_head[-_TAIL:])}"
    for violation in one.violations:
        yield f"violation: {printable(violation)}"


def diff_lines(diff: Diff) -> Iterator[str]:
    for name, side in (("before", diff.before), ("after", diff.after)):
        yield f"{name}: {_tally(side.generations, side.cut, side.unknown)}"
    yield f"{plural(diff.pairs, 'pair')}, matched by run, then slot, then order of ending"
    for aspect, keys in ASPECTS.items():
        changes: Changes = getattr(diff, aspect)
        yield f"{aspect}: {changes.count} changed"
        yield from _listed(changes, [_change(pair, keys) for pair in changes.listed])
    if diff.unpaired.count:
        yield f"unpaired: {diff.unpaired.count}"
        yield from _listed(diff.unpaired, [_alone(pair) for pair in diff.unpaired.listed])
    yield f"verdict: {diff.finding}"
    yield from move_lines(diff.next_moves)


def _listed(changes: Changes, details: list[str]) -> Iterator[str]:
    for pair, detail in zip(changes.listed, details, strict=True):
        yield f"  run {printable(pair.run)}, {printable(pair.slot)} #{pair.number}: {detail}"
    if changes.count > len(details):
        yield f"  and {changes.count - len(details)} more"


def _change(pair: Pair, keys: Sequence[str]) -> str:
    values = {key: (getattr(pair.before, key), getattr(pair.after, key)) for key in keys}
    return ", ".join(f"{key} {_value(key, a)} -> {_value(key, b)}" for key, (a, b) in values.items() if a != b)


def _value(key: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return shown(value[:_DIGEST] if isinstance(value, str) and key.endswith("sha256") else value)


def _alone(pair: Pair) -> str:
    sides = {"before": pair.before, "after": pair.after}
    return "".join(
        f"only {name}, {printable(one.finish_reason)} at {budget(one.output_tokens, one.max_tokens)}"
        for name, one in sides.items()
        if one
    )
