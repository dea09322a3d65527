"""`proxy` and `run`, the commands that stand between a program and its provider.

Every command loads this file, so what only these two need is imported late.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from ..audit.check import check_source
from ..audit.gate import Gate
from ..audit.render.check_text import check_lines
from ..audit.render.text import printable, problem_line
from ..audit.scan.selection import Selection
from ..audit.scan.source import Source
from . import options

if TYPE_CHECKING:
    from socket import socket

_GATE_FAILED, _NOT_EXECUTABLE, _NOT_FOUND = 2, 126, 127
_NO_CALLS = """\
finish-reason saw no model call. If the command made one, these are the usual causes:
  - It has the provider's address in its code or its settings. Have it read one of these: {names}.
  - It reads another variable. Name that with --upstream NAME=URL.
  - It calls from a container, or from a daemon that began before it or outlived it. Use `finish-reason proxy`.
  - It calls Bedrock or Vertex AI, which are seen only in a Python environment that has this package."""

_shared = options.together(
    click.option("--slot", metavar="NAME", help="The slot of each call that has no other."),
    options.map_slot,
    click.option(
        "--on-cut",
        type=click.Choice(["record", "raise", "raise_on_tool_call", "retry"]),
        default="record",
        envvar="OTEL_PYTHON_FINISH_REASON_ON_CUT",
        show_default=True,
        help="Only record a cut reply, give an error in its place, or ask again with a higher cap.",
    ),
    click.option(
        "--max-cap",
        type=click.IntRange(min=1),
        envvar="OTEL_PYTHON_FINISH_REASON_MAX_CAP",
        metavar="N",
        help="The highest cap that may be sent in place of the program's. --on-cut retry needs it.",
    ),
    click.option(
        "--grace",
        type=click.FloatRange(min=0),
        default=25,
        show_default=True,
        metavar="SECONDS",
        help="How long open calls may take to finish at the end.",
    ),
)


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The provider. Each request's path is added to this.")
@click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8787, show_default=True, metavar="N", help="0 picks a free one."
)
@click.option(
    "--audit",
    default="generations.jsonl",
    envvar="OTEL_PYTHON_FINISH_REASON_AUDIT",
    show_default=True,
    metavar="FILE",
    help="Where to append the records.",
)
@_shared
def proxy(upstream: str, host: str, port: int, audit: str, grace: float, **shared: Any) -> int:
    """Pass traffic on to one provider, and record each model call.

    The request headers X-Finish-Reason-Slot and X-Finish-Reason-Run name a call's slot and run. Spans and metrics go
    where the OTEL_EXPORTER_OTLP_* variables say. SIGTERM or Ctrl-C lets open calls finish, and a second one ends them.
    """
    chosen = _recording_options(**shared)
    from ..proxy import server, telemetry, variables
    from ..proxy.stopping import Stop

    with _as_usage_error("--upstream"):
        if (url := variables.parsed(upstream)).query or url.fragment or "@" in url.netloc:
            raise ValueError("it takes no user, password or query, since the proxy holds no key")
    base_url, stop = variables.origin_of(url) + url.path, Stop(grace)
    try:
        listener = _listening_on(host, port)
    except OSError as error:
        raise click.ClickException(f"{error.strerror}; choose another --port or --host") from None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop.on_signal)
    with telemetry.recording(audit=audit, **chosen) as recorder, server.serving({listener: base_url}, recorder, stop):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        _say(f"finish-reason is listening on {address} for {printable(base_url)}; records go to {printable(audit)}")
        if not server.is_loopback(listener):
            _say("warning: the proxy has no authentication and no TLS, so anyone who can reach this port can use it")
        stop.wait()
    return 0


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    metavar="NAME=URL",
    help="Point this variable at the proxy too, for this provider. NAME= leaves a variable alone.",
)
@click.option("--audit", metavar="FILE", help="Where to append the records. [default: a temporary file]")
@options.max_truncated
@options.allow
@_shared
def run(
    command: Sequence[str],
    upstreams: Sequence[str],
    audit: str | None,
    limits: Sequence[tuple[str | None, float]],
    allow: frozenset[str],
    grace: float,
    slot: str | None,
    **shared: Any,
) -> int:
    """Run a command unchanged, and say which model calls were cut.

    The providers' base-URL variables are pointed at a private proxy, and a Python program that can import this package
    is instrumented from within. The slot is the command's name unless you give one.

    It exits as the command did. With --max-truncated it exits 2 where the command succeeded and `check` would fail,
    or no model call was seen.
    """
    chosen = _recording_options(slot=slot or os.path.basename(command[0]) or "command", **shared)
    from ..proxy import command as child_process
    from ..proxy import variables
    from ..proxy.joining import Run
    from ..proxy.stopping import Stop

    behind, pointed, proxied = _private_ports(command, upstreams)
    with _file_for_a_run(audit) as path:
        this_run, stop = Run(os.urandom(8).hex(), path, proxied=proxied, **chosen), Stop(grace)
        environment = os.environ | pointed | variables.past_network_proxy(os.environ) | this_run.variables()
        try:
            child = child_process.start(command, environment, stop)
        except OSError as error:
            _say(f"error: cannot run {printable(command[0])}: {error.strerror}")
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
        try:
            # The command need not wait for these imports, since its first request can wait on the socket.
            from ..proxy import server, telemetry

            with telemetry.recording(audit=None, **chosen) as recorder:
                this_run.collect()
                with server.serving(behind, recorder, stop):
                    child_process.wait(child)
        finally:
            child.terminate()  # it is still running only if the proxy could not start
        has_passed = _summarise(path, this_run.id, options.gate(limits, allow=allow), list(pointed))
    return child_process.exit_status(child.returncode) or (_GATE_FAILED if limits and not has_passed else 0)


@contextmanager
def _file_for_a_run(audit: str | None) -> Iterator[str]:
    """Give the audit file's whole path. A temporary one is removed if it gets no record."""
    from tempfile import NamedTemporaryFile

    from ..sinks.audit_file import AuditFile

    if audit is not None and os.path.exists(audit) and not os.path.isfile(audit):
        raise click.UsageError("--audit takes an ordinary file, since the summary is read from it")
    if audit is not None:
        yield AuditFile(audit).path
        return
    with NamedTemporaryFile(prefix="finish-reason-", suffix=".jsonl", delete=False) as file:
        yield file.name
    if os.path.exists(file.name) and not os.path.getsize(file.name):
        os.remove(file.name)


