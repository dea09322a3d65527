import sys
from pathlib import Path

from support.programs import run


def test_a_few_seconds_of_a_busy_service():
    assert " calls, " in run([sys.executable, Path(__file__).with_name("soak.py")]).stdout
