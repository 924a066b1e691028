"""Paths and URLs, and the files that one job has open."""

import gzip
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any, BinaryIO, Self, TypeVar, cast

from ... import remote
from ...errors import Error
from .garbage import collect_if_due

Opened = TypeVar("Opened")

_BLOCK_BYTES = 1 << 18
_MAX_OPEN = 32  # there may be more inputs than a process can have open files


def open_binary(location: str) -> BinaryIO:
    """A URL is read by byte range, and each read is whole and of one version, or fails."""
    if not remote.is_url(location := remote.as_path(location)):
        return open(location, "rb")
    version = remote.stat_file(location)
    from fsspec.spec import AbstractBufferedFile

    class Ranged(AbstractBufferedFile):  # type: ignore[misc]
        def _fetch_range(self, start: int, end: int) -> bytes:
            collect_if_due()
            span = min(start, version.size), min(end, version.size)
            (data,) = remote.read_ranges(location, [span], version)
            if len(data) < span[1] - span[0]:
                raise OSError(f"the server has only a part of {remote.shown(location)}")
            return data

        def read(self, length: int | None = -1) -> bytes:
            if length is None or length < 2 * _BLOCK_BYTES:
                return cast(bytes, super().read(length))
            # One request, where the cache would make one for each block.
            self.seek(
                len(data := self._fetch_range(self.tell(), self.tell() + length)), os.SEEK_CUR
            )
            return data

    how = {"block_size": _BLOCK_BYTES, "cache_type": "blockcache", "size": version.size}
    return cast(BinaryIO, Ranged(None, remote.shown(location), "rb", **how))


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


@contextmanager
def open_stream(location: str) -> Iterator[BinaryIO]:
    """To be read from its start on, which needs no byte ranges."""
    if not remote.is_url(location := remote.as_path(location)):
        with open(location, "rb") as local:
            yield local
        return
    with closing(remote.blocks(location)) as blocks:
        yield io.BufferedReader(_Blocks(blocks))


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
        reason = remote.without_credentials(str(error)) or type(error).__name__
        raise kind(f"cannot read {remote.shown(what)}: {reason}") from error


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
        collect_if_due()
        key = opener, location
        if key not in self._open:
            if len(self._open) == _MAX_OPEN:
                self._open.pop(next(iter(self._open)))[1].close()
            stack = ExitStack()
            self._open[key] = stack.enter_context(opener(location)), stack
        self._open[key] = self._open.pop(key)
        return cast(Opened, self._open[key][0])

    def _scratch_root(self) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="boundpack-")
        return self._folder.name

    def scratch_directory(self) -> str:
        return tempfile.mkdtemp(dir=self._scratch_root())

    def scratch(self) -> str:
        """The path of a new, empty file."""
        descriptor, path = tempfile.mkstemp(dir=self._scratch_root())
        os.close(descriptor)
        return path

    def copy(self, location: str, unzip: bool) -> str:
        """A local file, for a library that needs one."""
        with open_stream(location) as source, open(path := self.scratch(), "wb") as target:
            shutil.copyfileobj(gzip.GzipFile(fileobj=source) if unzip else source, target, 1 << 22)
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