def _recording_options(
    slot: str | None, map_slot: Sequence[tuple[str, str]], on_cut: str, max_cap: int | None
) -> dict[str, Any]:
    """Check what both commands share, and return it as `instrument()` takes it."""
    if find_spec("aiohttp") is None:
        raise click.ClickException('this command needs the proxy extra; in a clone, run: pip install ".[proxy]"')
    if on_cut == "retry" and max_cap is None:
        raise click.UsageError("--on-cut retry needs --max-cap, the highest cap that may be sent, such as 16000")
    from ..recording.options import options_from_environment, policy_of

    with _as_usage_error("the environment"):
        policy_of(defaults := options_from_environment())
    slots = dict(map_slot) or defaults.get("slots", {})
    return {
        "slots": slots | ({"*": slot} if slot and "*" not in slots else {}),
        "labels": [*defaults.get("labels", ()), "gen_ai.request.model"],
        "on_cut": on_cut,
        "max_cap": max_cap,
    }


def _private_ports(
    command: Sequence[str], upstreams: Sequence[str]
) -> tuple[dict[socket, str], dict[str, str], dict[str, str]]:
    """Open a port for each variable. Return what is behind each, the variables' new values, and `Run.proxied`."""
    from ..proxy import variables

    if not all(name and equals for name, equals, _ in (each.partition("=") for each in upstreams)):
        raise click.UsageError(
            "--upstream takes a variable and its provider, as in MY_BASE_URL=https://api.example.com"
        )
    given = dict(each.split("=", 1) for each in upstreams)
    behind, environment, proxied = {}, {}, {}
    urls = variables.base_urls(os.environ, given, variables.settings_of(command, os.environ, os.getcwd()))
    for name in (names[0] for names in variables.PROVIDERS.values() if (urls | given).keys().isdisjoint(names)):
        _say(f"note: {name} is left unset, as the command's settings choose a server; give --upstream {name}=URL")
    for name, text in urls.items():
        try:
            url = variables.parsed(text)
        except ValueError as error:
            if name in given:
                raise click.UsageError(f"--upstream {printable(name)}: {error}") from None
            _say(f"note: {name} is left alone, since {error}")
            continue
        listener = _listening_on("127.0.0.1", 0)
        port = listener.getsockname()[1]
        behind[listener], environment[name] = variables.origin_of(url), variables.pointed_at(url, port)
        proxied[f"http://127.0.0.1:{port}/"] = f"{behind[listener]}/"
    return behind, environment, proxied


def _listening_on(host: str, port: int) -> socket:
    from socket import AF_INET, AF_INET6, create_server

    return create_server((host, port), family=AF_INET6 if ":" in host else AF_INET)


def _summarise(audit: str, run_id: str, gate: Gate, variables: Sequence[str]) -> bool:
    """Print `check`'s summary of one run, and return whether it passes."""
    source = Source(paths=audit, select=Selection(runs=[run_id]), skip_damaged=True, jobs=1)
    if not (result := check_source(source, gate)).generations:
        _say("", _NO_CALLS.format(names=printable(", ".join(variables))))
        return False
    _say("", *check_lines(result), *(f"note: {problem_line(problem)}" for problem in result.problems))
    _say(f"The records are in {printable(audit)}, as run {run_id}")
    return result.exit_code == 0


@contextmanager
def _as_usage_error(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise click.UsageError(f"{source}: {error}") from None


def _say(*lines: str) -> None:
    """Write past Python's buffer, so that a standard error that nobody reads cannot change the exit status."""
    if sys.stderr is not None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), "\n".join([*lines, ""]).encode(sys.stderr.encoding, "backslashreplace"))
