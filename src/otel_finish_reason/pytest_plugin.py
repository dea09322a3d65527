"""A pytest plugin. Until its option or its fixture is used, it imports nothing else and changes nothing."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .contract.record import Record


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("finish-reason").addoption(
        "--fail-on-cut", action="store_true", help="fail each test in which a model's reply is cut"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "allow_cut: a cut reply does not fail this test under --fail-on-cut")
    if config.getoption("--fail-on-cut"):
        config.pluginmanager.register(_FailOnCut(), "finish-reason-fail-on-cut")


@pytest.fixture
def generations() -> Iterator[list[Record]]:
    """The records of the model calls that this test has made so far, on any thread."""
    with _collecting() as records:
        yield records


class _FailOnCut:
    def __init__(self) -> None:
        self._records: list[Record] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        with _collecting() as self._records:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        """Change the report, since an exception would be lost on tests that keep their own result, as unittest's do."""
        report = (yield).get_result()
        if call.when != "call" or item.get_closest_marker("allow_cut") or not (message := self._describe_cuts()):
            return
        if report.passed:
            report.outcome, report.longrepr = "failed", message
        else:  # the cut may be why it failed
            report.sections.append(("Cut replies", message))

    def _describe_cuts(self) -> str:
        from .tracing.guard import TruncatedReply, is_incomplete
        from .tracing.scope import processors

        for processor in list(processors):
            processor.flush_calls()
        return "\n".join(str(TruncatedReply(record)) for record in list(self._records) if is_incomplete(record))


@contextmanager
def _collecting() -> Iterator[list[Record]]:
    """Gather every record that is made meanwhile, and switch the capture on if the application has not."""
    from .capture.instrument import instrument
    from .tracing.publisher import listeners
    from .tracing.registration import current_target

    if current_target() is None:
        instrument()
    records: list[Record] = []
    listeners.append(add := records.append)
    try:
        yield records
    finally:
        listeners.remove(add)
