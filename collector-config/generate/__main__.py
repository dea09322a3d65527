"""Write the generated end of collector.yaml from the package's reason table and record."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import arguments
import detect
import dialects
import reasons
import repairs
import replies
import strip
import verdict
from ottl import processor

MARKER = "  # Everything below this line is written by `python collector-config/generate`.\n"


def generated() -> str:
    stages = (detect, dialects, replies, repairs, reasons, arguments, verdict)
    judge = processor("transform/judge", [group for stage in stages for group in stage.groups()])
    return f"{judge}\n{processor('transform/strip', strip.groups())}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python collector-config/generate", description=__doc__)
    parser.add_argument("config", nargs="?", type=Path, default=Path(__file__).parents[1] / "collector.yaml")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the file is stale")
    options = parser.parse_args()
    old = options.config.read_text(encoding="utf-8")
    new = old[: old.index(MARKER)] + MARKER + generated()
    if not options.check:
        options.config.write_text(new, encoding="utf-8", newline="\n")
    elif new != old:
        sys.exit(f"{options.config} is stale: run `{parser.prog}`")


main()
