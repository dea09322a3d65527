"""The options that commands share: what to read, and what to hold it to."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

import click
import msgspec

from ..audit.gate import Gate
from ..audit.scan.selection import Selection
from ..audit.scan.source import Source
from ..contract.file_rules import CODES, allowed_codes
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


def label(text: str) -> tuple[str, str]:
    """Read `KEY=VALUE`, where the value may hold an `=`."""
    key, _, value = text.partition("=")
    if not key or not value:
        raise ValueError(f"{text!r} is not like KEY=VALUE")
    return key, value


def pair(text: str) -> tuple[str, str]:
    key, _, value = text.rpartition("=")
    if not key or not value:
        raise ValueError(f"{text!r} needs a name on each side of =")
    return key, value


def _names(
    flag: str, read: Callable[[list[str]], Iterable[str]], metavar: str, help: str
) -> Callable[[_Command], _Command]:
    """Return an option that takes several names, repeated or with commas, and gives what `read` makes of them all."""

    def gather(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> Iterable[str]:
        names = [name.strip() for text in given for name in text.split(",")]
        if not all(names):
            raise click.BadParameter(f"{','.join(given)!r} has an empty {metavar.lower()}")
        try:
            return read(names)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(flag, multiple=True, callback=gather, metavar=metavar, help=f"{help} Repeat it, or use commas.")


files = click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False))
require = _names(
    "--require",
    required_gaps,
    "FACT",
    "Make it a violation for a call to lack finish_reason, output_tokens or max_tokens.",
)
allow = _names(
    "--allow",
    allowed_codes,
    "CODE",
    f"Count and show this violation, but do not fail on it: {', '.join(CODES)}, or bad_KEY for a key of the record. "
    "A hidden cut still counts as truncated.",
)
max_truncated = click.option(
    "--max-truncated",
    "limits",
    multiple=True,
    type=limit,
    metavar="[SLOT=]RATE",
    help="Fail where more than this share of calls, as 0.05 or 5%, is truncated: of all calls, or of one slot's. "
    "Expected and recovered cuts are left out. It can be repeated.",
)
by = _names("--by", list, "KEY", "Group by slot (the default), service or any label. Limits still apply to slots.")
cuts_only = click.option(
    "--cuts-only", is_flag=True, help="Only the replies that were cut, not on purpose, and not recovered."
)
map_slot = click.option(
    "--map-slot",
    multiple=True,
    type=pair,
    metavar="PATTERN=SLOT",
    help="Put the models that match a pattern in a slot, as in 'gpt-*=coder'. The first match wins. "
    "A call that has a slot already keeps it.",
)


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Return one decorator for several options, which the help lists in this order."""

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def form(*forms: str) -> Callable[[_Command], _Command]:
    return click.option("--format", "form", type=click.Choice(forms), default="text", help="The default is text.")


def gate(limits: Sequence[tuple[str | None, float]], **others: Any) -> Gate:
    """Return the gate for the `limits` of `--max-truncated`, and for options that are named as its fields."""
    slot_limits = {slot: limit for slot, limit in limits if slot is not None}
    return Gate(max_truncated=dict(limits).get(None), slot_limits=slot_limits, **others)


INPUT_HELP = """\
Input is files or folders, or - for standard input: plain, gzip or zstd, in a format told from the content. That is
records as JSON lines; OTLP spans or logs, Jaeger's JSON or the SDK's console output; exports of Phoenix, Langfuse,
LangSmith, MLflow or ClickHouse, as JSON or CSV; Bedrock's or LiteLLM's logs; Claude Code's or Copilot CLI's files; or
a provider's batch results or logged replies.

Repeat --run, --slot, --service or --label for several values. A call must pass each filter that is given.

The exit code is 1 for bad usage, and for input that cannot be read, has a damaged line or has no generations."""

reading = together(
    click.option("--run", "runs", multiple=True, metavar="ID", help="Only this run or trace."),
    click.option("--slot", "slots", multiple=True, metavar="NAME", help="Only this slot."),
    click.option("--service", "services", multiple=True, metavar="NAME", help="Only this service."),
    click.option("--label", "labels", multiple=True, type=label, metavar="KEY=VALUE", help="Only with this label."),
    click.option(
        "--since",
        type=moment,
        metavar="TIME",
        help="Only from this time (2026-09-16T14:02Z), date (2026-09-16) or age (30m, 2h, 7d). With no zone it is UTC.",
    ),
    click.option("--until", type=moment, metavar="TIME", help="Only before this time, date or age."),
    click.option("--skip-damaged", is_flag=True, help="Report damaged lines, but let them pass."),
    click.option("--allow-empty", is_flag=True, help="Let input with no generations pass, if it could be read."),
    click.option(
        "--requests", multiple=True, metavar="FILE", help="For batch results: the job's requests, for their caps."
    ),
    map_slot,
    click.option(
        "--map-reason",
        multiple=True,
        type=pair,
        metavar="NATIVE=REASON",
        help="Read a provider's own stop value as stop, length, tool_calls, content_filter or unknown. "
        "A stored record keeps its reason.",
    ),
    click.option(
        "--jobs", type=click.IntRange(min=1), metavar="N", help="Processes to read with. [default: all cores]"
    ),
)
"""The options that `source` takes."""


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
    gc.set_threshold(200_000)  # Reading makes millions of containers and no cycles.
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
