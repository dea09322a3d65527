"""The samples on the command's pages work as shown."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from audit.samples import incident, save
from audit.test_replies import JOBS

from otel_finish_reason.audit import Result
from otel_finish_reason.audit.diff import VERDICTS
from otel_finish_reason.audit.stats.cap import Action
from otel_finish_reason.contract.advice import ADVICE

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {name: (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("audit", "traces")}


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

    # A sample that begins with a file's name needs a model, and is run with the guides' samples.
    program = "".join(sample for sample in samples("python") if not sample.startswith("# "))
    run("finish-reason", "demo", "--audit", "generations.jsonl")
    printed = run("sh", "-ec", "".join(samples("sh"))) + run(sys.executable, "-c", program)
    pieces = [" ".join(piece.split()) for shown in samples("text") for piece in shown.split("...\n")]
    assert [piece for piece in pieces if piece not in " ".join(printed.split())] == []
    assert 'failures="0"' in (tmp_path / "finish-reason.xml").read_text()
    assert '"parent_run_id":"cut"' in (tmp_path / "cut.jsonl").read_text()


def test_the_manual_names_every_cause_action_and_verdict_and_every_key_of_the_json():
    names = [*ADVICE, *get_args(Action), *VERDICTS, *Result.__struct_fields__]
    assert [name for name in names if f"`{name}`" not in PAGES["audit"]] == []
