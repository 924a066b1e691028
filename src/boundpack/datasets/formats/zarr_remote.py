"""A Zarr store behind a URL, for reading. Zarr's own would neither retry nor escape a key."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from ... import remote

_MAX_SHARDS = 1024  # whose versions are remembered


class RemoteStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, url: str) -> None:
        super().__init__(read_only=True)
        self._url = url
        self._tags: dict[str, str | None] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other._url == self._url

    def __repr__(self) -> str:
        return remote.shown(self._url)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        url = remote.child(self._url, key)
        try:
            data, tag = await asyncio.to_thread(remote.read, url, *_span(byte_range))
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            if key in self._tags:
                raise remote.ReplacedError(url) from None
            return None
        if byte_range:  # a shard's index and its chunks must be of one version
            if self._tags.setdefault(key, tag) != tag:
                raise remote.ReplacedError(url)
            if len(self._tags) > _MAX_SHARDS:
                del self._tags[next(iter(self._tags))]
        return prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, span) for key, span in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(remote.is_file, remote.child(self._url, key))

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        folder = "".join(prefix.rpartition("/")[:2])
        for it in await asyncio.to_thread(
            tuple, remote.files_below(remote.child(self._url, folder))
        ):
            if (key := folder + it.name).startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(remote.names, remote.child(self._url, prefix)) or ():
            yield name


def _span(request: ByteRequest | None) -> tuple[int | None, int | None]:
    if request is None:
        return None, None
    if isinstance(request, RangeByteRequest):
        return request.start, request.end
    return request.offset if isinstance(request, OffsetByteRequest) else -request.suffix, None
