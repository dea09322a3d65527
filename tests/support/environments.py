"""Virtual environments for libraries that cannot be installed beside each other."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def python_with(packages, folder):
    """Return a Python that has this project and the newest of these packages."""
    if not os.environ.get("FINISH_REASON_INSTALL_LIBRARIES"):
        pytest.skip(f"set FINISH_REASON_INSTALL_LIBRARIES=1 to install {packages[0]} with uv")
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", folder, "-e", PROJECT, *packages], check=True)
    return folder / "bin" / "python"
