"""The plugin, in a pytest of its own."""

import sys
from xml.etree import ElementTree

import pytest

from support.programs import run

SUITE = """
import sys, threading, unittest
import httpx, pytest
from support.wire import events, fetch

def ask(scenario):
    fetch(httpx, events("openai_chat", scenario)[1])

def test_whole():
    ask("stop")

def test_cut():
    ask("length")

def test_cut_on_another_thread():
    thread = threading.Thread(target=ask, args=["tool_cut"])
    thread.start()
    thread.join()

@pytest.fixture
def answer():
    ask("length")

def test_cut_in_a_fixture(answer):
    pass

class TestUnittest(unittest.TestCase):
    def test_cut_under_unittest(self):
        ask("length")

@pytest.mark.allow_cut
def test_allowed():
    ask("length")

def test_expected():
    from otel_finish_reason import scope
    with scope(expect_cut=True):
        ask("length")

def test_fixture(generations):
    assert generations == []
    ask("stop")
    assert [record.output_tokens for record in generations] == [12]
"""


def failures(folder, suite, *options, expect):
    (folder / "test_suite.py").write_text(suite)
    arguments = ["-p", "support.guard", "--strict-markers", "--junitxml=results.xml", *options]
    run([sys.executable, "-m", "pytest", *arguments], cwd=folder, expect=expect)
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {case.get("name"): (outcome.tag, outcome.text) for case in cases for outcome in case}


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_it_fails_just_the_tests_with_a_cut(tmp_path, workers):
    failed = failures(tmp_path, SUITE, "--fail-on-cut", *workers, expect=1)
    assert sorted(failed) == [
        "test_cut",
        "test_cut_in_a_fixture",
        "test_cut_on_another_thread",
        "test_cut_under_unittest",
    ]
    assert all(kind == "failure" and "cap 64, output tokens 64" in text for kind, text in failed.values())


def test_unused_it_loads_nothing_and_fails_nothing(tmp_path):
    unused = """
def test_nothing_is_loaded():
    ours = sorted(name for name in sys.modules if name.startswith("otel_finish_reason"))
    assert ours == ["otel_finish_reason", "otel_finish_reason.pytest_plugin"]

def ask("""
    assert failures(tmp_path, SUITE.replace("\ndef ask(", unused), expect=0) == {}


def test_a_strict_suite_starts_where_the_package_was_imported_before_pytest(tmp_path):
    (tmp_path / "test_suite.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    source = "import otel_finish_reason, pytest, sys; sys.exit(pytest.main(['-W', 'error']))"
    assert "1 passed" in run([sys.executable, "-c", source], cwd=tmp_path).stdout


def test_a_cut_in_a_fixtures_teardown_fails(tmp_path):
    suite = (
        SUITE[: SUITE.index("def test_whole")]
        + """
@pytest.fixture
def summarised():
    yield
    ask("length")

def test_first(summarised):
    ask("stop")

def test_next():
    ask("stop")
"""
    )
    ((name, (kind, text)),) = failures(tmp_path, suite, "--fail-on-cut", expect=1).items()
    assert (name, kind) == ("test_first", "error") and "cap 64, output tokens 64" in text
