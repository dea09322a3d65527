"""The samples on the command's pages work as shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from audit.samples import incident, save
from audit.test_replies import JOBS

from otel_finish_reason.audit import Result
from otel_finish_reason.audit.result import CapCounts, Slot
from otel_finish_reason.audit.stats.cap import Budget
from otel_finish_reason.contract.advice import ADVICE

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    name: (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("command", "check", "budget", "input-files", "audit-from-python")
}


def samples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", "".join(PAGES.values()), re.MULTILINE | re.DOTALL)


@pytest.mark.skipif(os.name != "posix", reason="the samples are for a POSIX shell")
def test_the_samples_run_and_print_what_the_manual_shows(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    requests, results, _ = JOBS["openai"]
    for name, lines in {"incident": incident(), "requests": requests, "results": results}.items():
        save(tmp_path, lines, f"{name}.jsonl")

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    printed = run("sh", "-ec", "".join(samples("sh"))) + run(sys.executable, "-c", "".join(samples("python")))
    assert [shown for shown in samples("text") if shown not in printed] == []
    assert 'failures="0"' in (tmp_path / "finish-reason.xml").read_text()
    assert '"parent_run_id":"cut"' in (tmp_path / "cut.jsonl").read_text()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("check", [*ADVICE, *Result.__struct_fields__, *Slot.__struct_fields__, *CapCounts.__struct_fields__]),
        ("budget", Budget.__struct_fields__),
    ],
)
def test_the_manual_names_every_cause_and_every_key_of_the_json(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[page]] == []
