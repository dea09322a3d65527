"""The options that say what to read, which every command shares."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

import click
import msgspec

from ..audit.scan.selection import Selection
from ..audit.scan.source import Source
from ..contract.policy import Policy
from ..contract.rules import required_gaps
from .progress import progress_line

_Command = TypeVar("_Command", bound=Callable[..., Any])
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def moment(text: str) -> datetime:
    """Read an RFC 3339 time, a date, or an age such as `2h`."""
    try:
        if age := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(timezone.utc) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        # The time of day, or only its seconds, may be left out.
        whole = re.sub(r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00", text)
        return msgspec.convert(re.sub(r"^(.{11}\d\d:\d\d)(?!:)", r"\1:00", whole), datetime)
    except (ValueError, OverflowError, msgspec.ValidationError):
        raise ValueError(f"{text!r} is not like 2026-09-16T14:02:11Z, 2026-09-16 or 2h") from None


def share(text: str) -> float:
    """Read `0.05` or `5%`."""
    try:
        value = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ValueError(f"{text!r} is not a share such as 0.05, or a percentage such as 5%")
    return value


def target(text: str) -> float:
    if not 0 < (value := share(text)) < 1:
        raise ValueError("the target must be above 0 and below 100%")
    return value


def limit(text: str) -> tuple[str | None, float]:
    """Read a limit for all slots, `2%`, or for one, `summary=2%`."""
    slot, _, rate = text.rpartition("=")
    return slot or None, share(rate)


def keys(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise ValueError(f"{text!r} has an empty key")
    return names


def label(text: str) -> tuple[str, str]:
    """Read `KEY=VALUE`, where the value may hold an `=`."""
    key, _, value = text.partition("=")
    if not key or not value:
        raise ValueError(f"{text!r} is not like KEY=VALUE")
    return key, value


def required(text: str) -> frozenset[str]:
    return required_gaps(name.strip() for name in text.split(","))


def pair(text: str) -> tuple[str, str]:
    key, _, value = text.rpartition("=")
    if not key or not value:
        raise ValueError(f"{text!r} needs a name on each side of =")
    return key, value


files = click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False))
require = click.option(
    "--require",
    multiple=True,
    type=required,
    callback=lambda _context, _option, given: frozenset().union(*given),
    metavar="FACT",
    help="Make a gap a violation: finish_reason, output_tokens or max_tokens. Repeat it, or use commas.",
)
by = click.option(
    "--by",
    multiple=True,
    type=keys,
    callback=lambda _context, _option, given: [key for some in given for key in some],
    metavar="KEY[,KEY]",
    help="Group by slot, service or any label. [default: slot]",
)
cuts_only = click.option("--cuts-only", is_flag=True, help="Only the replies that were cut, and not on purpose.")


def form(*forms: str) -> Callable[[_Command], _Command]:
    return click.option("--format", "form", type=click.Choice(forms), default=forms[0], show_default=True)


_READING = (
    click.option("--run", "runs", multiple=True, metavar="ID", help="Only this run or trace."),
    click.option("--slot", "slots", multiple=True, metavar="NAME", help="Only this slot."),
    click.option("--service", "services", multiple=True, metavar="NAME", help="Only this service."),
    click.option("--label", "labels", multiple=True, type=label, metavar="KEY=VALUE", help="Only with this label."),
    click.option("--since", type=moment, metavar="TIME", help="From this time, date (UTC) or age (2h, 7d)."),
    click.option("--until", type=moment, metavar="TIME", help="Before this time, date or age."),
    click.option("--skip-damaged", is_flag=True, help="Report damaged lines, but let them pass."),
    click.option("--allow-empty", is_flag=True, help="Let input with no generations pass."),
    click.option(
        "--requests", multiple=True, metavar="FILE", help="For batch results: the job's requests, for their caps."
    ),
    click.option(
        "--map-slot", multiple=True, type=pair, metavar="PATTERN=SLOT", help="For raw spans: a model pattern's slot."
    ),
    click.option(
        "--map-reason", multiple=True, type=pair, metavar="NATIVE=REASON", help="For raw spans: a native stop value."
    ),
    click.option(
        "--jobs", type=click.IntRange(min=1), metavar="N", help="Processes to read with. [default: all cores]"
    ),
)


def reading(command: _Command) -> _Command:
    """Add the options that `source` takes."""
    for option in reversed(_READING):
        command = option(command)
    return command


@contextmanager
def source(
    paths: Sequence[str],
    *,
    labels: Sequence[tuple[str, str]],
    requests: Sequence[str],
    skip_damaged: bool,
    allow_empty: bool,
    map_slot: Sequence[tuple[str, str]],
    map_reason: Sequence[tuple[str, str]],
    jobs: int | None,
    **filters: Any,
) -> Iterator[Source]:
    """Yield what to read, and show progress meanwhile."""
    try:
        policy = Policy(slots=dict(map_slot), reasons=dict(map_reason))
    except ValueError as error:
        raise click.UsageError(f"--map-reason: {error}") from None
    wanted = {key: [value for other, value in labels if other == key] for key, _ in labels}
    with progress_line() as progress:
        yield Source(
            paths=paths,
            select=Selection(labels=wanted, **filters),
            policy=policy,
            requests=requests,
            skip_damaged=skip_damaged,
            allow_empty=allow_empty,
            jobs=jobs,
            progress=progress,
            maps_slots=bool(map_slot),
        )
