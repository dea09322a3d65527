"""The samples in docs/command.md work as shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from otel_finish_reason.audit import Result
from otel_finish_reason.contract.advice import ADVICE

MANUAL = (Path(__file__).parents[2] / "docs" / "command.md").read_text(encoding="utf-8")


def samples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


@pytest.mark.skipif(os.name != "posix", reason="the samples are for a POSIX shell")
def test_the_samples_run_and_print_what_the_manual_shows(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert samples("text")[0] in run("sh", "-ec", "".join(samples("sh")))
    assert 'failures="0"' in (tmp_path / "finish-reason.xml").read_text()
    assert run(sys.executable, "-c", samples("python")[0]) == "ok 1 2 0\nShrink context first, then raise the cap.\n"


def test_the_manual_names_every_cause_and_every_key_of_the_json():
    assert [name for name in (*ADVICE, *Result.__struct_fields__) if f"`{name}`" not in MANUAL] == []
