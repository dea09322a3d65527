"""These tests run the committed configs on real programs, which `.ci/fleet-tools` installs."""

import os
import shutil
from contextlib import ExitStack
from itertools import count

import pytest
from fleet.servers import Collector, Jaeger


@pytest.fixture(scope="session")
def need():
    def need(tool):
        if shutil.which(tool) is None:
            give_up = pytest.fail if os.environ.get("FINISH_REASON_REQUIRE_TOOLS") == "1" else pytest.skip
            give_up(f"{tool} is not on PATH: add the directory that .ci/fleet-tools prints")

    return need


@pytest.fixture
def start_collector(need, tmp_path):
    """Start collector.yaml with these overlays and settings, until the test ends."""
    need("otelcol")
    numbers = count()
    with ExitStack() as running:

        def start(*overlays, base="collector.yaml", **settings):
            configs = [base, *(f"overlays/{name}.yaml" for name in overlays)]
            return running.enter_context(Collector(tmp_path / f"collector-{next(numbers)}", *configs, **settings))

        yield start


@pytest.fixture
def collector(start_collector):
    return start_collector()


@pytest.fixture
def jaeger(need, tmp_path):
    need("jaeger")
    with Jaeger(tmp_path / "jaeger") as server:
        yield server
