"""Holds the chunks of a Zarr array to what the converter wrote."""

import warnings
from functools import cached_property, lru_cache
from math import prod
from posixpath import join
from typing import Any, NamedTuple

import numpy as np
from zarr.codecs import Crc32cCodec, ZstdCodec

from ..._util.boxes import Shape, ceil_div
from ..._util.dtypes import Array
from ...adapters.chunks import open_chunk
from ...errors import CorruptStreamError
from .inventory import DIGEST_BYTES, MISPLACED, decode_all, digest, stream_fault
from .zarr_chunks import Chunks
from .zarr_listing import fetch, open_store
from .zarr_records import PAGE_CHUNKS, UNWRITTEN, Inventory, is_paged, page_name

# The metadata of plain chunks asks for no checksum of Zstandard's own. The converter adds one all
# the same, which marks them as `inventory.MARK` does a stream.
PLAIN_CODECS = ZstdCodec(), Crc32cCodec()
MARKING = ZstdCodec(checksum=True)
_FRAME_FLAGS, _HAS_CHECKSUM = 4, 4  # a byte of a Zstandard frame, and a bit of that
_KEPT_PAGES = 64


class Home(NamedTuple):
    """Where an inventory is."""

    location: str
    root: str  # the group that it is of
    key: str


class Written(NamedTuple):
    """The converter's chunks of one array."""

    grid: Shape
    digests: bytes = b""  # of the chunks, or of their pages
    home: Home | None = None  # without one, it is only known that there were all of them

    def pages(self) -> range:
        paged = self.home and is_paged(prod(self.grid))
        return range(ceil_div(prod(self.grid), PAGE_CHUNKS) if paged else 0)

    def page(self, folder: Any, number: int) -> bytes | None:
        """None if it is lost or damaged."""
        data = fetch(folder / page_name(number))
        return data if data and digest(data) == _entry(self.digests, number) else None


def _entry(digests: bytes, number: int) -> bytes:
    return digests[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES]


def number_of(place: Shape, grid: Shape) -> int:
    """In C order."""
    number = 0
    for at, count in zip(place, grid):
        number = number * count + at
    return number


class AllDigests:
    """Of a store's chunks. They are read when a chunk is first found changed."""

    def __init__(self, home: Home) -> None:
        self._home = home

    @cached_property
    def _sorted(self) -> Array:
        location, root, key = self._home
        with open_store(location) as store:
            top, digests = store.store_path, list[bytes]()
            for path, record in Inventory.from_bytes(fetch(top / key) or b"").nodes.items():
                if record.chunks:
                    written = Written(record.grid, record.digests, self._home)
                    pages = [written.page(top / join(root, path), n) for n in written.pages()]
                    digests += filter(None, pages or [written.digests])
        return np.sort(np.frombuffer(b"".join(digests), np.uint64))

    def __contains__(self, digest: Any) -> bool:
        place = self._sorted.searchsorted(number := np.frombuffer(digest, np.uint64)[0])
        return bool(number in self._sorted[place : place + 1])


class Checker:
    def __init__(self, chunks: Chunks, written: Written | None, recorded: Any) -> None:
        """`recorded` has the digests of all the store's chunks."""
        self.chunks, self._written, self._recorded = chunks, written, recorded
        self._page = lru_cache(_KEPT_PAGES)(lambda n: written and written.page(self._folder, n))
        self._folder = chunks.array.store_path

    def was_written(self, place: Shape) -> bool:
        return bool(self._written and all(at < n for at, n in zip(place, self._written.grid)))

    def expected(self, place: Shape) -> bytes | None:
        """Its digest, if that is known."""
        if not (written := self._written) or not written.home:
            return None
        if not self.was_written(place):
            return UNWRITTEN
        number = number_of(place, written.grid)
        if not written.pages():
            return _entry(written.digests, number)
        page = self._page(number // PAGE_CHUNKS)
        return _entry(page, number % PAGE_CHUNKS) if page else None

    def is_as_written(self, place: Shape, data: bytes | None) -> bool:
        return self.expected(place) == (UNWRITTEN if data is None else digest(data))

    def fault(self, place: Shape, data: bytes | None) -> str | None:
        """Of a chunk that is not known to be as written. It is decoded whole."""
        chunks, known = self.chunks, self.expected(place) is not None
        if data is None:
            lost = known or (chunks.coded and self.was_written(place))
            return "a chunk is lost" if lost else None
        try:
            if not chunks.coded:
                chunks.decode_whole(data)
                marked = tuple(chunks.codecs[1:]) == PLAIN_CODECS and _is_marked(data)
                return MISPLACED if known and marked else None
            stream = chunks.stream(data)
            if not known:
                decode_all(stream)
            elif fault := stream_fault(stream, self._recorded):
                return fault
            open_chunk(stream, chunks.shape, chunks.array.dtype).close()
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            return str(error) or type(error).__name__
        return None

    def read(self, places: list[Shape], decoded_next: bool) -> dict[Shape, bytes | None]:
        """Raises if one is lost, damaged or misplaced."""
        found = self.chunks.fetch(places)
        for place, data in found.items():
            if self.is_as_written(place, data):
                continue
            where = join(self.chunks.array.path, self.chunks.key(place))
            unknown = self.expected(place) is None
            if unknown and self._written and self._written.home:
                lacking = f"part of the inventory of {self.chunks.array.path} is lost or damaged"
                warnings.warn(f"{lacking}, so a misplaced chunk would go unnoticed", stacklevel=2)
            if not (unknown and data and decoded_next) and (fault := self.fault(place, data)):
                raise CorruptStreamError(f"{where}: {fault}")
        return found


def _is_marked(frame: bytes) -> bool:
    return bool(frame[_FRAME_FLAGS] & _HAS_CHECKSUM)
