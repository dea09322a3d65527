"""`report`: how many replies were cut, where, since when, and the cap to set, as one HTML page with no script."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import jinja2
from msgspec.structs import replace

from ..contract.advice import ADVICE, CURED_BY_A_CAP, CUTS
from ..contract.file_rules import words
from .check import judge
from .gate import Gate
from .render import cap_text, charts, text
from .result import Result, Slot
from .scan.reading import Reading
from .scan.scanner import scan
from .scan.source import Source
from .stats.chance import Share, change_point
from .tally.groups import group_keys
from .tally.history import CUT_RUNS_KEPT, ENDINGS, History, Timeline
from .tally.runs import generation
from .tally.summary import DEFAULT_GATE

_FAILURES_LISTED = 50
_CHARTS_DRAWN = 24


class _Section(NamedTuple):
    """One slot, or one group."""

    name: str
    slot: Slot
    since: str | None
    lengths: charts.LengthChart | None


def report(source: Source, gate: Gate = DEFAULT_GATE, by: Iterable[str] | str = ()) -> tuple[str | None, Result]:
    """Return the page, and the result that it shows. There is no page of input that is empty and may not be."""
    gate = replace(gate, max_failures=_FAILURES_LISTED)
    history, reading = scan(source, partial(History, group_keys(by), gate))
    result = judge(history.summaries, reading, gate)
    if not result.generations and result.status != "ok":
        return None, result
    return _page(result, history, reading), result


def _page(result: Result, history: History, reading: Reading) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_shown
    )
    template = environment.from_string(files(__package__).joinpath("render/report.html").read_text(encoding="utf-8"))
    bars = charts.time_bars(history.timeline)
    return template.render(
        result=result,
        tone=_tone(result),
        files=list(dict.fromkeys(name for name, _ in reading.origins)),
        sections=_sections(result, history),
        kind="Group" if result.groups else "Slot",
        bars=bars,
        interval=_duration(history.timeline.width),
        undated=result.generations - sum(bar.total for bar in bars),
        cuts={run: generation((row, place), reading) for run, (_, place, row) in history.latest_cuts().items()},
        cuts_kept=CUT_RUNS_KEPT,
        endings={ending: sum(bar.counts.get(ending, 0) for bar in bars) for ending in ENDINGS},
        advice=ADVICE,
        words=words,
        text=text,
        cap_text=cap_text,
        fixed=_is_fixed(result),
    )


def _is_fixed(result: Result) -> bool:
    """Tell whether there were cuts, and every slot that had them has been put right since."""
    with_cuts = [slot for slot in result.slots.values() if not CUTS.isdisjoint(slot.causes)]
    return bool(with_cuts) and all(slot.is_fixed for slot in with_cuts) and "hidden_cap" not in result.causes


def _tone(result: Result) -> str:
    """The page is green only when nothing needs doing."""
    fixed = _is_fixed(result)
    if result.status != "ok" or "hidden_cap" in result.causes or not (fixed or CUTS.isdisjoint(result.causes)):
        return "bad"
    to_do = [move for move in result.next_moves if not (fixed and move.cause in CURED_BY_A_CAP)]
    pays_twice = any(slot.recovered and slot.budget.action == "raise" for slot in result.slots.values())
    return "warn" if to_do or pays_twice or result.problems else "good"


def _sections(result: Result, history: History) -> list[_Section]:
    """Return the groups, or else the slots, those with the most cuts first."""
    usage = (history.summaries.groups if result.groups else history.summaries.slots).usage
    shares = charts.shares_over_time(history.timeline)
    ranked = sorted((result.groups or result.slots).items(), key=lambda item: (item[1].is_fixed, -item[1].truncated))
    return [
        _Section(
            name,
            slot,
            _since(slot, shares.get(name, []), history.timeline),
            charts.length_chart(usage[name], slot.budget) if rank < _CHARTS_DRAWN else None,
        )
        for rank, (name, slot) in enumerate(ranked)
    ]


def _since(slot: Slot, shares: list[Share], timeline: Timeline) -> str | None:
    """Say when a slot's rate of cuts changed, or else when its first cut was."""
    if slot.budget.trend:
        return cap_text.trend(slot.budget)
    if slot.first_cut_at is None:
        return None
    first_cut = f"{slot.first_cut_at.replace('T', ' ').removesuffix('Z')} UTC"
    if (change := change_point(shares)) is None:
        return f"First cut at {first_cut}; no clear change in the rate."
    start = charts.interval_label(charts.interval_starts(timeline)[change.interval], timeline.width)
    when = f"about {start} UTC" if change.before.cut else first_cut
    verb = "Rose" if change.after.rate > change.before.rate else "Fell"
    return f"{verb} from {text.percent(change.before.rate)} to {text.percent(change.after.rate)} at {when}."


def _shown(value: object) -> object:
    """Every value goes through here on its way into the page, before it is escaped."""
    if value is None:
        return "\N{EN DASH}"
    return text.printable(value, 1000) if type(value) is str else value


def _duration(seconds: int) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    return next(text.plural(seconds // size, unit) for unit, size in units if seconds >= size)
