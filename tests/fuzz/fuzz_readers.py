"""Fuzz the file readers, and every command behind them, with atheris.

    python tests/fuzz/fuzz_readers.py CORPUS_FOLDER -max_total_time=300

An empty folder is first filled with a sample of each format. An input that this finds belongs in
`tests/audit/test_any_input.py`, which holds the property.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["otel_finish_reason"]):
    from audit.any_input import read_every_way, seeds


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    if not any(corpus.iterdir()):
        for number, seed in enumerate(seeds()):
            (corpus / f"seed{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda content: read_every_way(Path(folder), content))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
