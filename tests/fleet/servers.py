"""The real Collector, Jaeger and Prometheus, each as a process on free loopback ports."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import yaml
from fleet.otlp import spans_in

PROJECT = Path(__file__).parents[2]
CONFIG = PROJECT / "collector-config"

_open = build_opener(ProxyHandler({})).open
_taken = set()


def free_port():
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _taken:
            _taken.add(port)
            return port


def clean_environment(**variables):
    """This process's environment without anything that would steer telemetry, plus `variables`."""
    steering = re.compile("OTEL_|FINISH_REASON_|.*_proxy$", re.IGNORECASE)
    return {k: v for k, v in os.environ.items() if not steering.match(k)} | {k: str(v) for k, v in variables.items()}


def eventually(read, holds=bool, seconds=60):
    """Return what `read` gives as soon as `holds` accepts it, or whatever it gives when the time is up."""
    deadline = time.monotonic() + seconds
    while not holds(value := read()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def fetch(url, **query):
    with _open(f"{url}?{urlencode(query)}", timeout=30) as reply:
        return reply.read().decode()


class Server:
    """Subclasses give `command`, `environment` and `ports`. It can be started again after it is stopped."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.log = folder / "log"
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=clean_environment(**self.environment), cwd=self.folder, stdout=log, stderr=log
            )
        eventually(lambda: self.process.poll() is not None or self.is_ready())
        if not self.is_ready():
            self.kill()
            raise RuntimeError(f"{self.command[0]} did not start:\n{self.log.read_text()}")
        return self

    def is_ready(self):
        try:
            for port in self.ports:
                socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            return False
        return True

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class Collector(Server):
    """Runs committed config files. A keyword `name` sets the variable FINISH_REASON_NAME."""

    def __init__(self, folder, *configs, **settings):
        super().__init__(folder)
        ports = {name: free_port() for name in ("grpc_port", "http_port", "metrics_port", "telemetry_port")}
        nobody = f"http://127.0.0.1:{free_port()}"
        settings = {"data_dir": folder, "backend_endpoint": nobody, "metrics_interval": "200ms", **ports, **settings}
        self.command = ["otelcol", *(f"--config={CONFIG / name}" for name in configs)]
        self.environment = {f"FINISH_REASON_{name.upper()}": value for name, value in settings.items()}
        self.ports = [ports["grpc_port"], ports["http_port"]]
        self.url = f"http://127.0.0.1:{ports['http_port']}"
        self.grpc_address = f"127.0.0.1:{ports['grpc_port']}"
        self.metrics_address = f"127.0.0.1:{ports['metrics_port']}"
        self.audit_folder = folder / "audit"

    def send(self, request, signal="traces"):
        """Post an export request, or its bytes. The audit has its spans when this returns."""
        body = request if isinstance(request, bytes) else request.SerializeToString()
        _open(Request(f"{self.url}/v1/{signal}", body, {"Content-Type": "application/x-protobuf"}), timeout=60).close()

    def audit(self):
        return spans_in(self.audit_folder)

    def metrics(self):
        return fetch(f"http://{self.metrics_address}/metrics")

    def count(self, metric, **labels):
        """Sum the series of `metric` that have these labels."""
        series = re.findall(rf"^{metric}{{(.*)}} (\S+)$", self.metrics(), re.MULTILINE)
        return sum(float(n) for have, n in series if all(f'{k}="{v}"' in have for k, v in labels.items()))

    def reaches(self, total, metric, **labels):
        """Tell whether that sum is exactly `total` once it has got that far."""
        return eventually(lambda: self.count(metric, **labels), lambda counted: counted >= total) == total


class Jaeger(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.ports = [free_port(), free_port(), free_port()]
        self.command = ["jaeger", f"--config={Path(__file__).with_name('jaeger.yaml')}"]
        self.environment = dict(zip(("OTLP_PORT", "QUERY_PORT", "QUERY_GRPC_PORT"), self.ports, strict=True))
        self.environment["OTEL_TRACES_SAMPLER"] = "always_off"  # Or it ships its own traces to port 4317.
        self.url = f"http://127.0.0.1:{self.ports[0]}"

    def search(self, service, tags=None):
        """Return the attributes, by span id, of every span in the traces that match."""
        url = f"http://127.0.0.1:{self.ports[1]}/api/traces"
        traces = json.loads(fetch(url, service=service, tags=json.dumps(tags or {}), limit=10000))["data"] or []
        spans = (span for trace in traces for span in trace["spans"])
        return {span["spanID"]: {tag["key"]: tag["value"] for tag in span["tags"]} for span in spans}


class Prometheus(Server):
    """Runs the committed config and rules, with a shorter interval and the test's Collector as its target."""

    def __init__(self, folder, collector):
        super().__init__(folder)
        config = yaml.safe_load((CONFIG / "prometheus/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(CONFIG / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [collector.metrics_address]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self.ports = [free_port()]
        self.address = f"127.0.0.1:{self.ports[0]}"
        self.environment = {}
        self.command = [
            "prometheus",
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def is_ready(self):
        try:
            return bool(fetch(f"http://{self.address}/-/ready"))
        except OSError:
            return False

    def query(self, expression):
        return json.loads(fetch(f"http://{self.address}/api/v1/query", query=expression))["data"]["result"]
