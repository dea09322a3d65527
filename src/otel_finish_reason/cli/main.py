"""The commands. Each imports what only it needs, so that a small check starts quickly."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import click
import msgspec

from .. import audit
from ..audit.gate import FAILURES_LISTED
from ..audit.scan import Problem
from ..audit.text import problem_line
from . import options
from .check_text import check_lines

CANNOT_JUDGE = 1


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="otel-finish-reason")
def cli() -> None:
    """Find out why model calls stopped.

    Each FILE is JSONL records, OTLP (JSON or length-prefixed protobuf) or the SDK's console output, plain or in gzip
    or zstd; or a folder of them; or - for standard input.
    """


@cli.command()
@options.files
@options.require
@click.option("--max-truncated", type=options.share, metavar="RATE", help="Fail above this rate, as 0.05 or 5%.")
@click.option("--duplicates", is_flag=True, help="Fail on a record that is stored twice.")
@click.option("--format", "form", type=click.Choice(["text", "json", "junit"]), default="text", show_default=True)
@click.option(
    "--max-failures",
    type=click.IntRange(min=0),
    default=FAILURES_LISTED,
    metavar="N",
    help=f"List this many failures; all are counted. [default: {FAILURES_LISTED}]",
)
@options.reading
def check(
    require: Sequence[frozenset[str]],
    max_truncated: float | None,
    duplicates: bool,
    form: str,
    max_failures: int,
    **reading: Any,
) -> int:
    """Hold files to the contract, and give the next move.

    Exits 0 when the contract holds, 2 on violations, and 1 when it cannot judge.
    """
    with options.source(**reading) as source:
        result = audit.check(
            require=frozenset().union(*require),
            max_truncated=max_truncated,
            duplicates=duplicates,
            max_failures=max_failures,
            **msgspec.structs.asdict(source),
        )
    if form == "json":
        _print_json(result)
    elif form == "junit":
        from ..audit.junit import junit

        _print([junit(result)])
    else:
        _print(check_lines(result))
    _complain(result.problems)
    return result.exit_code


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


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


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command. Bad usage exits 1 and not click's 2, which here means violations."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(arguments, prog_name="finish-reason", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        sys.exit(130)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
    sys.exit(CANNOT_JUDGE)
