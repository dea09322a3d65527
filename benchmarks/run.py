"""Run the benchmarks, each beside its peers. It needs `uv`, since the peers cannot share one environment.

    python benchmarks/run.py [spans] [capture] [audit] [proxy] [collector]

By default all run; `collector` only where `otelcol` is on PATH.
"""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
NEEDS = {
    "spans": ["openinference-instrumentation-openllmetry>=0.1.23", "opentelemetry-exporter-otlp-json-file"],
    "capture": [],  # the script lists its own
    "audit": ["duckdb"],
    "proxy": ["aiohttp", "brotli", "uvloop"],
    "collector": ["pyyaml", "pytest"],
}


def main(names):
    if unknown := set(names) - NEEDS.keys():
        sys.exit(f"No such benchmark: {', '.join(sorted(unknown))}\n\n{__doc__}")
    for name in names or [name for name in NEEDS if name != "collector" or shutil.which("otelcol")]:
        print(f"\n# {name}", flush=True)
        packages = [f"--with-editable={HERE.parent}", *(f"--with={package}" for package in NEEDS[name])]
        subprocess.run(["uv", "run", "-q", "--isolated", "--no-project", *packages, HERE / f"{name}.py"], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
