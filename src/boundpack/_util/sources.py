"""Byte ranges from memory, files and URLs."""

import io
import os
import stat
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import remote
from ..errors import CorruptStreamError, expect
from ..remote import is_url as is_url
from . import descriptors

Bytes = NDArray[np.uint8]
SourceLike = bytes | bytearray | memoryview | Bytes | str | os.PathLike[str] | BinaryIO

FIRST_READ = 512  # bytes; most headers fit, which saves remote sources a request
WORD = 4  # bytes

# Beyond so many requests at a time, a gap of up to so many bytes arrives sooner than another reply.
_FEW_REQUESTS, _NARROW_GAP, _MAX_GAP_BYTES = 10, 1 << 16, 1 << 25

_REPLACED = "the stream has been replaced or changed since the array was opened: open it again"


class Landmarks(NamedTuple):
    """A stream's size, and the words at some rising places in it. Pickles hold these fields."""

    size: int
    places: NDArray[np.int64]
    words: NDArray[np.uint32]

    def agree(self, ranges: Sequence[tuple[int, int]], data: Bytes) -> bool:
        if not ranges or not len(self.places) or ranges[0][0] > self.places[-1]:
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

    def spare_descriptor(self, find_landmarks: Callable[[], Landmarks]) -> None:
        """For one that stays open. If too many files do, it opens its own for each read instead."""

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
    def __init__(self, file: Any) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("the file must be opened in binary mode")
        try:
            file.seek(0, os.SEEK_END)
            super().__init__(file.tell())
        except OSError as error:
            raise ValueError("the file must be seekable; read it into bytes first") from error
        self._file, self._lock = file, threading.Lock()
        is_buffered = type(file) in (io.BufferedReader, io.BufferedRandom)
        self._is_plain = type(file.raw if is_buffered else file) is io.FileIO and hasattr(
            os, "preadv"
        )

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        return self._read_from(self._file, ranges)

    def _read_from(self, file: Any, ranges: Sequence[tuple[int, int]]) -> Bytes:
        data = np.empty(sum(stop - start for start, stop in ranges), np.uint8)
        filled = 0
        for start, stop in ranges:
            while start < stop:
                count = self._fill(file, data[filled : filled + min(stop - start, 1 << 22)], start)
                if not count:
                    return data[:filled]
                start, filled = start + count, filled + count
        return data

    def _has_changed(self) -> bool:
        # A device has no size there.
        return self._is_plain and os.fstat(self._file.fileno()).st_size not in (0, self.size)

    def _fill(self, file: Any, target: Bytes, start: int) -> int:
        if self._is_plain:  # forked processes share the file's position, so this uses none
            return os.preadv(file.fileno(), [target.data], start)
        with self._lock:
            file.seek(start)
            piece = file.read(len(target))
        target[: len(piece)] = np.frombuffer(piece, np.uint8)
        return len(piece)


class _Path(_File):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        file = open(path, "rb", buffering=0)  # noqa: SIM115
        # An unpickled array has nobody to close it.
        self._closers: list[Callable[[], object]] = [weakref.finalize(self, file.close)]
        self._path = os.fspath(path)
        self._version: tuple[int, ...] | None = None  # of the file, once it is not held
        try:
            super().__init__(file)
        except BaseException:
            self.close()
            raise

    def spare_descriptor(self, find_landmarks: Callable[[], Landmarks]) -> None:
        if ticket := descriptors.claim():
            self._closers.append(weakref.finalize(self, descriptors.release, ticket))
            return
        path, status = os.path.realpath(self._path), os.fstat(self._file.fileno())
        # A device, or a file that has no name, could not be found again.
        if stat.S_ISREG(status.st_mode) and status.st_nlink and os.path.exists(path):
            find_landmarks()
            self._path, self._version = path, _version_of(status)
            self._file.close()

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        if self._version is None:
            return super()._read(ranges)
        with self._reopened() as file:
            if (version := _version_of(status := os.fstat(file.fileno()))) != self._version:
                expect(status.st_size == self.size and self._has_landmarks(file), _REPLACED)
                self._version = version
            return self._read_from(file, ranges)

    def _reopened(self) -> io.FileIO:
        try:
            return io.FileIO(self._path)
        except FileNotFoundError as error:
            reason = "the file has been moved or removed since the array was opened"
            raise FileNotFoundError(error.errno, reason, self._path) from None

    def _has_landmarks(self, file: Any) -> bool:
        """As it still does if it was only touched, or replaced by a copy."""
        assert self.landmarks
        words = self._read_from(file, [(at, at + WORD) for at in self.landmarks.places.tolist()])
        return words.tobytes() == self.landmarks.words.tobytes()

    def _has_changed(self) -> bool:
        return self._version is None and super()._has_changed()

    def close(self) -> None:
        self._version = None
        for closer in self._closers:
            closer()


def _version_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Url(Source):
    """Every reply must be of the version that was there at first."""

    def __init__(self, url: str) -> None:
        self._url, self._version = url, remote.stat_file(url)
        super().__init__(self._version.size)

    def _has_changed(self) -> bool:
        entry = remote.stat(self._url)
        return not entry or (entry.size, entry.tag) != (self.size, self._version.tag)

    def _read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        runs = _in_runs(ranges)
        try:
            replies = remote.read_ranges(
                self._url, [(run[0][0], run[-1][1]) for run in runs], self._version
            )
        except remote.ReplacedError:
            raise CorruptStreamError(_REPLACED) from None
        data = b"".join(
            memoryview(reply)[start - run[0][0] : stop - run[0][0]]
            for run, reply in zip(runs, replies)
            for start, stop in run
        )
        self.bytes_read += sum(map(len, replies)) - len(data)
        return np.frombuffer(data, np.uint8)


def _in_runs(ranges: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Each to be fetched in one request, with its gaps. The narrowest are bridged first."""
    gaps = sorted((b[0] - a[1], place) for place, (a, b) in enumerate(pairwise(ranges), 1))
    bridged, spent = set(), 0
    for gap, place in gaps[: max(len(ranges) - _FEW_REQUESTS, 0)]:
        if 0 <= gap <= _NARROW_GAP and (spent := spent + gap) <= _MAX_GAP_BYTES:
            bridged.add(place)
    runs: list[list[tuple[int, int]]] = []
    for place, span in enumerate(ranges):
        runs[-1].append(span) if place in bridged else runs.append([span])
    return runs


def open_source(source: "SourceLike | Source") -> Source:
    if type(source) is bytes:  # first, since a batch may have many and a test for a path is slow
        return _Memory(memoryview(source))
    if isinstance(source, Source):
        return source
    if isinstance(source, str) and is_url(source):
        return Url(source)
    if isinstance(source, str | os.PathLike):
        return _Path(source)
    try:
        return _Memory(memoryview(source))  # type: ignore[arg-type]
    except TypeError:
        if hasattr(source, "read") and hasattr(source, "seek"):
            return _File(source)
    raise TypeError(f"expected bytes, a path, a URL or a binary file, not {type(source).__name__}")


def location_of(source: object) -> str | None:
    """Of a path or URL: what a process with another working directory can open."""
    if type(source) is bytes:
        return None
    if isinstance(source, str) and is_url(source):
        return source
    return os.path.abspath(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else None
