"""Requests to any of fsspec's file systems, by calls that take no path for a pattern."""

import errno
import io
import os
import posixpath
import shutil
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import count
from threading import Event
from typing import Any, BinaryIO, NamedTuple, Self, TypeVar

from .retrying import NoAnswerError, PassingError, retried
from .urls import child, shown, without_credentials

Result = TypeVar("Result")

BLOCK_BYTES = 4 << 20
DRAFT_PREFIX = ".boundpack-"
DEEPEST = 32  # folders; a link back to a parent leads on for ever


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int  # -1 if a web server does not tell
    mtime_ns: int | None = None
    tag: str | None = None  # changes whenever the content does


class Reply(NamedTuple):
    data: bytes
    tag: str | None  # of the version that it came from


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{os.urandom(6).hex()}.partial"


def taken() -> OSError:
    return FileExistsError(errno.EEXIST, "it has appeared meanwhile, so it is kept")


def nanoseconds(time: object) -> int | None:
    seconds = time.timestamp() if isinstance(time, datetime) else time
    return round(seconds * 1e6) * 1000 if isinstance(seconds, int | float) else None


class Client:
    """For one URL. `read` and `stream` make a single attempt; the other methods retry."""

    def __init__(self, url: str, system: Any, path: str, halt: Event | None = None) -> None:
        self.url, self.system, self.path, self.halt = url, system, path, halt or Event()
        self.is_parallel = bool(system.async_impl)  # the others may serve one thread at a time
        self.repeated = False  # whether any request has had to be

    @property
    def server(self) -> Hashable:
        return str(self.system.protocol), self.url.split("/")[2]

    def request(self, call: Callable[[], Result]) -> Result:
        """Whatever the library raises becomes an OSError that names the URL."""
        attempts = count()

        def attempt() -> Result:
            if next(attempts):
                self.repeated = True
            try:
                return call()
            except (MemoryError, ImportError, Warning, PassingError):
                raise
            except Exception as error:
                raise self._explained(error) from None  # the cause may show credentials

        try:
            return retried(attempt, self.server, self.halt)
        except OSError as error:
            raise OSError(error.errno, error.strerror, shown(self.url)) from None

    def _explained(self, error: Exception) -> OSError:
        import aiohttp

        if isinstance(error, FileNotFoundError):
            return OSError(errno.ENOENT, "it does not exist")
        if isinstance(error, FileExistsError):
            return taken()
        reason = without_credentials(getattr(error, "strerror", None) or str(error))
        reason = reason or type(error).__name__
        if isinstance(error, ConnectionError | TimeoutError | aiohttp.ClientConnectionError):
            return NoAnswerError(reason)
        usual = errno.EACCES if isinstance(error, PermissionError) else errno.EIO
        return OSError(getattr(error, "errno", None) or usual, reason)

    def stat(self) -> Entry | None:
        self.system.invalidate_cache()
        with suppress(FileNotFoundError, NotADirectoryError):
            return _entry(self.request(lambda: self.system.info(self.path)))
        return None

    def is_file(self) -> bool:
        return bool((entry := self.stat()) and not entry.is_folder)

    def names(self) -> list[str] | None:
        """Of what a folder holds. None if the server does not tell."""
        return [it.name for it in self.entries()]

    def files_among(self, names: Sequence[str]) -> list[str]:
        """Those of the names that this folder holds."""
        return [it for it in names if self._inner(it).is_file()]

    def _inner(self, name: str) -> Self:
        return type(self)(child(self.url, name), self.system, f"{self.path}/{name}", self.halt)

    def entries(self) -> Iterator[Entry]:
        return map(_entry, self._listed(self.path))

    def _listed(self, folder: str) -> list[dict[str, Any]]:
        self.system.invalidate_cache()
        try:
            found = self.request(lambda: self.system.ls(folder, detail=True))
        except (FileNotFoundError, NotADirectoryError):
            return []
        inside = [it for it in found if it["name"].strip("/") != folder.strip("/")]
        return sorted(inside, key=lambda it: it["name"])

    def _walk(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        """Each folder follows what it holds."""
        if prefix.count("/") > DEEPEST:
            raise ValueError(f"the folders of {shown(self.url)} link back to themselves")
        for facts in self._listed(folder):
            if (entry := _entry(facts)).is_folder:
                yield from self._walk(facts["name"], f"{prefix}{entry.name}/")
            yield entry._replace(name=prefix + entry.name)

    def files_below(self) -> Iterator[Entry]:
        return (it for it in self._walk(self.path) if not it.is_folder)

    def read(self, start: int | None, stop: int | None) -> Reply:
        """A negative `start` counts from the end."""
        return Reply(self.system.cat_file(self.path, start=start, end=stop), None)

    def stream(self, start: int) -> Generator[Reply, None, None]:
        self.system.invalidate_cache()
        entry = _entry(self.system.info(self.path))
        for at in range(start, entry.size, BLOCK_BYTES):
            stop = min(at + BLOCK_BYTES, entry.size)
            if len(data := self.read(at, stop).data) != stop - at:
                raise OSError("it has been cut short while it was being read")
            yield Reply(data, repr(entry))
        self.system.invalidate_cache()
        yield Reply(b"", repr(_entry(self.system.info(self.path))))

    def write(self, source: bytes | str, overwrite: bool) -> None:
        """From memory or from a local file."""
        system, path = self.system, self.path

        def to_object_store() -> None:  # where a file appears only when it is whole
            how = {} if overwrite else {"mode": "create"}
            if isinstance(source, bytes):
                system.pipe_file(path, source, **how)
            else:
                system.put_file(source, path, **how)

        def to_disk() -> None:
            system.makedirs(folder := posixpath.dirname(path), exist_ok=True)
            draft = posixpath.join(folder, draft_name())
            try:
                with opened(source) as file, system.open(draft, "wb") as target:
                    shutil.copyfileobj(file, target, BLOCK_BYTES)
                if not overwrite and system.exists(path):
                    raise FileExistsError
                system.mv(draft, path)
            finally:
                with suppress(OSError):
                    system.rm_file(draft)

        self.request(to_object_store if self._holds_objects else to_disk)

    @property
    def _holds_objects(self) -> bool:
        return self.is_parallel or self.system.protocol == "memory"

    def copy_from(self, source: "Client", size: int) -> None:
        """Within one file system."""
        if self._holds_objects:
            self.request(lambda: self.system.cp_file(source.path, self.path))
        else:
            self.write(source.request(lambda: source.read(None, None)).data, overwrite=True)

    def delete(self, names: Iterable[str]) -> None:
        """Files below this folder."""
        for name in names:
            self._delete(self.system.rm_file, posixpath.join(self.path, name))

    def _delete(self, call: Callable[[str], object], path: str) -> None:
        with suppress(FileNotFoundError):
            self.request(lambda: call(path))

    def remove(self) -> None:
        if (top := self.stat()) is None:
            return
        for entry in self._walk(self.path):
            call = self.system.rmdir if entry.is_folder else self.system.rm_file
            self._delete(call, posixpath.join(self.path, entry.name))
        self._delete(self.system.rmdir if top.is_folder else self.system.rm_file, self.path)


def opened(source: bytes | str) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def _entry(facts: dict[str, Any]) -> Entry:
    is_folder = facts["type"] == "directory"
    times = (nanoseconds(facts.get(it)) for it in ("mtime", "last_modified", "created"))
    return Entry(
        posixpath.basename(facts["name"].rstrip("/")),
        is_folder,
        0 if is_folder else facts["size"],
        next(filter(None, times), None),
        facts.get("ETag", facts.get("etag")),
    )
