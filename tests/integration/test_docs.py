"""The programs in the manual run, and each gives a record for every call that it makes."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support import otlp
from support.programs import command, run
from support.rig import read_records

PROJECT = Path(__file__).parents[2]
SAMPLE = re.compile(r"(?:```sh\npip install ([^\n]*)\n```\n\n)?```python\n(.*?)```", re.DOTALL)


def samples():
    for page in ("README.md", "docs/service.md", "docs/recipes.md"):
        text = (PROJECT / page).read_text()
        for found in SAMPLE.finditer(text):
            heading = re.findall(r"^## (.*)", text[: found.start()], re.MULTILINE)[-1]
            yield pytest.param(shlex.split(found[1] or ""), found[2], id=heading)


@pytest.mark.parametrize(("packages", "program"), list(samples()))
def test_sample(tmp_path, mock_url, packages, program):
    if packages and not os.environ.get("FINISH_REASON_RUN_RECIPES"):
        pytest.skip("set FINISH_REASON_RUN_RECIPES=1 to install each recipe's packages with uv")
    with otlp.http_receiver() as (back_end, _):
        variables = {
            "OPENAI_BASE_URL": f"{mock_url}/v1",
            "ANTHROPIC_BASE_URL": mock_url,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{back_end}/v1/traces",
            "LANGFUSE_BASE_URL": back_end,
            "LANGFUSE_PUBLIC_KEY": "dummy",
            "LANGFUSE_SECRET_KEY": "dummy",
        }
        arguments = command(f"import os; os.environ.update({variables!r})\n{program}")
        if packages:
            wanted = [f"--with-editable={PROJECT}", *(f"--with={package}" for package in packages)]
            arguments = ["uv", "run", "-q", "--isolated", "--no-project", *wanted, "python", *arguments[1:]]
        done = run(arguments, cwd=tmp_path)
    records = read_records(tmp_path / "generations.jsonl")
    assert len(records) == max(1, program.count("with generation("))
    assert "unknown" not in [record["finish_reason"] for record in records]
    assert "The application is not affected" not in done.stderr


def test_links_between_pages_lead_somewhere():
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
