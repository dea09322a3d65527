"""Fuzz the stream parser with its adapters, the choice of requests, and the JSON-prefix test, with atheris.

    python tests/fuzz/fuzz_streams.py streams|requests|prefixes CORPUS_FOLDER -max_total_time=300

An empty folder is first filled with samples. An input that this finds belongs in `tests/capture/test_any_bytes.py`.
"""

import json
import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["otel_finish_reason"]):
    from support import properties
    from support.wire import REQUEST, STREAMS, events

TARGETS = {
    "streams": (
        properties.any_bytes_give_one_valid_record_however_chunked,
        [b"".join(events(api, scenario)[1]) for api in STREAMS for scenario in ("stop", "tool_cut")],
    ),
    "requests": (
        properties.any_request_is_nominated_or_not_without_a_fault,
        [f"{path} {json.dumps(REQUEST)}".encode() for path, _ in STREAMS.values()],
    ),
    "prefixes": (
        properties.whole_json_is_finished_and_its_prefixes_are_not,
        [rb'{"a": [1, -2.5e+3, true, false, null], "b\u00e9\ud83d\ude00\n": {}}'],
    ),
}


def main():
    holds, seeds = TARGETS[sys.argv.pop(1)]
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    if not any(corpus.iterdir()):
        for number, seed in enumerate(seeds):
            (corpus / f"seed{number}").write_bytes(seed)
    atheris.Setup(sys.argv, holds)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
