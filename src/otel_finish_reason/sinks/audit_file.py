"""Append whole lines to a file that threads, processes and log rotation all share."""

from __future__ import annotations

import os
import re
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..calls.call import Call
from ..contract.record import encode_lines
from ..runtime import forks
from ..runtime.faults import logger
from ..runtime.interrupts import pass_on_interrupt
from ..runtime.worker import Run

_DATE_FIELD = re.compile("%[YmdH]")
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_MOST_REWRITES = 3


class AuditFile:
    """Each batch is one `write` to a file opened for appending, so no lock is held between processes."""

    _fd = -1

    def __init__(self, path: str | os.PathLike[str], *, fsync: bool = False) -> None:
        self.pattern = os.path.abspath(os.path.expanduser(path))
        self._dated = _DATE_FIELD.search(self.pattern) is not None
        self._fsync = fsync
        self._lock = threading.RLock()  # a finalizer or a signal handler may end a span in mid-write
        self._lost = 0
        self._hour = -1
        self.path = self.pattern
        self._inode = self._device = self._end = 0
        self._regular = True
        try:
            self._size()
        except OSError as error:
            raise type(error)(error.errno, f"cannot open the audit file: {error.strerror}", self.path) from None
        forks.watched.add(self)

    def take(self, call: Call, _run: Run) -> None:
        """Write a call's record."""
        self.append(encode_lines((call.main.record(),)))

    def append(self, lines: bytes) -> bool:
        """Write complete lines. Return whether all of them are in the file; a fault is logged, never raised."""
        with self._lock:
            written = 0
            try:
                size = self._size()
                if size != self._end and self._is_torn(size):
                    lines = b"\n" + lines
                rewrites = 0
                while written < len(lines):
                    taken = os.write(self._fd, lines[written:] if written else lines)
                    if self._regular:
                        start, self._end = self._end, os.lseek(self._fd, 0, os.SEEK_CUR)
                        if self._end - taken != start and rewrites < _MOST_REWRITES:
                            lines, rewritten = self._mend(lines, written, taken)
                            rewrites += rewritten
                    written += taken
                if self._fsync and self._regular:
                    os.fsync(self._fd)
            except OSError as error:
                pass_on_interrupt(error)
                self._note_loss(error, lines[written:].lstrip(b"\n").count(b"\n"))
                return False
            if self._lost:
                self._report_loss("Writing has resumed")
            return True

    def close(self) -> None:
        """Let go of the file. A late record opens it again."""
        with self._lock:
            self._close()
            if self._lost:
                self._report_loss("The file was closed")

    def after_fork(self) -> None:
        self._lock, self._lost = threading.RLock(), 0
        self._close()  # the offset would be shared with the parent

    def __del__(self) -> None:
        self._close()

    def _size(self) -> int:
        """Make sure that the open file is the one at the path, which rotation changes, and return its size."""
        if self._dated and (hour := int(time.time() // 3600)) != self._hour:
            moment = time.gmtime(hour * 3600)
            self.path = _DATE_FIELD.sub(lambda field: time.strftime(field[0], moment), self.pattern)
            if _DATE_FIELD.search(os.path.dirname(self.pattern)):
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self._hour = hour
        try:
            status = os.stat(self.path)
            if status.st_ino == self._inode and status.st_dev == self._device and self._fd >= 0:
                return status.st_size
        except OSError as error:
            pass_on_interrupt(error)
        try:
            opened = os.open(self.path, _FLAGS, 0o600)
        except OSError as error:
            pass_on_interrupt(error)
            if self._fd >= 0 and (status := os.fstat(self._fd)).st_nlink:
                return status.st_size  # it was renamed and nothing can take its place: the old file keeps records
            raise
        self._close()
        status = os.fstat(opened)
        self._fd, self._inode, self._device, self._end = opened, status.st_ino, status.st_dev, 0
        self._regular = stat.S_ISREG(status.st_mode)
        return status.st_size

    def _is_torn(self, size: int) -> bool:
        """Tell whether the file ends inside a line that nobody is still writing."""
        while self._regular and not self._starts_line(size):
            # The size grows page by page during another process's write. Touching the file waits for that write.
            with _ignoring_os_errors():
                os.utime(self._fd if os.utime in os.supports_fd else self.path)
            size, before = os.fstat(self._fd).st_size, size
            if size == before:
                return True
        return False

    def _mend(self, lines: bytes, written: int, taken: int) -> tuple[bytes, bool]:
        """Another writer got in just before this write. If that spoiled our first line, queue it again."""
        continued = written > 0 and lines[written - 1] != 0x0A
        if not continued and (lines[written] == 0x0A or self._starts_line(self._end - taken)):
            return lines, False
        start, end = lines.rfind(b"\n", 0, written) + 1, lines.index(b"\n", written) + 1
        return lines + lines[start:end], True

    def _starts_line(self, offset: int) -> bool:
        if offset <= 0:
            return True
        os.lseek(self._fd, offset - 1, os.SEEK_SET)
        return os.read(self._fd, 1) in (b"\n", b"")

    def _note_loss(self, error: OSError, records: int) -> None:
        if not self._lost:
            message = "Cannot write to %s (%s). Records lost so far: %d. Each new record will try again."
            logger.error(message, self.path, error.strerror, records)
        self._lost += records
        self._end = -1

    def _report_loss(self, event: str) -> None:
        lost, self._lost = self._lost, 0
        logger.warning("%s: %s. Records lost in all: %d.", event, self.path, lost)

    def _close(self) -> None:
        descriptor, self._fd = self._fd, -1
        if descriptor >= 0:
            with _ignoring_os_errors():
                os.close(descriptor)


@contextmanager
def _ignoring_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        pass_on_interrupt(error)  # a time-out's handler raises TimeoutError, which is one
