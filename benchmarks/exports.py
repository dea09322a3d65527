"""Time `finish-reason check` on what back ends, logs and agents export.

    python benchmarks/exports.py [--rows 1000 1000000] [--only phoenix]

Each file is made of copies of one in tests/data/exports, with ids of their own, and a row is one of its lines or
items. The figures are as in audit.py. A million rows take up to 4 GB of disk.
"""

import argparse
import csv
import io
import json
import re
import tempfile
from pathlib import Path

from audit import OURS, row

EXPORTS = Path(__file__).parents[1] / "tests" / "data" / "exports"
# The start of an id: a trace's in hex or base64, a UUID, or a reply's.
ID = re.compile(
    r"\b[0-9a-f]{8}(?=[0-9a-f]{24}\b|-[0-9a-f]{4}-)|(?<=\")[\w+/]{8}(?=[\w+/]{14}==)"
    r"|(?:(?<=chatcmpl-)|(?<=msg_)|(?<=resp_)|(?<=gemini-))\w{8}"
)


def template(sample):
    """Return a sample's header, its rows as text, and how many they are. An API's page becomes lines."""
    text = sample.read_text(encoding="utf-8")
    if sample.suffix == ".csv":
        header, _, body = text.partition("\n")
        return header + "\n", body, len(list(csv.reader(io.StringIO(body))))
    if text.startswith('{"data"'):
        text = "".join(json.dumps(item) + "\n" for item in json.loads(text)["data"])
    return "", text, len(re.findall(r"^\{", text, re.MULTILINE))


def write_copies(sample, count, path):
    header, body, rows = template(sample)
    pieces = ID.split(body)
    with open(path, "w", encoding="utf-8") as file:
        file.write(header)
        for copy in range(-(-count // rows)):
            file.write(f"{copy:08x}".join(pieces))
    return path


def main(counts=(1000, 1_000_000), only=""):
    samples = [path for path in sorted(EXPORTS.glob(f"*{only}*")) if path.suffix != ".gz"]
    with tempfile.TemporaryDirectory() as folder:
        for count in counts:
            print(f"{count} rows")
            for sample in samples:
                path = write_copies(sample, count, Path(folder) / "export")
                name = f"{sample.name.partition('.')[0]}{sample.suffix}, {path.stat().st_size / 1e6:.0f} MB"
                row(name, [*OURS, "check", path], rounds=3 if count < 100_000 else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--only", default="", help="a part of the names of the files to time")
    options = parser.parse_args()
    main(options.rows, options.only)
