"""Count the cut calls that are found under one library, from spans alone and then with `instrument()`.

python tools/library_worker.py MOCK_URL [MODULE:INSTRUMENTOR | openlit]...
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import support.guard  # noqa: F401, I001 - before any library that might call home

import contextvars
import json
import pkgutil
import tempfile
from collections import Counter, defaultdict

from opentelemetry import trace

from otel_finish_reason import instrument
from support import calls
from support.rig import Rig


def switch_on(target, folder):
    if target == "openlit":
        import openlit

        (pricing := Path(folder, "pricing.json")).write_text("{}")  # or it would download one
        openlit.init(pricing_json=str(pricing), disable_metrics=True)
    else:
        pkgutil.resolve_name(target)().instrument()


def cut_is_found(rig, call, scenario, stream):
    before = len(rig.records)
    with rig.current():
        calls.make(call, scenario, stream)
    return any(record["truncated"] for record in rig.records[before:])


def main(url, *targets):
    found = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder, "audit.jsonl"))
        trace.set_tracer_provider(rig.provider)
        for target in targets:
            switch_on(target, folder)
        for mode in ("spans", "replies"):
            for api, (_, wire) in calls.APIS.items():
                call = getattr(calls, api)(url)
                for scenario, stream, truth in calls.cases(api):
                    if truth.get("truncated"):
                        found[wire]["cut"] += mode == "spans"
                        found[wire][mode] += contextvars.Context().run(cut_is_found, rig, call, scenario, stream)
            instrument()
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
