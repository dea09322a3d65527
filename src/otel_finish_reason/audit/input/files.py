"""From the paths that a user gives to the files to read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable

from .errors import describe
from .parts import STDIN, Part

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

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
        given = [paths] if isinstance(paths, (str, os.PathLike)) else paths
        for path in dict.fromkeys(os.fspath(path) for path in given):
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
                if _TRACE_FILE.search(name) and not name.startswith("."):
                    self._add_file(os.path.join(folder, name), named=False)
                else:
                    self.passed_over.append(os.path.join(folder, name))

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
