"""A Zarr array's chunks as bytes, whether each has its own file or lies in a shard."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from posixpath import join
from typing import Any

import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.codecs import ShardingCodec
from zarr.core.array_spec import ArrayConfig
from zarr.core.buffer import default_buffer_prototype
from zarr.core.chunk_grids import RegularChunkGrid
from zarr.core.sync import sync
from zarr.storage import MemoryStore, StorePath

from ..._util.boxes import Box, Shape, as_key, tile_counts, tiles_touched, whole
from ..._util.dtypes import Array
from ...adapters.chunks import Settings
from ...errors import CorruptStreamError
from .zarr_listing import fetch, fetch_all
from .zarr_shards import NO_CHUNK, Sharding

_KEPT_INDEXES = 64


def codecs_of(array: Any) -> list[Any]:
    """In the order of encoding, with those inside a shard after it."""
    if array.metadata.zarr_format == 2:
        return [*array.filters, *array.compressors]
    codecs = list(array.metadata.codecs)
    for codec in codecs:
        codecs += codec.codecs if isinstance(codec, ShardingCodec) else ()
    return codecs


def settings_of(codec: Any) -> Settings | None:
    """If it is one of boundpack's."""
    if getattr(codec, "codec_id", None) == "boundpack":
        return Settings(**{name: it for name, it in codec.get_config().items() if name != "id"})
    return codec if isinstance(codec, Settings) else None


def places_in(tiles: Box) -> Iterator[Shape]:
    return itertools.product(*(range(side.start, side.stop) for side in tiles))


class Chunks:
    """A chunk's place is its number along each axis."""

    def __init__(self, array: Any) -> None:
        self.array, self.sharding, self._metadata = array, None, array.metadata
        if sharding := Sharding.of(array.metadata):
            (codec,) = array.metadata.codecs
            grid = RegularChunkGrid(chunk_shape=codec.chunk_shape)
            self._metadata = replace(array.metadata, chunk_grid=grid, codecs=codec.codecs)
            self.sharding = sharding
        self.shape: Shape = self._metadata.chunk_grid.chunk_shape
        self.grid = tile_counts(array.shape, self.shape)
        self.codecs = codecs_of(self._in_memory({}))
        self.coded = bool(self.codecs and settings_of(self.codecs[0]))  # each holds a stream
        self._index = lru_cache(_KEPT_INDEXES)(self._read_index)

    def key(self, place: Shape) -> str:
        """Of the file that holds it, in the array's folder."""
        return self.file_key(self.sharding.shard_of(place) if self.sharding else place)

    def file_key(self, file: Shape) -> str:
        return str(self._metadata.encode_chunk_key(file))

    def places(self, box: Box) -> Iterator[Shape]:
        return places_in(tiles_touched(box, self.shape))

    def fetch(self, places: Sequence[Shape]) -> dict[Shape, bytes | None]:
        folder = self.array.store_path
        if not self.sharding:
            return dict(zip(places, fetch_all([(folder / self.key(it), None) for it in places])))
        found, shards = dict[Shape, bytes | None](), defaultdict[Shape, list[Shape]](list)
        for place in places:
            shards[self.sharding.shard_of(place)].append(place)
        for shard, wanted in shards.items():
            try:
                found |= dict.fromkeys(wanted) | self._from_shard(self.sharding, shard, wanted)
            except CorruptStreamError as error:
                where = join(self.array.path, self.file_key(shard))
                raise CorruptStreamError(f"{where}: {error}") from None
        return found

    def _from_shard(
        self, sharding: Sharding, shard: Shape, places: list[Shape]
    ) -> dict[Shape, bytes | None]:
        file, data = self.array.store_path / self.file_key(shard), None
        if len(places) == prod(sharding.chunks_in(shard, self.grid)):
            index = None if (data := fetch(file)) is None else sharding.parse_index(data)
        else:
            index = self._index(sharding, shard)
        if index is None:
            return {}
        entries = {place: index[sharding.within(place)].tolist() for place in places}
        spans = {place: (at, at + n) for place, (at, n) in entries.items() if at != NO_CHUNK}
        if data is not None:
            return {place: data[start:stop] for place, (start, stop) in spans.items()}
        return dict(zip(spans, fetch_all([(file, RangeByteRequest(*it)) for it in spans.values()])))

    def _read_index(self, sharding: Sharding, shard: Shape) -> Array | None:
        size = sharding.index_size
        part = RangeByteRequest(0, size) if sharding.index_first else SuffixByteRequest(size)
        data = fetch(self.array.store_path / self.file_key(shard), part)
        return None if data is None else sharding.parse_index(data)

    def decode(self, found: Mapping[Shape, bytes | None], box: Box) -> Any:
        return self._in_memory(found)[as_key(box)]

    def decode_whole(self, data: bytes) -> Any:
        """With its padding."""
        first = (0,) * len(self.shape)
        one = self._metadata.update_shape(self.shape)
        return self._in_memory({first: data}, one)[as_key(whole(self.shape))]

    def stream(self, data: bytes) -> bytes:
        """Of a coded chunk, without what later codecs have made of it."""
        if self._metadata.zarr_format == 2:
            for codec in self.codecs[:0:-1]:
                data = bytes(codec.decode(data))
            return data.removeprefix(b"F")  # which marks Fortran order
        for codec in self.codecs[:0:-1]:
            prototype = default_buffer_prototype()
            spec = self._metadata.get_chunk_spec(self.grid, ArrayConfig.from_dict({}), prototype)
            (decoded,) = sync(codec.decode([(prototype.buffer.from_bytes(data), spec)]))
            data = decoded.to_bytes()
        return data

    def encode(self, box: Box, values: Array, codecs: Any = None) -> dict[Shape, bytes]:
        """The box is of whole chunks. `codecs` take the place of its own."""
        # Zarr writes to memory alone. After an error or Ctrl-C it goes on with a call's other
        # chunks, and on disk those would bring back the draft once it is removed.
        array = self._in_memory({}, codecs and replace(self._metadata, codecs=codecs))
        array[as_key(box)] = values
        places = list(self.places(box))
        written = fetch_all([(array.store_path / self.file_key(it), None) for it in places])
        return {place: it for place, it in zip(places, written) if it is not None}

    def _in_memory(self, found: Mapping[Shape, bytes | None], metadata: Any = None) -> Any:
        """The array without shards, and with only those chunks."""
        buffer = default_buffer_prototype().buffer.from_bytes
        files = {self.file_key(at): buffer(it) for at, it in found.items() if it is not None}
        folder, config = StorePath(MemoryStore(files)), {"write_empty_chunks": True}
        array: Any = zarr.AsyncArray
        return zarr.Array(array(metadata or self._metadata, folder, config))
