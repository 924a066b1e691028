"""Paths and URLs, and the files that one job has open."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, BinaryIO, Self, TypeVar, cast

from ..errors import Error
from ..sources import Url, is_url, url_system

Opened = TypeVar("Opened")

_MOST_OPEN = 32  # there may be more inputs than a process can have open files


def open_binary(location: str) -> BinaryIO:
    """A URL is read by byte range, and each read is whole or fails."""
    if not is_url(location):
        return open(location, "rb")
    (system, path), source = url_system(location), Url(location, pinned=True)
    from fsspec.spec import AbstractBufferedFile

    class Ranged(AbstractBufferedFile):  # type: ignore[misc]
        def _fetch_range(self, start: int, end: int) -> bytes:
            return source.read([(min(start, source.size), min(end, source.size))]).tobytes()

    how = {"block_size": 1 << 18, "cache_type": "blockcache", "size": source.size}
    return cast(BinaryIO, Ranged(system, path, "rb", **how))


@contextmanager
def open_stream(location: str) -> Iterator[BinaryIO]:
    """To be read from its start on, which needs no byte ranges."""
    if not is_url(location):
        with open(location, "rb") as local:
            yield local
        return
    system, path = url_system(location)
    with system.open(path, "rb", block_size=0) as remote:
        yield cast(BinaryIO, remote)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Libraries raise almost anything on a damaged file, and seldom say which it is."""
    try:
        yield
    except (MemoryError, ImportError, Warning):
        raise
    except Exception as error:
        if getattr(error, "filename", None) or str(error).startswith("cannot read "):
            raise
        kind = type(error) if isinstance(error, Error) else ValueError
        raise kind(f"cannot read {what}: {str(error) or type(error).__name__}") from error


class Files:
    """Opens files on demand, and closes them all at its end. It serves one thread."""

    def __init__(self) -> None:
        self._open: dict[object, tuple[Any, ExitStack]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self.scratch_folder: str | None = None  # for files as large as the data, if one is known

    def open(
        self, opener: Callable[[str], AbstractContextManager[Opened]], location: str
    ) -> Opened:
        """The result is good until the next call."""
        key = opener, location
        if key not in self._open:
            if len(self._open) == _MOST_OPEN:
                self._open.pop(next(iter(self._open)))[1].close()
            stack = ExitStack()
            self._open[key] = stack.enter_context(opener(location)), stack
        self._open[key] = self._open.pop(key)
        return cast(Opened, self._open[key][0])

    def scratch(self) -> str:
        """The path of a new, empty file."""
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="boundpack-")
        descriptor, path = tempfile.mkstemp(dir=self._folder.name)
        os.close(descriptor)
        return path

    def copy(self, location: str, unzip: bool) -> str:
        """A local file, for a library that needs one."""
        with open_stream(location) as source, open(path := self.scratch(), "wb") as target:
            shutil.copyfileobj(gzip.GzipFile(fileobj=source) if unzip else source, target, 1 << 22)
        if is_url(location) and not unzip:  # a reply without a length ends when its connection does
            system, remote = url_system(location)
            if (sent := os.path.getsize(path)) < (size := system.size(remote) or 0):
                raise OSError(f"the server sent {sent:,} of its {size:,} bytes")
        return path

    def is_copy(self, path: str) -> bool:
        """Whether it is one of ours, and so has none of the original's neighbours."""
        return bool(self._folder and os.path.dirname(path) == self._folder.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._open:
            self._open.popitem()[1][1].close()
        if self._folder:
            self._folder.cleanup()
