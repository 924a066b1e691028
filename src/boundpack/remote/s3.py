"""S3, by its own requests on s3fs's connection.

s3fs's file calls take keys for patterns, cache listings, hide failed deletions, and leave the parts
of an interrupted upload behind.
"""

import errno
import os
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from posixpath import basename, join
from threading import Event
from typing import Any

import aiohttp
import fsspec
from botocore import exceptions, parsers
from fsspec.asyn import sync

from . import retrying
from .client import BLOCK_BYTES, Client, Entry, Reply, nanoseconds, opened, taken
from .retrying import NoAnswerError, PassingError
from .transfers import Transfers, uninterrupted
from .urls import shown

PART_BYTES = 16 << 20
_MAX_PARTS = 10_000
_MAX_DELETED = 1000  # keys in a request
_LARGEST_COPY = 5 << 30  # bytes in a request
_HADOOP_MARKER = "_$folder$"
_PASSING_CODES = ("SlowDown", "RequestTimeout", "InternalError", "ConditionalRequestConflict")
_LOST_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    parsers.ResponseParserError,
    aiohttp.ClientPayloadError,
)


def options() -> dict[str, Any]:
    """Retries are ours alone: with those of two more layers, a wrong address would take minutes."""
    configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": configured | {"retries": {"total_max_attempts": 1}}}


