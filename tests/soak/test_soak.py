import sys
from pathlib import Path

import pytest

from support.programs import run


def test_a_few_seconds_of_a_busy_service():
    assert " calls, " in run([sys.executable, Path(__file__).with_name("soak.py")]).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the proxy's memory from /proc")
def test_a_few_thousand_streams_through_the_proxy():
    assert "retry: " in run([sys.executable, Path(__file__).with_name("proxy_soak.py"), "--rounds=1"]).stdout
