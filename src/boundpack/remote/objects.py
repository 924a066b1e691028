"""Files behind URLs: listed afresh, read as one version, and written whole or not at all."""

import errno
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from threading import Event

from .._util.extras import needing
from .._util.workers import Workers
from .client import Client, Entry, Reply, opened
from .retrying import take_for_running
from .urls import child, is_chained, is_web, parent, shown

_PARALLEL_RANGES = 10
_COLONS = "\0"  # stands in for :: in a key, which fsspec would take for a chain


class ReplacedError(OSError):
    def __init__(self, url: str) -> None:
        super().__init__(errno.ESTALE, "it has been replaced while it was being read", shown(url))

    def __reduce__(self) -> tuple[type["ReplacedError"], tuple[str]]:
        return ReplacedError, (self.filename,)


def client_for(url: str, halt: Event | None = None) -> Client:
    with needing("remote", "opening a URL"):
        import fsspec
        import tenacity  # noqa: F401

        from .web import WebClient, options

        if is_web(url):
            return WebClient(url, fsspec.filesystem("http", **options()), url, halt)
        if is_chained(url):
            checked = {it: options() for it in re.findall(r"::(https?)://", url)}
            opening = Client(url, fsspec.filesystem("memory"), "", halt)
            system, path = opening.request(partial(fsspec.url_to_fs, url, **checked))
            return Client(url, system, path, halt)
    literal = url.replace("::", _COLONS)
    if url.startswith(("s3://", "s3a://")):
        with needing("s3", "opening an S3 URL"):
            import s3fs  # noqa: F401

            from . import s3
        system, path = fsspec.url_to_fs(literal, **s3.options())
        return s3.S3Client(url, system, path.replace(_COLONS, "::"), halt)
    fsspec.get_filesystem_class(url.partition("://")[0])  # its errors say what to install
    opening = Client(url, fsspec.filesystem("memory"), "", halt)  # some connect at once
    system, path = opening.request(partial(fsspec.url_to_fs, literal))
    return Client(url, system, path.replace(_COLONS, "::"), halt)


def rely_on(url: str) -> None:
    """For a worker whose parent has reached the server: silence is then taken for a restart."""
    take_for_running(client_for(url).server)


def stat(url: str) -> Entry | None:
    return client_for(url).stat()


def stat_file(url: str) -> Entry:
    """Of a file that is to be read by range."""
    if (entry := stat(url)) is None:
        raise FileNotFoundError(errno.ENOENT, "it does not exist", shown(url))
    if entry.is_folder:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), shown(url))
    if entry.size < 0:
        raise OSError(f"{shown(url)} does not tell its size, so it cannot be read by range")
    return entry


def is_file(url: str) -> bool:
    return client_for(url).is_file()


def neighbours(url: str, names: Sequence[str]) -> list[str]:
    """The URLs of the files that lie beside it under any of these names."""
    if (folder := parent(url)) is None:
        return []
    return [child(folder, it) for it in client_for(folder).files_among(names)]


def names(url: str) -> list[str] | None:
    """Of what a folder holds. None if a web server gives no listing."""
    return client_for(url).names()


def entries(url: str) -> Iterator[Entry]:
    """One level of a folder, in no set order. There are none if it is absent, or a file."""
    return (_addressable(url, it) for it in client_for(url).entries())


def files_below(url: str) -> Iterator[Entry]:
    """At any depth, each named by its relative path."""
    return (_addressable(url, it) for it in client_for(url).files_below())


def _addressable(url: str, entry: Entry) -> Entry:
    """Joined to a local folder, such a name would lead elsewhere."""
    if {"", ".", ".."}.intersection(entry.name.split("/")):
        raise ValueError(f"{shown(url)} holds a key that no path can name: {entry.name + '/'!r}")
    return entry


def get(url: str) -> bytes:
    return read(url).data


def read(url: str, start: int | None = None, stop: int | None = None) -> Reply:
    """A range may pass the end, and a negative `start` counts from there."""
    client = client_for(url)
    return client.request(partial(client.read, start, stop))


def read_ranges(url: str, ranges: Sequence[tuple[int, int]], version: Entry) -> list[bytes]:
    """Of the version that `stat` has described."""
    client = client_for(url)

    def one(span: tuple[int, int]) -> Reply:
        return (
            client.request(partial(client.read, *span)) if span[0] < span[1] else Reply(b"", None)
        )

    with Workers(_PARALLEL_RANGES if client.is_parallel else 1) as workers:
        replies = workers.map(one, ranges)
    is_short = any(len(it.data) < stop - start for it, (start, stop) in zip(replies, ranges))
    tags = {it.tag for it in replies if it.tag} if version.tag else set()
    is_doubtful = is_short or (client.repeated and not tags)
    if tags - {version.tag} or (is_doubtful and client.stat() != version):
        raise ReplacedError(url)
    return [it.data for it in replies]


def blocks(url: str) -> Generator[bytes, None, None]:
    """The whole file, a few megabytes at a time. It goes on where a broken connection ended."""
    client, done, tag = client_for(url), 0, None
    replies: Generator[Reply, None, None] | None = None

    def advance() -> Reply | None:
        nonlocal replies
        if replies is None and done and tag is None:
            raise OSError(
                "the connection broke, and the server cannot tell if the file has changed"
            )
        current, replies = replies or client.stream(done), None
        reply = next(current, None)
        replies = current
        return reply

    try:
        while reply := client.request(advance):
            if done and reply.tag != tag:
                raise ReplacedError(url)
            done, tag = done + len(reply.data), reply.tag
            if reply.data:
                yield reply.data
    finally:
        if replies:
            replies.close()


def require_writable(url: str) -> None:
    if is_web(url) or is_chained(url):
        raise ValueError(f"{shown(url)} can only be read: name a path, or a URL such as s3://...")


def put(url: str, data: bytes | memoryview, *, overwrite: bool = True) -> None:
    """Without `overwrite`, it raises FileExistsError if the name is taken."""
    write(client_for(url), bytes(data), overwrite)


def upload(path: str | os.PathLike[str], url: str, *, overwrite: bool = True) -> None:
    write(client_for(url), os.fspath(path), overwrite)


def write(client: Client, source: bytes | str, overwrite: bool) -> None:
    require_writable(client.url)
    try:
        client.write(source, overwrite)
    except (FileExistsError, FileNotFoundError):
        # An attempt may have succeeded although its reply was lost.
        if not (client.repeated and _holds(client, source)):
            raise


def _holds(client: Client, source: bytes | str) -> bool:
    if client.stat() is None:
        return False
    with opened(source) as file, closing(blocks(client.url)) as stored:
        return all(file.read(len(it)) == it for it in stored) and not file.read(1)


def remove(url: str) -> None:
    """A file, or all below a folder. It may be absent."""
    require_writable(url)
    client_for(url).remove()
