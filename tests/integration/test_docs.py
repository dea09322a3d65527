"""The manual's samples run, and print what it shows. Those that audit stored files are tested in `tests/cli`."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import mock_provider, otlp
from support.environments import python_with
from support.programs import run
from support.rig import read_records

PROJECT = Path(__file__).parents[2]
DOCS, EXAMPLES = PROJECT / "docs", PROJECT / "examples"
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w+\.py)\n")
USUAL_ADDRESS = "http://127.0.0.1:8765"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the samples are for a POSIX shell")


@pytest.fixture(scope="module")
def stand_in():
    """Start the stand-in with the tutorial's command, but on a free port. Give its address and its first line."""
    _, command = BLOCK.search((DOCS / "tutorial.md").read_text()).groups()
    arguments = [sys.executable, *shlex.split(command)[1:], "--port", "0"]
    with subprocess.Popen(arguments, cwd=PROJECT, stdout=subprocess.PIPE, text=True) as server:
        try:
            greeting = server.stdout.readline()
            yield re.search(r"http://[\d.:]+", greeting)[0], greeting
        finally:
            server.terminate()


@pytest.fixture
def shell(tmp_path):
    """Run commands as a reader would, and return what the terminal shows. Every Python is kept on loopback."""
    (start_up := tmp_path / "start-up").mkdir()
    # The guard clears the variables that say where a server is, and here those are part of what is tested.
    (start_up / "sitecustomize.py").write_text(
        "import os\ngiven = dict(os.environ)\nimport support.guard\nos.environ.update(given)\n"
    )

    def shell(commands, python=sys.executable, **variables):
        variables["PYTHONPATH"] = os.pathsep.join([str(start_up), str(PROJECT / "tests")])
        variables["PATH"] = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
        printed = run(["sh", "-ec", f"exec 2>&1\n{commands}"], cwd=tmp_path, TMPDIR=tmp_path, **variables).stdout
        assert "The application is not affected" not in printed
        return printed

    return shell


def assert_shows(printed, shown):
    """A page may wrap a long line, and has `...` in place of the lines that it leaves out."""
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("...\n"))
    assert re.search(".*".join(pieces), " ".join(printed.split())), printed


def test_the_tutorial_can_be_followed_word_for_word(stand_in, shell, tmp_path):
    (address, printed), exports = stand_in, ""
    _, *blocks = BLOCK.findall((DOCS / "tutorial.md").read_text().replace(USUAL_ADDRESS, address))
    for language, block in blocks:
        if language == "text":
            assert_shows(printed, block)
        elif language == "python":
            (tmp_path / FILE_NAME.match(block)[1]).write_text(block)
        elif block.startswith("export "):
            exports += block
        elif not block.startswith("python3 -m venv"):  # the tests' own environment has those packages
            printed = shell(exports + block)


@pytest.mark.parametrize("page", ["service.md", "guard.md"])
def test_the_samples_of_a_guide(stand_in, shell, tmp_path, page):
    audit = tmp_path / "generations.jsonl"
    for language, block in BLOCK.findall((DOCS / page).read_text()):
        if language == "python":
            audit.unlink(missing_ok=True)
            (tmp_path / "sample.py").write_text(block)
            printed = shell("python sample.py", OPENAI_BASE_URL=f"{stand_in[0]}/v1")
            assert_has_known_endings(audit, calls=2 if "max_cap=" in block else 1)
        else:
            assert_shows(printed, block)


def test_the_readmes_line_for_a_service(stand_in, shell, tmp_path):
    line = re.search(r"`(.*instrument\(audit=.*)`", (PROJECT / "README.md").read_text())[1]
    call = "openai.OpenAI().chat.completions.create(model='m', messages=[{'role': 'user'}], stream=True)"
    (tmp_path / "sample.py").write_text(f"{line}\nimport openai\nlist({call})\n")
    shell("python sample.py", OPENAI_BASE_URL=f"{stand_in[0]}/v1")
    assert_has_known_endings(tmp_path / "generations.jsonl")


def test_the_sample_for_pytest(stand_in, shell, tmp_path):
    (sample,) = (block for _, block in BLOCK.findall((DOCS / "audit.md").read_text()) if FILE_NAME.match(block))
    (tmp_path / FILE_NAME.match(sample)[1]).write_text(sample)
    assert "1 passed" in shell("pytest -q --fail-on-cut", OPENAI_BASE_URL=f"{stand_in[0]}/v1")


def test_the_sampler_keeps_the_record_of_a_trace_that_is_not_exported(shell, tmp_path):
    shell(shlex.join(["python", str(EXAMPLES / "sampling.py")]))
    assert_has_known_endings(tmp_path / "generations.jsonl")


@pytest.mark.parametrize("recipe", sorted((EXAMPLES / "recipes").glob("*.py")), ids=lambda path: path.stem)
def test_recipe(shell, tmp_path, recipe):
    packages = re.search(r"^Needs: pip install (.*)", recipe.read_text(), re.MULTILINE)[1]
    python = python_with(shlex.split(packages), tmp_path / "environment")
    with mock_provider.serving(Model) as model, otlp.http_receiver() as (back_end, _):
        shell(
            shlex.join(["python", str(recipe)]),
            python=python,
            OPENAI_BASE_URL=f"{model}/v1",
            ANTHROPIC_BASE_URL=model,
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{back_end}/v1/traces",
            LANGFUSE_BASE_URL=back_end,
            LANGFUSE_PUBLIC_KEY="dummy",
            LANGFUSE_SECRET_KEY="dummy",
        )
    assert_has_known_endings(tmp_path / "generations.jsonl")


class Model(mock_provider.Handler):
    """It answers in any of the APIs that the recipes use, whatever the model's name."""

    def generate(self, path, request, _):
        super().generate(path, request, [mock_provider.Reply.load("stop")])


def assert_has_known_endings(audit, calls=1):
    assert [record["finish_reason"] != "unknown" for record in read_records(audit)] == [True] * calls


def test_no_sample_is_left_out():
    tested = {"tutorial.md", "service.md", "guard.md", "audit.md", "traces.md"}
    assert {page.name for page in PAGES if "```python" in page.read_text()} <= tested


def test_links_between_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\](?:\(|: )(?!https?:)([^)#\s]*)#?([^)\s]*)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", (PROJECT / "README.md").read_text())
    assert set(listed) == {page.name for page in DOCS.glob("*.md")}
