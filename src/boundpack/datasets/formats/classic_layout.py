"""Where the values lie in a netCDF 3 file.

The library parses the whole header whenever it opens one, and a join of many files would have it
open each again for every variable.
"""

import os
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..._util.boxes import Box, Shape, as_key, cut, shape_of, whole
from ..._util.dtypes import Array, DType

_TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))  # by nc_type
_READ_BYTES = 1 << 22  # at a time
_GAP_BYTES = 1 << 12  # a longer one is stepped over


class Layout(NamedTuple):
    """Of one variable."""

    path: str
    start: int
    strides: Shape  # in bytes
    dtype: DType  # big-endian

    def extent(self, shape: Shape) -> int:
        """The bytes from the first of such a box of cells to its last."""
        steps = ((n - 1) * stride for n, stride in zip(shape, self.strides))
        return 0 if 0 in shape else sum(steps) + self.dtype.itemsize

    def read(self, box: Box) -> Array:
        values = np.empty(shape_of(box), self.dtype.newbyteorder("="))
        shape, start = values.shape, sum(side.start * it for side, it in zip(box, self.strides))
        with open(self.path, "rb") as file:
            for part in cut(whole(shape), self._at_once(shape)) if values.size else ():
                offset = sum(side.start * it for side, it in zip(part, self.strides))
                file.seek(self.start + start + offset)
                cells = values[as_key(part)]
                if len(data := file.read(extent := self.extent(cells.shape))) < extent:
                    raise ValueError("it has been cut short")
                cells[...] = np.ndarray(cells.shape, self.dtype, data, 0, self.strides)
        return values

    def _at_once(self, shape: Shape) -> Shape:
        """The part of a box that one read takes, with the gaps in it."""
        tile = [1] * len(shape)
        for axis in reversed(range(len(shape))):
            if shape[axis] > 1 and self.strides[axis] - self.extent(tuple(tile)) > _GAP_BYTES:
                break
            tile[axis] = min(max(_READ_BYTES // self.strides[axis], 1), shape[axis])
            if tile[axis] < shape[axis]:
                break
        return tuple(tile)


def layouts(path: str, variables: Mapping[str, Any]) -> dict[str, Layout]:
    """`variables` are the library's, which has found the header to be valid."""
    with open(path, "rb") as file:
        starts = _starts(file)
    growing = {k: it for k, it in variables.items() if it.ndim and it.get_dims()[0].isunlimited()}
    sizes = [prod(it.shape[1:]) * it.dtype.itemsize for it in growing.values()]
    record = sizes[0] if len(sizes) == 1 else sum(map(_padded, sizes))
    found = {}
    for (name, it), start in zip(variables.items(), starts, strict=True):
        shape, dtype = it.shape, it.dtype.newbyteorder(">")
        strides = [prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
        if name in growing:
            strides[0] = record
        found[name] = Layout(path, start, tuple(strides), dtype)
    return found


def _padded(size: int) -> int:
    return size + -size % 4


def _starts(file: BinaryIO) -> list[int]:
    """Of each variable's values, by the format's specification."""
    version = file.read(4)[3]
    count_bytes, offset_bytes = (8 if version == 5 else 4), (4 if version == 1 else 8)

    def number(size: int = count_bytes) -> int:
        if len(data := file.read(size)) < size:
            raise ValueError("it is cut short within its header")
        return int.from_bytes(data, "big")

    def skip(size: int) -> None:
        file.seek(_padded(size), os.SEEK_CUR)

    def named_entries() -> Iterator[None]:
        number(4)  # the list's tag
        for _ in range(number()):
            skip(number())
            yield

    def skip_attributes() -> None:
        for _ in named_entries():
            skip(_TYPE_BYTES[number(4)] * number())

    number()  # of records
    for _ in named_entries():
        number()  # the dimension's length
    skip_attributes()
    starts = []
    for _ in named_entries():
        skip(number() * count_bytes)  # its dimensions
        skip_attributes()
        skip(4 + count_bytes)  # its type and size
        starts.append(number(offset_bytes))
    return starts
