"""The files of Zarr's `sharding_indexed` codec, made of chunks that are coded already."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from math import prod
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import Any, NamedTuple, Self

import google_crc32c
import numpy as np
from zarr.codecs import ShardingCodec

from ..._util.boxes import Shape, tile_counts
from ..._util.dtypes import Array
from ...errors import expect

NO_CHUNK = 2**64 - 1  # as an offset and a length
_INDEX_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_IN_MEMORY = 1 << 26  # bytes


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")


class Sharding(NamedTuple):
    counts: Shape  # of the chunks in a shard
    index_first: bool

    @classmethod
    def of(cls, metadata: Any) -> Self | None:
        """None too for shards of a rare kind, which then count as chunks."""
        match getattr(metadata, "codecs", ()):
            case [ShardingCodec() as codec]:
                if [it.to_dict() for it in codec.index_codecs] == _INDEX_CODECS:
                    counts = tile_counts(metadata.chunk_grid.chunk_shape, codec.chunk_shape)
                    return cls(counts, codec.index_location.value == "start")
        return None

    @property
    def index_size(self) -> int:
        return 16 * prod(self.counts) + 4

    def shard_of(self, place: Shape) -> Shape:
        return tuple(at // count for at, count in zip(place, self.counts))

    def within(self, place: Shape) -> Shape:
        return tuple(at % count for at, count in zip(place, self.counts))

    def chunks_in(self, shard: Shape, grid: Shape) -> Shape:
        """Along each axis. A shard at the edge has fewer."""
        return tuple(min(n, last - at * n) for at, n, last in zip(shard, self.counts, grid))

    def places(self, shard: Shape, grid: Shape) -> Iterator[Shape]:
        sides = zip(shard, self.counts, self.chunks_in(shard, grid))
        return product(*(range(at * count, at * count + n) for at, count, n in sides))

    def parse_index(self, data: bytes) -> Array:
        """Each chunk's offset and length, from the shard or from that end of it."""
        size = self.index_size
        data = data[:size] if self.index_first else data[-size:]
        whole = len(data) == size and _checksum(data[:-4]) == data[-4:]
        expect(whole, "the shard is cut short, or its index is damaged")
        return np.frombuffer(data[:-4], "<u8").reshape(*self.counts, 2)


class Assembler:
    """Takes an array's chunks in any order. They wait on disk if there are many."""

    def __init__(self, sharding: Sharding, grid: Shape, folder: str | None) -> None:
        self._sharding, self._grid, self._folder = sharding, grid, folder
        self._spool = SpooledTemporaryFile(_IN_MEMORY, dir=folder)  # noqa: SIM115
        self._waiting = defaultdict[Shape, dict[Shape, tuple[int, int]]](dict)

    def add(self, place: Shape, data: bytes | None) -> Iterator[tuple[Shape, bytes | memoryview]]:
        """Gives the shard that the chunk completes."""
        spans = self._waiting[shard := self._sharding.shard_of(place)]
        spans[self._sharding.within(place)] = self._spool.seek(0, 2), self._spool.write(data or b"")
        if len(spans) == prod(self._sharding.chunks_in(shard, self._grid)):
            yield from self._assemble(shard)

    def rest(self) -> Iterator[tuple[Shape, bytes | memoryview]]:
        for shard in list(self._waiting):
            yield from self._assemble(shard)

    def close(self) -> None:
        self._spool.close()

    def _assemble(self, shard: Shape) -> Iterator[tuple[Shape, bytes | memoryview]]:
        spans = {place: it for place, it in sorted(self._waiting.pop(shard).items()) if it[1]}
        if sum(length for _, length in spans.values()) > _IN_MEMORY:
            with TemporaryFile(dir=self._folder) as file:
                file.writelines(self._pieces(spans))
                file.flush()
                yield shard, np.memmap(file, np.uint8, "r").data
        elif spans:
            yield shard, b"".join(self._pieces(spans))
        if not self._waiting:
            self._spool.truncate(0)

    def _pieces(self, spans: dict[Shape, tuple[int, int]]) -> Iterator[bytes]:
        sharding = self._sharding
        entries = np.full((*sharding.counts, 2), NO_CHUNK, "<u8")
        offset = sharding.index_size * sharding.index_first
        for place, (_, length) in spans.items():
            entries[place], offset = (offset, length), offset + length
        index = entries.tobytes() + _checksum(entries.tobytes())
        yield index if sharding.index_first else b""
        for start, length in spans.values():
            self._spool.seek(start)
            yield self._spool.read(length)
        yield b"" if sharding.index_first else index
