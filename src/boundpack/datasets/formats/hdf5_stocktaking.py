"""Makes the inventory of an HDF5 or netCDF-4 store as it is written."""

from array import array as packed
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from ..._util.boxes import Shape
from . import hdf5_calls, hdf5_comments, hdf5_digests, hdf5_record
from .hdf5_record import ABSENT, Body, Entry, Span
from .hdf5_references import Paths
from .hdf5_seal import read_ends, seal
from .hdf5_sources import filters
from .inventory import DIGEST_BYTES, digest


class _Digests:
    """Of one dataset's chunks."""

    def __init__(self, array: Any) -> None:
        self._entry = Entry("", 0, 0, 0, array.shape, array.chunks)
        self.data = bytearray(ABSENT * self._entry.digest_count)

    def add(self, corner: Shape, chunk: bytes) -> None:
        number = self._entry.number(corner)
        assert number is not None
        self.data[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES] = digest(chunk)


class Stocktaking:
    def __init__(self) -> None:
        self._streams: dict[Any, _Digests] = {}  # by dataset

    def add(self, array: Any, corner: Shape, stream: bytes) -> None:
        """Which spares reading it back."""
        if array not in self._streams:
            self._streams[array] = _Digests(array)
        self._streams[array].add(corner, stream)

    def close(self, file: Any) -> None:
        """Lists a file to which nothing more will be written, and keeps room in it for that."""
        paths, entries, digests, spans = Paths(file), [], list[bytes](), packed("q")
        for path, node in paths.nodes.items():
            attributes = hdf5_digests.of_attributes(node, paths)
            entry = Entry(path, hdf5_digests.address_of(node), attributes)
            if isinstance(node, h5py.Dataset):
                definition, shape = hdf5_digests.of_definition(node), node.shape or ()
                entry = entry._replace(definition=definition, shape=shape)
                # Only with a filter has a chunk a checksum, which tells an edit from damage.
                if filters(node):
                    entry = entry._replace(chunks=node.chunks)
                    digests.append(self._of_chunks(node, spans))
                else:
                    digests.append(hdf5_digests.of_values(node, shape, paths))
            entries.append(entry)
        self._body: Body = hdf5_record.body(entries, b"".join(digests), _merged(spans))
        self._start = _reserve(file, self._body.size)
        hdf5_comments.point_to_inventory(file, self._start - file.userblock_size)

    def _of_chunks(self, array: Any, spans: "packed[int]") -> bytes:
        digests, unknown = self._streams.get(array), []

        def visit(chunk: Any) -> None:
            spans.extend((chunk.byte_offset, chunk.byte_offset + chunk.size))
            if not digests:
                unknown.append(chunk.chunk_offset)

        array.id.chunk_iter(visit)
        digests = digests or _Digests(array)
        for corner in unknown:
            digests.add(corner, array.id.read_direct_chunk(corner)[1])
        return bytes(digests.data)

    def write(self, raw: Any) -> None:
        """Once HDF5 has closed the file."""
        ends = read_ends(raw)
        inventory = hdf5_record.pack(raw, ends, self._start, self._body)
        for place, data in (self._start, inventory), (ends.end, seal(self._start - ends.base)):
            raw.seek(place)
            raw.write(data)


def _merged(spans: "packed[int]") -> list[Span]:
    """Those that touch become one."""
    starts, stops = np.sort(np.frombuffer(spans, np.int64).reshape(-1, 2), axis=0).T
    apart = np.flatnonzero(starts[1:] != stops[:-1])
    firsts, lasts = [*starts[:1], *starts[apart + 1]], [*stops[apart], *stops[-1:]]
    return [(int(first), int(last)) for first, last in zip(firsts, lasts)]


def _reserve(file: Any, size: int) -> int:
    """Where a dataset begins that has no name, and so is in no listing and in no copy."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5d.FILL_TIME_NEVER)
    properties.set_obj_track_times(False)
    hdf5_calls.expect_no_attributes(properties)
    room = h5d.create(file.id, None, h5t.STD_U8LE, h5s.create_simple((size,)), properties)
    hdf5_calls.keep(room)
    return int(room.get_offset())
