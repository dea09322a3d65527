"""Run Python in a process of its own, kept on loopback."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

TESTS = Path(__file__).parents[1]


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(TESTS), **{name: str(value) for name, value in variables.items()}}


def command(source, *arguments):
    return [sys.executable, "-c", "import support.guard\n" + dedent(source), *map(str, arguments)]


def run(arguments, cwd=None, expect=0, **variables):
    done = subprocess.run(arguments, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=240)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def finish_reason(*arguments):
    return [sys.executable, "-m", "otel_finish_reason", *map(str, arguments)]
