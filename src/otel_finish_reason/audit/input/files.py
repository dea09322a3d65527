"""From the paths that a user gives to the files to read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from .errors import describe
from .framing import HEAD
from .parts import STDIN, Part

Paths = Iterable[Any] | str | os.PathLike[str]
"""One path or several; or else rows, as dicts or as a client's models, or a dataframe."""

# Also where rotation, or Bedrock's `.out`, has put something after the ending.
_TRACE_FILE = re.compile(r"\.(jsonl|ndjson|json|otlp|pb|binpb|proto|gz|zst)($|[.-])", re.IGNORECASE)


class Found:
    """The files to read, each once. A folder gives its trace files, at any depth and in order of name."""

    def __init__(self, paths: Paths) -> None:
        self.files: list[Part] = []
        self.unreadable: list[tuple[str, str]] = []
        """Each path's name, and why."""
        self.passed_over: list[str] = []
        self._seen: set[object] = set()
        given = iter(_each_of(paths))
        head = list(islice(given, 1))
        if head and not isinstance(head[0], (str, os.PathLike)):
            self.files.append(Part("<rows>", "", None, rows=chain(head, given)))
            return
        for path in dict.fromkeys(map(os.fspath, chain(head, given))):
            if path == STDIN:
                self.files.append(Part("<stdin>", STDIN, None))
            elif os.path.isdir(path):
                self._add_folder(path)
            else:
                self._add_file(path, named=True)

    def _add_folder(self, top: str) -> None:
        for folder, folders, names in os.walk(top, onerror=self._fail, followlinks=True):
            if self._status_if_new(folder) is None:  # A link has led back to it.
                folders.clear()
                continue
            self.passed_over += [os.path.join(folder, name) for name in sorted(folders) if name.startswith(".")]
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                path = os.path.join(folder, name)
                if not name.startswith(".") and (_TRACE_FILE.search(name) or _is_exported_table(path)):
                    self._add_file(path, named=False)
                else:
                    self.passed_over.append(path)

    def _add_file(self, name: str, *, named: bool) -> None:
        if (status := self._status_if_new(name)) is None:
            return
        if stat.S_ISREG(status.st_mode):
            self.files.append(Part(name, os.path.realpath(name), status.st_size, named))
        elif named:
            self.files.append(Part(name, name, None))
        else:
            self.passed_over.append(name)  # Opening a pipe that nobody writes to would wait for ever.

    def _status_if_new(self, name: str) -> os.stat_result | None:
        try:
            status = os.stat(name)
        except OSError as error:
            self._fail(error)
            return None
        identity = (status.st_dev, status.st_ino or os.path.realpath(name))
        if identity in self._seen:
            return None
        self._seen.add(identity)
        return status

    def _fail(self, error: OSError) -> None:
        self.unreadable.append((str(error.filename), describe(error)))


def _each_of(paths: Paths) -> Iterable[Any]:
    if hasattr(paths, "columns"):
        from .tables import frame_rows

        return frame_rows(paths)
    # A page of an API, as a dict or as a model, would iterate over its fields.
    is_one = isinstance(paths, (str, os.PathLike, Mapping)) or hasattr(paths, "model_dump") or hasattr(paths, "dict")
    return [paths] if is_one or not isinstance(paths, Iterable) else paths


def _is_exported_table(path: str) -> bool:
    """Most CSV files that lie beside traces are something else."""
    if not path.lower().endswith((".csv", ".tsv")) or not os.path.isfile(path):
        return False
    from .tables import header_in

    try:
        with open(path, "rb") as file:
            return header_in(file.read(HEAD)) is not None
    except OSError:
        return True  # Reading it meets the same fault, and reports it.
