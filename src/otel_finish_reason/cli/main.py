"""The commands. Each imports what only it needs, so that a small check starts quickly."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import click
import msgspec

from .. import audit
from ..audit.check import check_source
from ..audit.gate import FAILURES_LISTED, Gate
from ..audit.render.check_text import check_lines
from ..audit.render.text import printable, problem_line, rate
from ..audit.scan.reading import Problem
from ..audit.scan.source import Source
from . import options

CANNOT_JUDGE = 1
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="otel-finish-reason")
def cli() -> None:
    """Find out why model calls stopped.

    Each FILE is JSONL records, OTLP (JSON or protobuf), Jaeger's JSON, the SDK's console output, a provider's batch
    results or logged replies, plain or in gzip or zstd; or a folder of them; or - for standard input.
    """


@cli.command()
@options.files
@options.require
@click.option(
    "--max-truncated",
    "limits",
    multiple=True,
    type=options.limit,
    metavar="[SLOT=]RATE",
    help="Fail above this rate, as 0.05 or 5%, in all or in one slot. It can be repeated.",
)
@options.by
@click.option("--duplicates", is_flag=True, help="Fail on a record that is stored twice.")
@options.form("text", "json", "junit")
@click.option(
    "--max-failures",
    type=click.IntRange(min=0),
    default=FAILURES_LISTED,
    metavar="N",
    help=f"List this many failures; all are counted. [default: {FAILURES_LISTED}]",
)
@options.reading
def check(
    require: frozenset[str],
    limits: Sequence[tuple[str | None, float]],
    by: Sequence[str],
    duplicates: bool,
    form: str,
    max_failures: int,
    **reading: Any,
) -> int:
    """Hold files to the contract, and give the next move.

    Exits 0 when the contract holds, 2 on violations, and 1 when it cannot judge.
    """
    slot_limits = {slot: limit for slot, limit in limits if slot is not None}
    gate = Gate(
        require=require,
        max_truncated=dict(limits).get(None),
        slot_limits=slot_limits,
        duplicates=duplicates,
        max_failures=max_failures,
    )
    with options.source(**reading) as source:
        result = check_source(source, gate, by)
    if form == "json":
        _print_json(result)
    elif form == "junit":
        from ..audit.render.junit import junit

        _print([junit(result)])
    else:
        _print(check_lines(result))
    _complain(result.problems)
    return result.exit_code


@cli.command()
@options.files
@click.option(
    "--target",
    type=options.target,
    default="1%",
    show_default=True,
    metavar="RATE",
    help="The share of replies that may be cut.",
)
@options.by
@options.form("text", "json")
@options.reading
def budget(target: float, by: Sequence[str], form: str, **reading: Any) -> int:
    """Show how long each slot's replies are, and the cap to set."""
    from ..audit.budget import budget
    from ..audit.render.budget_text import budget_lines

    with options.source(**reading) as source:
        budgets = budget(source, target, by)
    if form == "json":
        _print_json(budgets)
    else:
        _print(budget_lines(budgets))
    return _complain(budgets.problems)


@cli.command()
@options.files
@options.cuts_only
@options.form("text", "json")
@options.reading
def explain(form: str, **reading: Any) -> int:
    """Show a run's generations in order, and where it was cut.

    Choose the run with --run. Without it, a small input is explained whole.
    """
    from ..audit.explain import explain
    from ..audit.render.run_text import explain_lines

    with options.source(**reading) as source:
        explanation = explain(source)
    if form == "json":
        _print_json(explanation)
    else:
        _print(explain_lines(explanation.runs))
    return _complain(explanation.problems)


@cli.command()
@click.argument("before")
@click.argument("after")
@click.option("--in", "within", multiple=True, metavar="FILE", help="BEFORE and AFTER are runs in this file or folder.")
@options.form("text", "json")
@options.reading
def diff(before: str, after: str, within: Sequence[str], form: str, **reading: Any) -> int:
    """Compare two files or runs: each slot's rate and cap, and then single calls.

    Single calls are paired only where the runs correspond: they have the same id, each side has one, or one side is
    plainly a rerun of the other.
    """
    from ..audit.diff import diff
    from ..audit.render.run_text import diff_lines

    if "-" in within or before == after == "-":
        raise click.UsageError("standard input can be only one side of a diff")
    if within and reading["runs"]:
        raise click.UsageError("with --in, BEFORE and AFTER name the runs, so --run has no place")
    replace = msgspec.structs.replace
    with options.source(within, **reading) as source:
        old, new = (
            replace(source, select=replace(source.select, runs=[side])) if within else replace(source, paths=[side])
            for side in (before, after)
        )
        found, problems = diff(old, new)
    if found and form == "json":
        _print_json(found)
    elif found:
        _print(diff_lines(found))
    return _complain(problems)


