import support.guard  # noqa: F401, I001 - before any library that might call home

from itertools import count

import pytest
from hypothesis import HealthCheck, settings

from otel_finish_reason import uninstrument
from otel_finish_reason.runtime import faults
from support import mock_provider
from support.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def make_rig(tmp_path):
    """Make rigs. A fault that the product caught and logged fails the test, unless the test takes it."""
    numbers = count()
    faults._reported.clear()
    yield lambda **options: Rig(tmp_path / f"audit{next(numbers)}.jsonl", **options)
    uninstrument()
    assert not faults._reported


@pytest.fixture
def take_faults():
    def take():
        taken = set(faults._reported)
        faults._reported.clear()
        return taken

    return take


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
def wire(make_rig):
    return make_rig(capture=True)


@pytest.fixture(scope="session")
def mock_url():
    with mock_provider.serving() as url:
        yield url
