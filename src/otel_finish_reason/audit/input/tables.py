"""An export as CSV, or as rows in memory. Each row becomes a line of JSON, and is read as any other."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import msgspec

from ...contract.file_rules import REQUIRED
from .errors import LIMIT, Refused, too_large
from .exports import is_header

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_NO_VALUE = frozenset({"", r"\N", "NULL", "null", "NaN", "NaT"})
_COUNT_COLUMN = re.compile(
    r"token_count\.(prompt|completion|total)$|^(prompt|completion|input|output)_?([tT]okens|Usage)$|^Duration$"
)
_COUNT = re.compile(r"\d+(\.0{1,2})?", re.ASCII)


def header_in(head: bytes) -> tuple[int, str] | None:
    """Return how many lines come before an export's header, and its delimiter."""
    for number, line in enumerate(head.splitlines()[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if is_header([name.strip('" ') for name in line.decode("utf-8-sig", "replace").split(delimiter)]):
                return number, delimiter
    return None


def csv_as_json(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each row on the line where it starts in the file, with an empty cell as no value."""
    lines = (line for each in lines for line in each.splitlines(keepends=True))
    head = list(islice(lines, _TITLE_LINES))
    skipped, delimiter = header_in(b"".join(head)) or (0, ",")
    texts = (line.decode("utf-8-sig") for line in chain(head, lines))
    csv.field_size_limit(max(csv.field_size_limit(), LIMIT))
    # Not strict, since Langfuse leaves the quotes inside some cells as JSON has them.
    reader = csv.reader(islice(texts, skipped, None), delimiter=delimiter, skipinitialspace=True)
    try:
        columns = list(map(str.strip, header := next(reader)))
        counts = list(filter(_COUNT_COLUMN.search, columns))
        yield b"\n" * (skipped + (done := reader.line_num))
        for cells in reader:
            # Where files were run together, each has its header.
            pairs = () if cells[1:] == header[1:] else zip(columns, map(str.strip, cells), strict=False)
            row = {name: cell for name, cell in pairs if cell not in _NO_VALUE}
            if row and (len(cells) < len(columns) or any(cells[len(columns) :])):
                raise Refused(f"a row has {len(cells)} cells, and the header {len(columns)}; is the file cut short?")
            for name in counts:
                if not _COUNT.fullmatch(row.get(name, "0")):
                    raise Refused(f"{name} is {row[name][:40]!r}; save counts as plain whole numbers")
            yield (_encode(row) if row else b"") + b"\n" * (reader.line_num - done)
            done = reader.line_num
    except UnicodeDecodeError:
        raise Refused("the file is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error:
        raise too_large("a cell") from None


def rows_as_json(rows: Iterable[Any]) -> Iterator[bytes]:
    return (_encode(row) + b"\n" for row in rows)


def frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows of a table of pandas, Polars or Arrow. A column with gaps holds its counts as floats."""
    method = getattr(frame, "to_dicts", None) or getattr(frame, "to_pylist", None)
    for row in method() if method else frame.to_dict("records"):
        cells = json.loads(_encode(row))  # NaN is now null.
        yield {
            key: int(value) if type(value) is float and value.is_integer() else value
            for key, value in cells.items()
            if value is not None or key in REQUIRED
        }


def _encode(row: Any) -> bytes:
    try:
        return msgspec.json.encode(row, enc_hook=_plain)
    except (UnicodeEncodeError, TypeError):  # half an emoji, as at the end of a cut reply, or an odd key
        return json.dumps(row, default=_plain, skipkeys=True).encode()


def _plain(value: Any) -> Any:
    """Return a client's model, or a value of NumPy or pandas, as something that JSON has."""
    for name in ("model_dump", "to_dict", "dict", "tolist", "isoformat"):
        if callable(method := getattr(value, name, None)):
            return None if (plain := method()) == "NaT" else plain
    return dict(value) if isinstance(value, Mapping) else None if str(value) == "<NA>" else str(value)
