"""Items that wait on disk, so that memory does not grow with them. Only this program's own files are read back."""

from __future__ import annotations

import os
import pickle
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from heapq import merge
from itertools import accumulate, islice
from typing import Any, TypeVar

import msgspec

_Item = TypeVar("_Item")

BUCKETS = 1024
_ITEMS_HELD = 32_000
_BYTES_HELD = 8 << 20
_ITEMS_A_FRAME = 32
_MOST_MARKS = 10_000
_MESSAGEPACK_ARRAY = b"\xdd"  # and then the count in four bytes
_encode = msgspec.msgpack.Encoder().encode


def _frame(kind: bytes, content: bytes) -> bytes:
    return (len(content) + 1).to_bytes(4, "big") + kind + content


def _pickled(items: list[Any]) -> bytes:
    return _frame(b"p", pickle.dumps(items, pickle.HIGHEST_PROTOCOL))


def _array_of(encoded: list[bytes]) -> bytes:
    """Return a frame of items that are MessagePack already."""
    return _frame(b"m", b"".join([_MESSAGEPACK_ARRAY, len(encoded).to_bytes(4, "big"), *encoded]))


def unpacked(frames: bytes, item_type: Any = Any) -> list[Any]:
    """Return the items of frames that have been run together."""
    decode = _decoder(item_type)
    items: list[Any] = []
    start, view = 0, memoryview(frames)
    while start < len(frames):
        stop = start + 4 + int.from_bytes(frames[start : start + 4], "big")
        content = view[start + 5 : stop]
        items += decode(content) if frames.startswith(b"m", start + 4) else _convert(pickle.loads(content), item_type)
        start = stop
    return items


@cache
def _decoder(item_type: Any) -> Callable[[memoryview], list[Any]]:
    return msgspec.msgpack.Decoder(list[item_type]).decode


def _convert(items: list[Any], item_type: Any) -> list[Any]:
    """Give pickled items the type that they would have been decoded as."""
    if item_type is Any:
        return items
    return msgspec.convert(msgspec.to_builtins(items, builtin_types=(bytes, datetime)), list[item_type])


def _write(folder: str, pieces: Iterable[bytes]) -> str:
    path = os.path.join(folder, os.urandom(12).hex())
    with open(path, "xb") as file:
        file.writelines(pieces)
    return path


def _read(path: str, start: int, stop: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        return file.read(stop - start)


class Spill:
    """Plain values in numbered buckets. Tuples come back as lists. With no folder they stay in memory."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self.clear()

    def clear(self) -> None:
        self.marks: set[Any] = set()
        """The few kinds of item that there are, for whoever plans the work on them."""
        self.sizes: defaultdict[int, int] = defaultdict(int)
        """How many items each bucket has been given, as of the last `pack`."""
        self._fresh: defaultdict[int, list[bytes]] = defaultdict(list)
        self._fresh_count = 0
        self._packed: defaultdict[int, list[bytes]] = defaultdict(list)
        self._packed_bytes = 0
        self._files: list[tuple[str, array[int]]] = []
        """Each file, and the offset in it of each bucket and of the end."""

    def __getstate__(self) -> dict[str, object]:
        self.pack()
        return vars(self)

    @property
    def is_empty(self) -> bool:
        return not self._fresh and not self.sizes

    @property
    def has_too_many_marks(self) -> bool:
        return len(self.marks) > _MOST_MARKS

    def mark(self, marks: Iterable[Any]) -> None:
        if not self.has_too_many_marks:
            self.marks.update(marks)

    def add(self, bucket: int, item: object) -> None:
        try:
            self._fresh[bucket].append(_encode(item))
        except (OverflowError, UnicodeError):  # MessagePack has no integer past 64 bits, and no lone surrogate.
            self._keep(bucket, _pickled([item]), 1)
        self._fresh_count += 1
        if self._fresh_count >= _ITEMS_HELD:
            self.pack()

    def pack(self) -> None:
        for bucket, encoded in self._fresh.items():
            self._keep(bucket, _array_of(encoded), len(encoded))
        self._fresh.clear()
        self._fresh_count = 0
        self._write_if_large()

    def _keep(self, bucket: int, frame: bytes, count: int) -> None:
        self._packed[bucket].append(frame)
        self._packed_bytes += len(frame)
        self.sizes[bucket] += count

    def merge(self, other: Spill) -> None:
        other.pack()
        self.mark(other.marks)
        for bucket, size in other.sizes.items():
            self.sizes[bucket] += size
        for bucket, frames in other._packed.items():
            self._packed[bucket] += frames
        self._packed_bytes += other._packed_bytes
        self._files += other._files
        self._write_if_large()

    def ranges(self, most: int) -> list[range]:
        """Divide the buckets into ranges of at most this many items. A larger bucket is a range by itself."""
        self.pack()
        ranges, start, size = [], 0, 0
        for bucket in range(BUCKETS):
            more = self.sizes.get(bucket, 0)
            if size and size + more > most:
                ranges.append(range(start, bucket))
                start, size = bucket, 0
            size += more
        return [*ranges, range(start, BUCKETS)] if size else ranges

    def size(self, buckets: range) -> int:
        return sum(self.sizes.get(bucket, 0) for bucket in buckets)

    def pieces(self, buckets: range) -> Iterator[bytes]:
        """Yield the items of some buckets, packed, a few megabytes at most at a time."""
        for path, offsets in self._files:
            yield _read(path, offsets[buckets.start], offsets[buckets.stop])
        yield b"".join([frame for bucket in buckets for frame in self._packed.get(bucket, ())])

    def _write_if_large(self) -> None:
        if self._folder is not None and self._packed_bytes >= _BYTES_HELD:
            contents = [b"".join(self._packed.pop(bucket, ())) for bucket in range(BUCKETS)]
            self._files.append((_write(self._folder, contents), array("q", accumulate(map(len, contents), initial=0))))
            self._packed_bytes = 0


def slices(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Yield the items in lists of this size, of which the last may be shorter."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def framed(items: Iterable[Any]) -> list[bytes]:
    """Pack a sorted run in small frames, so that many runs can be merged with little of each in memory."""
    return [_pickled(some) for some in slices(items, _ITEMS_A_FRAME)]


class SortedRuns:
    """An external merge sort of tuples, by their first value."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._runs: list[Iterator[Any]] = []

    def add(self, frames: list[bytes]) -> None:
        """Take a sorted run, as `framed` gives it."""
        if frames and self._folder is not None:
            offsets = array("q", accumulate(map(len, frames), initial=0))
            self._runs.append(_items_on_disk(_write(self._folder, frames), offsets))
        elif frames:
            self._runs.append(item for frame in frames for item in unpacked(frame))

    def merged(self) -> Iterator[Any]:
        return merge(*self._runs, key=lambda item: item[0])


def _items_on_disk(path: str, offsets: array[int]) -> Iterator[Any]:
    """The file is opened for each frame, since there may be more runs than a process may have files open."""
    for index in range(len(offsets) - 1):
        yield from unpacked(_read(path, offsets[index], offsets[index + 1]))
