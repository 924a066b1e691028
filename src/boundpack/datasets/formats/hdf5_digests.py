"""Checksums of what an HDF5 object says, which stay the same wherever in the file it lies."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from h5py import h5a, h5t

from ..._util.boxes import Shape, cut, whole
from ..._util.dtypes import Array
from . import hdf5_cells
from .hdf5_record import ABSENT
from .hdf5_references import Paths, attribute_names, identity
from .hdf5_sources import filters
from .hdf5_types import describe, row_dtype
from .inventory import DIGEST_BYTES

_DERIVED = (b"REFERENCE_LIST", b"_Netcdf4Dimid", b"_Netcdf4Coordinates")  # netCDF rewrites these
_READ_BYTES = 1 << 24


def address_of(node: Any) -> int:
    """Its low 32 bits, which are all that h5py gives in one piece on every system."""
    return int(identity(node.id)[1][0]) & 0xFFFF_FFFF


def of_definition(array: Any) -> int:
    said = describe(array.id.get_type()), array.chunks, array.ndim, [*filters(array).items()]
    return zlib.crc32(json.dumps(said).encode())


def of_attributes(node: Any, paths: Paths) -> int:
    summed = 0
    for name in sorted({*attribute_names(node)} - {*_DERIVED}):
        attribute = h5a.open(node.id, name)
        datatype, shape = attribute.get_type(), attribute.shape
        kind, size = datatype.get_class(), datatype.get_size()
        summed = zlib.crc32(b"%b\0%d %a" % (name, kind, shape), summed)
        if shape is None:
            continue
        if kind in (h5t.INTEGER, h5t.FLOAT) or (
            kind == h5t.STRING and not datatype.is_variable_str()
        ):
            attribute.read(cells := np.zeros(shape, f"V{size}"), datatype)
        else:
            cells = hdf5_cells.as_plain(hdf5_cells.read(attribute), _namer(paths))
        for data in _bytes(cells):
            summed = zlib.crc32(data, summed)
    return summed


def of_values(array: Any, shape: Shape, paths: Paths) -> bytes:
    """Of the cells within `shape`."""
    if array.shape is None or not array.id.get_storage_size():
        return ABSENT
    summed = hashlib.sha256()
    for cells in read_all(array, shape):
        for data in _bytes(hdf5_cells.as_plain(cells, _namer(paths))):
            summed.update(data)
    return summed.digest()[:DIGEST_BYTES]


def read_all(array: Any, shape: Shape) -> Iterator[Array]:
    """In C order, a part at a time."""
    tile, room = list(shape), _READ_BYTES // max(array.id.get_type().get_size(), 8)
    for axis in reversed(range(len(shape))):
        tile[axis] = max(min(room, shape[axis]), 1)
        room = room // tile[axis] if tile[axis] == shape[axis] else 1
    return (hdf5_cells.read(array.id, box) for box in cut(whole(shape), tile))


def _namer(paths: Paths) -> Callable[[Any], str]:
    def name(reference: Any) -> str:
        with suppress(LookupError):
            return paths.text(reference)
        return "nowhere"

    return name


def _bytes(cells: Array) -> Iterator[bytes]:
    """Cell by cell, so that it does not matter how they are read."""
    if not cells.dtype.hasobject:
        yield cells.astype(cells.dtype.newbyteorder("<"), copy=False).tobytes()
    elif cells.dtype.names:
        for cell in cells.reshape(-1, 1):
            for name in cells.dtype.names:
                yield from _bytes(cell[name])
    elif row_dtype(cells.dtype) is None:
        yield b"".join((it.encode() if isinstance(it, str) else it) + b"\0" for it in cells.flat)
    else:
        for row in cells.flat:
            yield b"%d:" % len(row)
            yield from _bytes(row)
