"""Measure both error rates of the test for a looping reply.

usage: looping_errors.py GREEDY_REPLIES [FOLDER...]        (the first is a file from `greedy_replies.py`)

A model's reply is taken to be looping if the second half of its run added next to nothing: at most a tenth of its
runs of six words are new, numbers aside. That uses what the product cannot see, and shares no code with it.
Real text is the tables, lists and code that this Python has installed, and those in the folders. Each file is cut at
several seeded places.
"""

import json
import random
import re
import sys
import sysconfig
from pathlib import Path

from otel_finish_reason.contract.looping import TAIL_CHARACTERS, is_looping

KINDS = {
    "Code": ("*.py", "*.h", "*.js"),
    "Tables": ("*.csv", "*.tsv"),
    "JSON and YAML lists": ("*.json", "*.yaml"),
    "Markdown and other prose": ("*.md", "*.rst", "METADATA"),
}
FILES, CUTS = 1000, 10


def phrases(text: str) -> list[tuple[str, ...]]:
    words = re.findall(r"[^\W\d]+|[^\w\s]", text)
    return [tuple(words[start : start + 6]) for start in range(len(words) - 5)]


def added_nothing(reply: dict) -> bool:
    before, after = set(phrases(reply["cut"])), phrases(reply["longer"][len(reply["cut"]) :])
    return not reply["ended"] and sum(phrase not in before for phrase in after) <= len(after) / 10


def real_cuts(patterns: tuple[str, ...]) -> list[str]:
    chance = random.Random(0)
    roots = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")} | set(map(Path, sys.argv[2:]))
    paths = sorted({path for root in roots for pattern in patterns for path in root.rglob(pattern)})
    paths = [path for path in paths if path.is_file() and path.stat().st_size > 1000]
    texts = (path.read_text("utf-8", "replace") for path in chance.sample(paths, min(FILES, len(paths))))
    ends = ((text, chance.randrange(len(text)) + 1) for text in texts for _ in range(CUTS))
    return [text[max(0, end - TAIL_CHARACTERS) : end] for text, end in ends]


def main() -> None:
    replies = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    rows = {
        "Model's replies that were looping": [reply["cut"] for reply in replies if added_nothing(reply)],
        "Model's other cut replies": [reply["cut"] for reply in replies if not added_nothing(reply)],
        **{kind: real_cuts(patterns) for kind, patterns in KINDS.items()},
    }
    print("| Text | Cuts | Called looping |\n| --- | --- | --- |")
    for name, texts in rows.items():
        called = sum(is_looping(text[-TAIL_CHARACTERS:]) for text in texts)
        print(f"| {name} | {len(texts):,} | {called} ({called / max(1, len(texts)):.1%}) |")


if __name__ == "__main__":
    main()
