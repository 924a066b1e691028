"""The bytes of the inventory in an HDF5 or netCDF-4 store. docs/file-formats.md describes them."""

import hashlib
import itertools
import json
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..._util.boxes import Shape, tile_counts
from ...errors import UnsupportedStreamError, expect
from .hdf5_seal import Ends, read_at
from .inventory import DIGEST_BYTES, digest

Span = tuple[int, int]  # of bytes in the file: the first, and the one after the last

VERSION = 1
ABSENT = bytes(DIGEST_BYTES)  # in place of the digest of what was never written
_CHECK = struct.Struct("<I")  # CRC-32 of the head
# Version; base and end; digests of the structure and the body; sizes of the listing and digests.
_HEAD = struct.Struct(f"<BQQ{DIGEST_BYTES}s{DIGEST_BYTES}sIQ")
_BODY_AT = _CHECK.size + _HEAD.size
_READ_BYTES = 1 << 22


class Entry(NamedTuple):
    """Of a group, a named type or a dataset."""

    path: str
    address: int  # which shows it to be the same after it has been renamed
    attributes: int  # their checksum
    definition: int | None = None  # of a dataset: the checksum of its type, chunks and filters
    shape: Shape = ()
    chunks: Shape | None = None  # with none, a dataset has one digest, of its values
    digests_at: int = 0  # in the file

    @property
    def grid(self) -> Shape:
        return tile_counts(self.shape, self.chunks) if self.chunks else ()

    @property
    def digest_count(self) -> int:
        return 0 if self.definition is None else prod(self.grid)

    def number(self, corner: Shape) -> int | None:
        """Of a chunk's digest. None if the dataset did not reach so far."""
        number = 0
        for at, size, count in zip(corner, self.chunks or (), self.grid):
            if at // size >= count:
                return None
            number = number * count + at // size
        return number

    def corner(self, number: int) -> Shape:
        places = np.unravel_index(number, self.grid)
        return tuple(int(at) * size for at, size in zip(places, self.chunks or ()))

    def recorded(self, file: BinaryIO, corner: Shape = ()) -> bytes:
        if (number := self.number(corner)) is None:
            return ABSENT
        return read_at(file, self.digests_at + number * DIGEST_BYTES, DIGEST_BYTES)


class Body(NamedTuple):
    listing: bytes
    digests: bytes
    runs: Sequence[Span]  # of the chunks that have digests

    @property
    def size(self) -> int:
        """Of the whole inventory."""
        return _BODY_AT + len(self.listing) + len(self.digests)


def body(entries: Iterable[Entry], digests: bytes, runs: Sequence[Span]) -> Body:
    edges = [0, *itertools.chain(*runs)]
    said = {
        "objects": [it[:3] if it.definition is None else it[:6] for it in entries],
        "runs": [later - earlier for earlier, later in itertools.pairwise(edges)],
    }
    return Body(zlib.compress(json.dumps(said, separators=(",", ":")).encode()), digests, runs)


def pack(file: Any, ends: Ends, start: int, body: Body) -> bytes:
    """The inventory of a file that is otherwise finished, and has room for it at `start`."""
    structure = _structure(file, [*body.runs, (start, start + body.size)], ends.end)
    rest = body.listing + body.digests
    sizes = len(body.listing), len(body.digests)
    head = _HEAD.pack(VERSION, ends.base, ends.end, structure, digest(rest), *sizes)
    return _CHECK.pack(zlib.crc32(head)) + head + rest


def _structure(file: BinaryIO, skipped: Iterable[Span], end: int) -> bytes:
    """The digest of every byte that has no other."""
    summed, at = hashlib.sha256(), 0
    for start, stop in (*sorted(skipped), (end, end)):
        for place in range(at, start, _READ_BYTES):
            summed.update(read_at(file, place, min(start - place, _READ_BYTES)))
        at = stop
    return summed.digest()[:DIGEST_BYTES]


@dataclass(frozen=True)
class Inventory:
    base: int
    end: int
    entries: list[Entry]
    _structure: bytes
    _skipped: list[Span]
    _digests: bytes

    def fits(self, file: BinaryIO) -> bool:
        """Whether all but the chunks is still as it was written."""
        return _structure(file, self._skipped, self.end) == self._structure

    def places(self, wanted: bytes) -> Iterator[tuple[Entry, Shape]]:
        """Where a chunk with this digest was written."""
        numbers, key = self._sorted, np.frombuffer(wanted, np.uint64)[0]
        digests = np.frombuffer(self._digests, np.uint64)
        first, stop = (digests.searchsorted(key, side, numbers) for side in ("left", "right"))
        for number in numbers[first:stop].tolist():
            index = int(self._firsts.searchsorted(number, "right")) - 1
            yield self.entries[index], self.entries[index].corner(number - self._firsts[index])

    def __contains__(self, wanted: object) -> bool:
        return isinstance(wanted, bytes) and any(self.places(wanted))

    @cached_property
    def _sorted(self) -> Any:
        return np.frombuffer(self._digests, np.uint64).argsort()

    @cached_property
    def _firsts(self) -> Any:
        return np.cumsum([0, *(it.digest_count for it in self.entries)])


def read(file: BinaryIO, ends: Ends, address: int) -> Inventory:
    start, damaged = ends.base + address, "its inventory is damaged"
    expect(start + _BODY_AT <= ends.size, damaged)
    data = read_at(file, start, _BODY_AT)
    expect(_CHECK.unpack_from(data)[0] == zlib.crc32(head := data[_CHECK.size :]), damaged)
    version, base, end, structure, summed, listed, size = _HEAD.unpack(head)
    if version > VERSION:
        raise UnsupportedStreamError(f"an inventory of version {version} needs a newer boundpack")
    expect((stop := start + _BODY_AT + listed + size) <= ends.size, damaged)
    expect(digest(rest := read_at(file, start + _BODY_AT, listed + size)) == summed, damaged)
    said, entries, at = json.loads(zlib.decompress(rest[:listed])), [], stop - size
    for fields in said["objects"]:
        entry = Entry(*(tuple(it) if isinstance(it, list) else it for it in fields))  # type: ignore[arg-type]
        entries.append(entry._replace(digests_at=at))
        at += entry.digest_count * DIGEST_BYTES
    edges = [*itertools.accumulate(said["runs"])]
    skipped = [*zip(edges[::2], edges[1::2]), (start, stop)]
    return Inventory(base, end, entries, structure, skipped, rest[listed:])
