"""The commands. Each imports what only it needs, so that a small check starts quickly."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import click
import msgspec

from .. import audit
from ..audit.check import check_source
from ..audit.gate import FAILURES_LISTED, Gate
from ..audit.render.cap_text import budget_lines
from ..audit.render.check_text import check_lines
from ..audit.render.text import printable, problem_line, rate
from ..audit.result import EXIT_CODES
from ..audit.scan.reading import Problem
from ..audit.scan.source import Source
from . import options, proxying

CANNOT_JUDGE, FAILED = EXIT_CODES["cannot_judge"], EXIT_CODES["failed"]
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="otel-finish-reason")
def cli() -> None:
    """Find out why model calls stopped.

    A generation is one call to a model. Its slot is the job that the model does, such as coder or summary, and its cap
    is the max_tokens that was sent. Start with `run` on a program, `check` on traces that you have, or `demo`.
    """


cli.add_command(proxying.run)
cli.add_command(proxying.proxy)


@cli.command(epilog=options.INPUT_HELP)
@options.files
@options.max_truncated
@options.require
@options.allow
@click.option("--duplicates", is_flag=True, help="Make it a violation for a record to be stored twice.")
@options.by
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
    limits: Sequence[tuple[str | None, float]],
    require: frozenset[str],
    allow: frozenset[str],
    duplicates: bool,
    by: Sequence[str],
    form: str,
    max_failures: int,
    **reading: Any,
) -> int:
    """Count how calls ended, find violations, and give the next move.

    Exits with 2 where a call hides how it ended, which is a violation, or where a rate is over --max-truncated. A cut
    that says `length` is no violation. JUnit has a test for the input, one for the contract and one for each limit.
    """
    gate = options.gate(limits, require=require, allow=allow, duplicates=duplicates, max_failures=max_failures)
    with options.source(**reading) as source:
        result = check_source(source, gate, by)
    if form == "junit":
        from ..audit.render.junit import junit

        _print([junit(result)])
    else:
        _show(form, result, check_lines(result))
    _complain(result.problems)
    return result.exit_code


@cli.command(epilog=options.INPUT_HELP)
@options.files
@click.option(
    "--target",
    type=options.target,
    default="1%",
    show_default=True,
    metavar="RATE",
    help="The share of replies that may be cut, as 0.01 or 1%.",
)
@options.by
@options.form("text", "json")
@options.reading
def budget(target: float, by: Sequence[str], form: str, **reading: Any) -> int:
    """Show how long each slot's replies are, and the cap to set.

    It allows for cut replies, which would have been longer. A suggestion takes 50 counted replies, 20 of them whole.
    """
    from ..audit.budget import budget

    with options.source(**reading) as source:
        budgets = budget(source, target, by)
    _show(form, budgets, budget_lines(budgets))
    return _complain(budgets.problems)


@cli.command(epilog=options.INPUT_HELP)
@options.files
@options.cuts_only
@options.form("text", "json")
@options.reading
def explain(form: str, **reading: Any) -> int:
    """Show a run's generations in order, and where it was cut.

    It marks each cut, recovered call, open tool call and violation. Choose the run with --run. Without that, it
    explains every run in an input of up to 1,000 generations.
    """
    from ..audit.explain import explain
    from ..audit.render.run_text import explain_lines

    with options.source(**reading) as source:
        explanation = explain(source)
    _show(form, explanation, explain_lines(explanation.runs))
    return _complain(explanation.problems)


@cli.command(epilog=options.INPUT_HELP)
@click.argument("before")
@click.argument("after")
@click.option(
    "--in",
    "within",
    multiple=True,
    metavar="FILE",
    help="BEFORE and AFTER are the ids of runs in this file or folder. It can be repeated.",
)
@click.option(
    "--fail-on-regression",
    "is_gate",
    is_flag=True,
    help="Exit with 2 where a slot's rate of cuts rose by more than chance, allowing for the number of slots and for "
    "cuts that come together in a run. A slot that is new or gone is named, and fails nothing. With no slot on both "
    "sides it exits with 1, unless --allow-empty is given.",
)
@options.form("text", "json")
@options.reading
def diff(before: str, after: str, within: Sequence[str], is_gate: bool, form: str, **reading: Any) -> int:
    """Compare two files, folders or runs.

    It shows each slot's rate and cap, and then single calls where the runs correspond: they have the same id, each side
    has one, or one side is plainly a rerun of the other. The verdict says whether a cut explains the change.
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
        found, problems = diff(old, new, is_gate=is_gate)
    if found:
        _show(form, found, diff_lines(found))
    has_regressed = found and found.regression and found.regression.regressed
    return _complain(problems) or (FAILED if has_regressed else 0)


@cli.command(epilog=options.INPUT_HELP)
@options.files
@click.option(
    "-o",
    "--output",
    default="finish-reason.html",
    show_default=True,
    type=click.Path(dir_okay=False, readable=False, allow_dash=True),
    help="Where to write the page; - is standard output. A file that is not a page is never replaced.",
)
@options.require
@options.allow
@options.by
@options.reading
def report(output: str, require: frozenset[str], allow: frozenset[str], by: Sequence[str], **reading: Any) -> int:
    """Write one self-contained HTML page.

    It shows how many replies were cut, where, since when, and the cap to set. It has no script, fetches nothing and
    holds no reply's text. Violations show there, and not in the exit code.
    """
    from ..audit.report import report

    if output != "-" and _holds_other_than_a_page(output):
        raise click.UsageError(f"{printable(output)} exists and is not an HTML page, so it is not replaced")
    with options.source(**reading) as source:
        page, result = report(source, Gate(require=require, allow=allow), by)
    if page is not None:
        with click.open_file(output, "wb") as file:
            file.write(page.encode())
        if output != "-":
            _print([f"wrote {printable(output)}: {rate(result)}"])
    return _complain(result.problems)


@cli.command(epilog=options.INPUT_HELP)
@options.files
@options.cuts_only
@options.reading
def convert(**reading: Any) -> int:
    """Write each generation to standard output as a JSON line.

    Stored records come first, as they are. On standard input, --cuts-only prints each cut as it comes, before any call
    can have recovered it, so it can follow `tail -f`.
    """
    from ..audit.convert import convert

    with options.source(**reading) as source:
        # Progress would land in the middle of records on a terminal.
        quiet = msgspec.structs.replace(source, progress=None) if sys.stdout.isatty() else source
        problems = convert(quiet, partial(click.echo, nl=False))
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
    """Show a cut tool call found, stopped and mended.

    The replies are scripted, so it needs no key and no network.
    """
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


def _show(form: str, value: object, lines: Iterable[str]) -> None:
    """Print a result's lines, or its JSON in ASCII, which no terminal acts on and any console encoding carries."""
    import json

    _print([json.dumps(msgspec.to_builtins(value), indent=2)] if form == "json" else lines)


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
