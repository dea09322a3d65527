"""Spans per second through a real Collector, with and without our transform.

Needs `otelcol` on PATH: PATH="$(.ci/fleet-tools):$PATH" python benchmarks/collector.py
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fleet.otlp import chat, request
from fleet.python_verdict import python_record
from fleet.servers import CONFIG, Collector, eventually

from support.corpus import cases

BATCH = 512  # The SDKs' default.
SENDERS = 4


class Backend(BaseHTTPRequestHandler):
    """Takes any batch, and counts it."""

    batches = 0
    lock = threading.Lock()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        with self.lock:
            Backend.batches += 1

    def log_message(self, *_: Any) -> None:
        """Stay quiet."""


def workloads() -> dict[str, list[bytes]]:
    captured = [span for case in cases() for span in case["spans"]]
    generations = [span for span in captured if python_record(span)]
    spans = {
        "captured traces": captured,
        "their generations": generations,
        "their other spans": [span for span in captured if not python_record(span)],
        "generations, no content": [chat() for _ in generations],
    }
    return {
        name: [request(some[end - BATCH : end]).SerializeToString() for end in range(BATCH, len(some) + 1, BATCH)]
        for name, some in spans.items()
    }


def configs() -> dict[str, dict[str, Any]]:
    """The committed config, and two that are cut down from it."""

    def only(*processors: str) -> dict[str, Any]:
        pipeline = {"receivers": ["otlp"], "processors": list(processors), "exporters": ["otlp_http/backend"]}
        return {**whole, "connectors": {}, "service": {**whole["service"], "pipelines": {"traces": pipeline}}}

    whole = yaml.safe_load((CONFIG / "collector.yaml").read_text())
    return {
        "no transform": only("memory_limiter"),
        "transform": only("memory_limiter", "transform/judge"),
        "+ audit, metrics": whole,
    }


def children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run(config: dict[str, Any], batches: list[bytes], spans: int, backend: str) -> tuple[float, float]:
    """Return seconds a span: from the first batch sent to the last at the back end, and of the Collector's CPU."""
    cpu = children_cpu()
    sent = [batches[number % len(batches)] for number in range(spans // BATCH)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.yaml")
        path.write_text(yaml.safe_dump(config))
        with Collector(Path(folder), path, backend_endpoint=backend, metrics_interval="15s") as collector:
            Backend.batches, start = 0, time.perf_counter()
            with ThreadPoolExecutor(SENDERS) as senders:
                list(senders.map(collector.send, sent))
            if not eventually(lambda: Backend.batches == len(sent)):
                sys.exit(f"only {Backend.batches} of {len(sent)} batches arrived")
            elapsed = time.perf_counter() - start
    return elapsed / len(sent) / BATCH, (children_cpu() - cpu) / len(sent) / BATCH


def fastest(runs: Iterable[tuple[float, float]]) -> str:
    elapsed, cpu = map(min, zip(*runs, strict=True))
    return f"{1 / elapsed:,.0f} ({cpu * 1e6:.0f} µs)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spans", type=int, default=100_000, help="in each run")
    parser.add_argument("--runs", type=int, default=5, help="the fastest is shown")
    options = parser.parse_args()
    if options.spans < BATCH or options.runs < 1:
        parser.error(f"it takes at least {BATCH} spans and one run")
    if shutil.which("otelcol") is None:
        parser.error("otelcol is not on PATH")

    compared = configs()
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        backend = f"http://127.0.0.1:{server.server_port}"
        print(f"{'spans a second (CPU a span)':28}{'bytes a span':>14}", *(f"{name:>18}" for name in compared))
        for name, batches in workloads().items():
            rounds = [
                [run(config, batches, options.spans, backend) for config in compared.values()]
                for _ in range(options.runs)
            ]
            size = sum(map(len, batches)) / len(batches) / BATCH
            rates = map(fastest, zip(*rounds, strict=True))
            print(f"{name:28}{size:14,.0f}", *(f"{rate:>18}" for rate in rates), flush=True)
        server.shutdown()


if __name__ == "__main__":
    main()
