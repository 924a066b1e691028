"""Byte ranges from memory, files and URLs."""

import io
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import remote
from ..errors import CorruptStreamError, expect
from ..remote import is_url as is_url

Bytes = NDArray[np.uint8]
SourceLike = bytes | bytearray | memoryview | Bytes | str | os.PathLike[str] | BinaryIO

FIRST_READ = 512  # bytes; most headers fit, which saves remote sources a request
WORD = 4  # bytes

_REPLACED = "the stream has been replaced or changed since the array was opened: open it again"


class Landmarks(NamedTuple):
    """A stream's size, and the words at some rising places in it. Pickles hold these fields."""

    size: int
    places: NDArray[np.int64]
    words: NDArray[np.uint32]

    def agree(self, ranges: Sequence[tuple[int, int]], data: Bytes) -> bool:
        if not ranges:
            return True
        starts, stops = np.array(ranges, np.int64).T
        firsts, lasts = self.places.searchsorted(starts), self.places.searchsorted(stops - WORD + 1)
        shifts = (stops - starts).cumsum() - stops
        for number in np.flatnonzero(firsts < lasts):
            inside = slice(firsts[number], lasts[number])
            found = data[self.places[inside, np.newaxis] + shifts[number] + np.arange(WORD)]
            if (found.view("<u4")[:, 0] != self.words[inside]).any():
                return False
        return True


class Source:
    """Counts what it reads. Reading past the end means that the stream is cut short.

    Threads may share it, and so may forked processes, unless it is a file with no descriptor.
    """

    in_memory = False
    landmarks: Landmarks | None = None  # that every read must agree with
    _first: bytes | None = None  # what the first read gave, if that was of the header

    def __init__(self, size: int) -> None:
        self.size = size
        self.bytes_read = 0

    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        """The rising (start, stop) ranges, joined."""
        size = 0
        for start, stop in ranges:
            expect(stop <= self.size, "the stream is cut short")
            size += stop - start
        data = self._read(ranges)
        if not self.bytes_read and len(ranges) == 1 and ranges[0][0] == 0 and size <= FIRST_READ:
            self._first = data.tobytes()
        self.bytes_read += size
        expect(len(data) == size, "the stream is cut short")
        expect(not self.landmarks or self.landmarks.agree(ranges, data), _REPLACED)
        return data

    def lend(self) -> Bytes | None:
        """All of it, uncounted, if it is in memory."""
        return None

    def hold_to(self, landmarks: Landmarks) -> None:
        """From now on, it refuses to read any other stream than theirs."""
        expect(landmarks.size == self.size, _REPLACED)
        self.landmarks = landmarks

    def require_unchanged(self, reread: bool = False) -> None:
        """As far as its size, a server's tag and, with `reread`, its first bytes can tell."""
        expect(not self._has_changed(), _REPLACED)
        if reread and self._first:
            expect(self.read([(0, len(self._first))]).tobytes() == self._first, _REPLACED)

    def _has_changed(self) -> bool:
        return False

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        raise NotImplementedError

    def close(self) -> None:
        """Releases what this object itself opened."""


class _Memory(Source):
    in_memory = True

    def __init__(self, buffer: memoryview) -> None:
        super().__init__(buffer.nbytes)
        self._data: Bytes | None = np.frombuffer(
            buffer if buffer.c_contiguous else buffer.tobytes(), np.uint8
        )

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        if (data := self._data) is None:
            raise ValueError("the array is closed")
        pieces = [data[start:stop] for start, stop in ranges]
        return pieces[0] if len(pieces) == 1 else np.concatenate([data[:0], *pieces])

    def lend(self) -> Bytes | None:
        return self._data

    def close(self) -> None:
        self._data = None


class _File(Source):
    def __init__(self, file: Any, owned: bool) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("the file must be opened in binary mode")
        try:
            file.seek(0, os.SEEK_END)
            super().__init__(file.tell())
        except OSError as error:
            if owned:
                file.close()
            raise ValueError("the file must be seekable; read it into bytes first") from error
        self._file, self._lock = file, threading.Lock()
        is_buffered = type(file) in (io.BufferedReader, io.BufferedRandom)
        self._is_plain = type(file.raw if is_buffered else file) is io.FileIO and hasattr(
            os, "preadv"
        )
        # An unpickled array has nobody to close it.
        self._close = weakref.finalize(self, file.close) if owned else None

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        data = np.empty(sum(stop - start for start, stop in ranges), np.uint8)
        filled = 0
        for start, stop in ranges:
            while start < stop:
                count = self._fill(data[filled : filled + min(stop - start, 1 << 22)], start)
                if not count:
                    return data[:filled]
                start, filled = start + count, filled + count
        return data

    def _has_changed(self) -> bool:
        # A device has no size there.
        return self._is_plain and os.fstat(self._file.fileno()).st_size not in (0, self.size)

    def _fill(self, target: Bytes, start: int) -> int:
        if self._is_plain:  # forked processes share the file's position, so this uses none
            return os.preadv(self._file.fileno(), [target.data], start)
        with self._lock:
            self._file.seek(start)
            piece = self._file.read(len(target))
        target[: len(piece)] = np.frombuffer(piece, np.uint8)
        return len(piece)

    def close(self) -> None:
        if self._close:
            self._close()


class Url(Source):
    """Every reply must be of the version that was there at first."""

    def __init__(self, url: str) -> None:
        self._url, self._version = url, remote.stat_file(url)
        super().__init__(self._version.size)

    def _has_changed(self) -> bool:
        entry = remote.stat(self._url)
        return not entry or (entry.size, entry.tag) != (self.size, self._version.tag)

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        try:
            pieces = remote.read_ranges(self._url, ranges, self._version)
        except remote.ReplacedError:
            raise CorruptStreamError(_REPLACED) from None
        return np.frombuffer(b"".join(pieces), np.uint8)


def open_source(source: "SourceLike | Source") -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str) and is_url(source):
        return Url(source)
    if isinstance(source, str | os.PathLike):
        return _File(open(source, "rb", buffering=0), owned=True)
    try:
        return _Memory(memoryview(source))  # type: ignore[arg-type]
    except TypeError:
        if hasattr(source, "read") and hasattr(source, "seek"):
            return _File(source, owned=False)
    raise TypeError(f"expected bytes, a path, a URL or a binary file, not {type(source).__name__}")


def location_of(source: object) -> str | None:
    """Of a path or URL: what a process with another working directory can open."""
    if isinstance(source, str) and is_url(source):
        return source
    return os.path.abspath(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else None
