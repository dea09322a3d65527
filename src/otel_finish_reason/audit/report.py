"""`report`: how many replies were cut, where, since when, and the cap to set, as one HTML page."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from .check import judge
from .gate import Gate
from .render.html import page
from .result import Result
from .scan.scanner import scan
from .scan.source import Source
from .tally.groups import group_keys
from .tally.history import History
from .tally.runs import generation
from .tally.summary import DEFAULT_GATE

_FAILURES_LISTED = 50


def report(source: Source, gate: Gate = DEFAULT_GATE, by: Iterable[str] | str = ()) -> tuple[str | None, Result]:
    """Return the page, and the result that it shows. There is no page of input that is empty and may not be."""
    gate = replace(gate, max_failures=_FAILURES_LISTED)
    history, reading = scan(source, partial(History, group_keys(by), gate))
    result = judge(history.summaries, reading, gate)
    if not result.generations and result.status != "ok":
        return None, result
    cuts = {run: generation((row, place), reading) for run, (_, place, row) in history.latest_cuts().items()}
    files = list(dict.fromkeys(name for name, _ in reading.origins))
    return page(result, history, cuts, files), result
