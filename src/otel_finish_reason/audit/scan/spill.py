"""Items that wait on disk, so that memory does not grow with them. Only this program's own files are read back."""

from __future__ import annotations

import os
import pickle
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice
from typing import Any, TypeVar
from zlib import crc32

import msgspec

_Item = TypeVar("_Item")

MOST_MARKS = 10_000
_BUCKETS = 1024
_BYTES_HELD = 8 << 20
_ITEMS_A_FRAME = 32
_encode = msgspec.msgpack.Encoder().encode


def bucket_of(key: bytes) -> int:
    return crc32(key) % _BUCKETS


class Spill:
    """Items in buckets, by key. With no folder they stay in memory."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self.clear()

    def clear(self) -> None:
        self.marks: set[Any] = set()
        """The few kinds of item that there are, for whoever plans the work on them."""
        self._held: defaultdict[int, list[bytes]] = defaultdict(list)
        self._held_bytes = 0
        self._files: list[_File] = []
        self._written: Counter[int] = Counter()

    def __getstate__(self) -> dict[str, object]:
        if self._held_bytes >= _BYTES_HELD // 4:  # A file is quicker than the pipe to another process.
            self._write()
        return vars(self)

    def add(self, key: bytes, item: tuple[Any, ...] | msgspec.Struct) -> None:
        try:
            packed = _encode(item)
        except (OverflowError, UnicodeError):  # MessagePack has no integer past 64 bits, and no lone surrogate.
            packed = _encode(pickle.dumps(item))
        self._held[bucket_of(key)].append(packed)
        self._held_bytes += len(packed)
        if self._held_bytes >= _BYTES_HELD:
            self._write()

    def merge(self, other: Spill) -> None:
        if len(self.marks) <= MOST_MARKS:
            self.marks |= other.marks
        self._files += other._files
        self._written.update(other._written)
        for bucket, packed in other._held.items():
            self._held[bucket] += packed
        self._held_bytes += other._held_bytes
        if self._held_bytes >= _BYTES_HELD:
            self._write()

    def size(self, buckets: range = range(_BUCKETS)) -> int:
        return sum(self._written[bucket] + len(self._held.get(bucket, ())) for bucket in buckets)

    def ranges(self, most: int) -> list[range]:
        """Divide the buckets into ranges of at most this many items. A larger bucket is a range by itself."""
        ranges, start, size = [], 0, 0
        for bucket in sorted({*self._written, *self._held}):
            more = self.size(range(bucket, bucket + 1))
            if size and size + more > most:
                ranges.append(range(start, bucket))
                start, size = bucket, 0
            size += more
        return [*ranges, range(start, _BUCKETS)] if size else ranges

    def pieces(self, buckets: range) -> Iterator[bytes]:
        """Yield the items of some buckets, a few megabytes at most at a time, each as an array of the buckets."""
        for file in self._files:
            yield _array(len(buckets), [file.read(buckets)])
        yield _array(len(buckets), map(self._packed, buckets))

    def _packed(self, bucket: int) -> bytes:
        return _array(len(held := self._held.get(bucket, ())), held)

    def _write(self) -> None:
        if self._folder is not None:
            self._files.append(_File(self._folder, map(self._packed, range(_BUCKETS))))
            self._written.update({bucket: len(held) for bucket, held in self._held.items()})
            self._held.clear()
        self._held_bytes = 0


def unpacked(pieces: Iterable[bytes], item_type: Any = tuple) -> list[Any]:
    """Return the items of what `Spill.pieces` gave."""
    buckets = chain.from_iterable(map(msgspec.msgpack.Decoder(list[list[item_type | bytes]]).decode, pieces))
    return [pickle.loads(item) if type(item) is bytes else item for bucket in buckets for item in bucket]


def _array(count: int, packed: Iterable[bytes]) -> bytes:
    """Return a MessagePack array of items that are MessagePack already."""
    return b"".join([b"\xdd", count.to_bytes(4, "big"), *packed])


class _File:
    """Numbered strings of bytes. It is opened for each read, since there may be more files than a process may open."""

    def __init__(self, folder: str, contents: Iterable[bytes]) -> None:
        self._path = os.path.join(folder, os.urandom(12).hex())
        with open(self._path, "xb") as file:
            self._offsets = array("q", accumulate(map(file.write, contents), initial=0))

    def read(self, numbers: range) -> bytes:
        with open(self._path, "rb", buffering=0) as file:
            start = file.seek(self._offsets[numbers.start])
            return file.read(self._offsets[numbers.stop] - start)


def slices(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Yield the items in lists of this size, of which the last may be shorter."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def framed(items: Iterable[Any]) -> list[bytes]:
    """Pack a sorted run in small frames, so that many runs can be merged with little of each in memory."""
    return [pickle.dumps(some, pickle.HIGHEST_PROTOCOL) for some in slices(items, _ITEMS_A_FRAME)]


def put_aside(frames: list[bytes], folder: str | None) -> Iterator[Any]:
    """Store what `framed` gave, and return an iterator that reads its items back."""
    if folder is None or not frames:
        return chain.from_iterable(map(pickle.loads, frames))
    file = _File(folder, frames)
    return (item for number in range(len(frames)) for item in pickle.loads(file.read(range(number, number + 1))))
