"""The file that HDF5 writes to. It does not survive a write that fails, as on a full disk."""

from typing import Any

from .hdf5_seal import NO_VERSION, VERSION_AT


class GuardedFile:
    """Keeps its first error for later, and from then on keeps writes in memory."""

    def __init__(self, file: Any) -> None:
        self._file, self._unwritten = file, list[tuple[int, bytes]]()
        self._error: OSError | None = None
        self.seek, self.tell, self.flush = file.seek, file.tell, file.flush

    def check(self) -> None:
        if self._error:
            raise self._error

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self._error:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._error = error
        if self._error:
            self._unwritten.append((start, bytes(data)))
            self.seek(start + size)
        return size

    def read(self, size: int) -> bytes:
        self.readinto(data := bytearray(size))
        return bytes(data)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = self._file.readinto(view)
        view[count:] = bytes(len(view) - count)
        for place, data in self._unwritten:
            first, last = max(place, start), min(place + len(data), start + len(view))
            if first < last:
                view[first - start : last - start] = data[first - place : last - place]
        return len(view)

    def truncate(self, size: int) -> None:
        try:
            self._file.truncate(size)
        except OSError as error:
            self._error = self._error or error


class Draft(GuardedFile):
    """On the disk, its superblock has no version until it is finished."""

    def __init__(self, file: Any, base: int) -> None:
        super().__init__(file)
        self._version_at = file.seek(base + VERSION_AT)
        self._version = file.read(1)
        if self._version:
            self.seek(self._version_at)
            self.write(self._version)
        self.seek(0)

    def write(self, data: Any) -> int:
        if 0 <= (at := self._version_at - self.tell()) < memoryview(data).nbytes:
            data = bytearray(data)
            self._version, data[at] = bytes(data[at : at + 1]), NO_VERSION
        return super().write(data)

    def readinto(self, buffer: Any) -> int:
        at, view = self._version_at - self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view)
        if self._version and 0 <= at < count:
            view[at] = self._version[0]
        return count

    def finish(self) -> None:
        self.seek(self._version_at)
        super().write(self._version)
        self.check()