class S3Client(Client):
    def __init__(self, url: str, system: Any, path: str, halt: Event | None = None) -> None:
        super().__init__(url, system, path, halt)
        if shown(url) != url:
            raise ValueError(
                f"{shown(url)}: S3 takes no keys in a URL: set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            )
        system.retries = 1
        self._bucket, self._key, version = system.split_path(path)
        self._version = {"VersionId": version} if version else {}
        self._prefix = join(self._key, "")

    @property
    def server(self) -> Hashable:
        return "s3"

    def _send(self, method: str, **fields: Any) -> Any:
        return self.system.call_s3(method, Bucket=self._bucket, **fields)

    def _call(self, method: str, **fields: Any) -> Any:
        return self.request(partial(self._send, method, **fields))

    def _explained(self, error: Exception) -> OSError:
        if isinstance(error, exceptions.NoCredentialsError):
            reason = "no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            return OSError(errno.EACCES, f"{reason}, or FSSPEC_S3_ANON=true for a public bucket")
        if isinstance(error, _LOST_CONNECTION) and not isinstance(error, exceptions.SSLError):
            return NoAnswerError(super()._explained(error).strerror or "")
        if not isinstance(cause := error.__cause__, exceptions.ClientError):
            return super()._explained(error)
        status = _status(error)
        code, message = (cause.response["Error"].get(it, "") for it in ("Code", "Message"))
        if code == "NoSuchBucket":  # which must not pass for an absent file
            return OSError(errno.ENXIO, f"there is no bucket {self._bucket}")
        if status in (401, 403):
            return OSError(errno.EACCES, f"access is denied ({message}): check the credentials")
        if status == 412:
            return taken()
        if status == 501:
            return OSError(errno.ENOSYS, message)
        if status >= 500 or status == 429 or code in _PASSING_CODES:
            return PassingError(f"the server fails ({status} {message})", retrying.RESTART_SECONDS)
        return super()._explained(error)

    def _head(self) -> Entry | None:
        if self._key:
            with suppress(FileNotFoundError):
                facts = self._call("head_object", Key=self._key, **self._version)
                return _file(basename(self._key), facts["ContentLength"], facts)
        return None

    def is_file(self) -> bool:
        return self._head() is not None

    def files_among(self, names: Sequence[str]) -> list[str]:
        pages = self._pages(os.path.commonprefix(names), Delimiter="/")  # noqa: RUF071
        return [it.name for page in pages for it in self._objects(page) if it.name in names]

    def stat(self) -> Entry | None:
        name, file = basename(self._key) or self._bucket, self._head()
        if file and file.size and not self.url.endswith("/"):
            return file
        # Some programs mark a folder with an empty object of its name.
        page = self._call("list_objects_v2", Prefix=self._prefix, MaxKeys=1)
        holds = page.get("Contents") or not self._key
        return Entry(name, True, 0) if holds else file

    def _pages(self, start: str = "", **fields: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._call("list_objects_v2", Prefix=self._prefix + start, **fields))
            if not page.get("IsTruncated"):
                return
            fields["ContinuationToken"] = page["NextContinuationToken"]

    def _objects(self, page: dict[str, Any]) -> Iterator[Entry]:
        for facts in page.get("Contents", ()):
            yield _file(facts["Key"].removeprefix(self._prefix), facts["Size"], facts)

    def entries(self) -> Iterator[Entry]:
        empty: dict[str, Entry] = {}  # each may turn out to mark a folder
        for page in self._pages(Delimiter="/"):
            for entry in self._objects(page):
                if entry.size:
                    yield entry
                elif not _is_marker(entry):
                    empty[entry.name] = entry
            for folder in page.get("CommonPrefixes", ()):
                empty.pop(name := folder["Prefix"].removeprefix(self._prefix)[:-1], None)
                yield Entry(name, True, 0)
        yield from empty.values()

    def files_below(self) -> Iterator[Entry]:
        return (it for page in self._pages() for it in self._objects(page) if not _is_marker(it))

    def _get(self, span: str | None) -> Any:
        fields = {"Range": f"bytes={span}"} if span else {}
        reply = self._send("get_object", Key=self._key, **self._version, **fields)
        first = (span or "").partition("-")[0]
        if first not in ("", "0") and f" {first}-" not in reply.get("ContentRange", ""):
            self.system.loop.call_soon_threadsafe(reply["Body"].close)
            raise OSError("the server ignores byte ranges")
        return reply

    def _body(self, reply: Any, most: int) -> Generator[Reply, None, None]:
        async def take(size: int) -> bytes:
            pieces = []
            while size:
                if not (piece := await reply["Body"].read(size)):
                    raise NoAnswerError("its reply has broken off")
                pieces.append(piece)
                size -= len(piece)
            return b"".join(pieces)

        try:
            for at in range(0, size := reply["ContentLength"], most):
                yield Reply(sync(self.system.loop, take, min(most, size - at)), reply.get("ETag"))
        finally:
            self.system.loop.call_soon_threadsafe(reply["Body"].close)

    def read(self, start: int | None, stop: int | None) -> Reply:
        span = None if start is None else f"{start}-{'' if stop is None else stop - 1}"
        try:
            reply = self._get(str(start) if start and start < 0 else span)
        except OSError as error:
            if _status(error) == 416:  # the range begins past the end
                return Reply(b"", None)
            raise
        return Reply(b"".join(it.data for it in self._body(reply, 1 << 30)), reply.get("ETag"))

    def stream(self, start: int) -> Generator[Reply, None, None]:
        yield from self._body(self._get(f"{start}-" if start else None), BLOCK_BYTES)

    def write(self, source: bytes | str, overwrite: bool) -> None:
        size = len(source) if isinstance(source, bytes) else os.path.getsize(source)
        if size > PART_BYTES:
            return self._write_parts(source, size, overwrite)
        with opened(source) as file:
            self._commit("put_object", overwrite, Body=file.read())

    def _commit(self, method: str, overwrite: bool, **fields: Any) -> None:
        if not overwrite:
            try:
                self._call(method, Key=self._key, IfNoneMatch="*", **fields)
                return
            except OSError as error:
                if error.errno != errno.ENOSYS:  # this store has no conditional write
                    raise
            if self.stat():
                raise OSError(errno.EEXIST, taken().strerror, self.url)
        self._call(method, Key=self._key, **fields)

    def _write_parts(self, source: bytes | str, size: int, overwrite: bool) -> None:
        step = max(PART_BYTES, -(-size // _MAX_PARTS))
        upload: dict[str, str] = {}
        tags: dict[int, str] = {}
        parts = S3Client(self.url, self.system, self.path)

        def begin() -> None:
            upload["UploadId"] = self._call("create_multipart_upload", Key=self._key)["UploadId"]

        def send(number: int, data: bytes) -> None:
            fields = {"Key": self._key, "PartNumber": number, "Body": data}
            tags[number] = parts._call("upload_part", **upload, **fields)["ETag"]

        try:
            uninterrupted(begin)
            with opened(source) as file, Transfers(parts.halt) as transfers:
                for number, data in enumerate(iter(partial(file.read, step), b""), 1):
                    transfers.start(partial(send, number, data), len(data))
            listed = {"Parts": [{"PartNumber": n, "ETag": tags[n]} for n in sorted(tags)]}
            self._commit("complete_multipart_upload", overwrite, MultipartUpload=listed, **upload)
        except BaseException:
            if upload:
                with suppress(OSError):  # the first error says more
                    self._call("abort_multipart_upload", Key=self._key, **upload)
            raise

    def copy_from(self, source: Client, size: int) -> None:
        assert isinstance(source, S3Client)
        if size > _LARGEST_COPY:
            return super().copy_from(source, size)
        origin = {"Bucket": source._bucket, "Key": source._key}
        self._call("copy_object", Key=self._key, CopySource=origin)

    def delete(self, names: Iterable[str]) -> None:
        def attempt(batch: list[dict[str, str]]) -> None:
            reply = self._send("delete_objects", Delete={"Objects": batch, "Quiet": True})
            for failure in reply.get("Errors", ()):
                reason = f"{failure.get('Key')} cannot be deleted ({failure.get('Message')})"
                if failure.get("Code") in _PASSING_CODES:
                    raise PassingError(reason, retrying.RESTART_SECONDS)
                raise OSError(reason)

        keys = ({"Key": self._prefix + name} for name in names)
        while batch := list(islice(keys, _MAX_DELETED)):
            self.request(partial(attempt, batch))

    def remove(self) -> None:
        self.delete(it.name for page in self._pages() for it in self._objects(page))
        if self._key:
            with suppress(FileNotFoundError):
                self._call("delete_object", Key=self._key)


def _status(error: Exception) -> int:
    response = getattr(error.__cause__, "response", None) or {}
    return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _file(name: str, size: int, facts: dict[str, Any]) -> Entry:
    # A listing may give milliseconds, but a header never does.
    time = facts.get("LastModified")
    time = time and time.replace(microsecond=0)
    return Entry(name, False, size, nanoseconds(time), facts.get("ETag"))


def _is_marker(entry: Entry) -> bool:
    return not entry.size and (not entry.name or entry.name.endswith(("/", _HADOOP_MARKER)))
