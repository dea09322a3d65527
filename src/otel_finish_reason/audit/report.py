"""`report`: one HTML page that needs no network and no script."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import jinja2

from ..contract.advice import ADVICE
from ..contract.reasons import GRAVITY, Reason
from ..contract.stored_rules import words
from . import text
from .gate import judge
from .history import CUT_RUNS_KEPT, History, Timeline
from .result import Result
from .runs import generation
from .scan import Source, scan

_FAILURES_LISTED = 50
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


class _Bar(NamedTuple):
    start: str
    counts: dict[Reason, int]
    """Gravest first, so that cuts stand on the axis, where they are easiest to compare."""
    total: int


def report(source: Source, require: frozenset[str] = frozenset()) -> tuple[str | None, Result]:
    """Return the page, or None where there is no generation to show, and the result that it shows."""
    history, reading = scan(source, partial(History, require, _FAILURES_LISTED))
    result = judge(history.summary, reading)
    if not result.generations:
        return None, result
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_shown
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    bars = _bars(history.timeline)
    page = template.render(
        result=result,
        files=list(dict.fromkeys(name for name, _ in reading.origins)),
        bars=bars,
        interval=_duration(history.timeline.width),
        undated=result.generations - sum(bar.total for bar in bars),
        cuts={run: generation((row, place), reading) for run, (_, place, row) in history.latest_cuts().items()},
        cuts_kept=CUT_RUNS_KEPT,
        reasons=GRAVITY,
        advice=ADVICE,
        words=words,
        text=text,
    )
    return page, result


def _shown(value: object) -> object:
    """Every value goes through here on its way into the page, before it is escaped."""
    if value is None:
        return "\N{EN DASH}"
    return text.printable(value, 600) if type(value) is str else value


def _bars(timeline: Timeline) -> list[_Bar]:
    if not timeline.counts:
        return []
    bars = []
    for start in range(min(timeline.counts)[0], max(timeline.counts)[0] + 1, timeline.width):
        counts = {reason: count for reason in GRAVITY if (count := timeline.counts[start, reason])}
        bars.append(_Bar(_label(start, timeline.width), counts, sum(counts.values())))
    return bars


def _label(start: int, width: int) -> str:
    try:
        moment = _EPOCH + timedelta(seconds=start)
    except OverflowError:  # The interval around the year 1 or 9999.
        return "?"
    return moment.isoformat(" ")[: 19 if width < 60 else 16 if width < 86400 else 10]


def _duration(seconds: int) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    return next(text.plural(seconds // size, unit) for unit, size in units if seconds >= size)
