"""A file for HDF5, which does not survive a write that fails, as on a full disk."""

from typing import Any


class GuardedFile:
    """Keeps its first error for later, and from then on keeps writes in memory."""

    def __init__(self, file: Any) -> None:
        self._file, self._unwritten = file, list[tuple[int, bytes]]()
        self._error: OSError | None = None
        self.seek, self.tell, self.flush, self.read = file.seek, file.tell, file.flush, file.read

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