@cli.command()
@options.files
@click.option(
    "-o",
    "--output",
    default="finish-reason.html",
    show_default=True,
    type=click.Path(dir_okay=False, readable=False, allow_dash=True),
    help="Where to write the page; - is standard output.",
)
@options.require
@options.by
@options.reading
def report(output: str, require: frozenset[str], by: Sequence[str], **reading: Any) -> int:
    """Write one self-contained HTML page."""
    from ..audit.report import report

    if output != "-" and _holds_other_than_a_page(output):
        raise click.UsageError(f"{printable(output)} exists and is not an HTML page, so it is not replaced")
    with options.source(**reading) as source:
        page, result = report(source, require, by)
    if page is not None:
        with click.open_file(output, "wb") as file:
            file.write(page.encode())
        if output != "-":
            _print([f"wrote {printable(output)}: {rate(result)}"])
    return _complain(result.problems)


@cli.command()
@options.files
@options.cuts_only
@options.reading
def convert(**reading: Any) -> int:
    """Write each generation to standard output as a record."""
    from ..audit.convert import convert

    with options.source(**reading) as source:
        # Progress would land in the middle of records on a terminal.
        quiet = msgspec.structs.replace(source, progress=None) if sys.stdout.isatty() else source
        problems = convert(quiet, _write_at_once)
    return _complain(problems)


@cli.command()
@click.option(
    "--audit",
    "path",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Where to append the records. [default: a file in a temporary folder]",
)
def demo(path: str | None) -> int:
    """Play an agent's cut tool call, audit it and stop it, with no key and no network."""
    import tempfile
    from pathlib import Path

    from ..audit.explain import explain
    from ..audit.render.run_text import explain_lines
    from ..demo import run, run_guarded, run_mended

    file = Path(path) if path else Path(tempfile.mkdtemp(prefix="finish-reason-"), "generations.jsonl")
    run(file, lambda line: _print([line]))
    result = audit.check(file)
    _print(["", f"$ finish-reason check {file}", *check_lines(result)])
    _print(["", f"$ finish-reason explain {file}", *explain_lines(explain(Source(paths=file)).runs), ""])
    run_guarded(lambda line: _print([line]))
    _print([""])
    run_mended(lambda line: _print([line]))
    return _complain(result.problems)


def _holds_other_than_a_page(path: str) -> bool:
    """Guard the traces against `report -o *.jsonl`."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(64).lstrip()[:1] not in (b"", b"<")


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def _write_at_once(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def _print_json(value: object) -> None:
    import json

    # All ASCII, so that no terminal acts on it and any console encoding carries it.
    _print([json.dumps(msgspec.to_builtins(value), indent=2)])


def _complain(problems: Sequence[Problem]) -> int:
    """Print what is wrong with the input, and return the exit code that it calls for."""
    for problem in problems:
        print(f"{'error' if problem.fatal else 'note'}: {problem_line(problem)}", file=sys.stderr)
    if any(problem.fatal and problem.message.startswith("damaged") for problem in problems):
        print("The other lines were read. --skip-damaged lets damaged lines pass.", file=sys.stderr)
    return CANNOT_JUDGE if any(problem.fatal for problem in problems) else 0


def _stop(number: int, _frame: object) -> NoReturn:
    """Leave by way of the clean-up, so that a cancelled job leaves no workers and no temporary folder."""
    for each in _STOPS:  # A second Ctrl-C would break off the clean-up, which is brief.
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command. Bad usage exits 1 and not click's 2, which here means violations."""
    gc.set_threshold(200_000)  # Reading makes millions of containers and no cycles.
    stops = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    for number in stops:
        signal.signal(number, _stop)
    if sys.stdout is None:
        sys.exit("error: standard output is closed, so there is nowhere to put the result")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(arguments, prog_name="finish-reason", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        sys.exit(130)
    except MemoryError:
        print("error: out of memory; use fewer --jobs, or split the largest JSON document into lines", file=sys.stderr)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
    finally:
        for number in stops:  # The last flush may wait on a full pipe, and a signal must be able to end that.
            signal.signal(number, signal.SIG_DFL)
    sys.exit(CANNOT_JUDGE)
