"""Reads a variable in boxes that cut across its chunks, in time that is linear in its size.

From maps to time series, each box would decode every chunk of the source. So the source is read
once, and sorted by box into a scratch file.
"""

import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import IO

import numpy as np

from ..._util.boxes import Box, Shape, as_key, cover, cut, shape_of, whole, within
from ..._util.dtypes import Array
from .dataset import Piece, Variable, given
from .files import Files

_MAX_DECODINGS = 2  # of each source chunk, on average, before sorting pays
_READ_BYTES = 1 << 26


def for_boxes(variable: Variable, boxes: Sequence[Box], files: Files) -> Variable:
    """The same variable, cheap to read in these boxes, which must tile it evenly."""
    if len(boxes) < 2 or not variable.grain or variable.dtype.hasobject:
        return variable
    tile = shape_of(boxes[0])
    if _decodings(variable.shape, variable.grain, tile) <= _MAX_DECODINGS:
        return variable
    return replace(variable, piece=_Sorted(variable, tile, files).piece, grain=tile)


def _decodings(shape: Shape, grain: Shape, tile: Shape) -> float:
    def along(length: int, chunk: int, size: int) -> float:
        covers = (cover(side, [chunk], [length]) for side in cut(whole([length]), [size]))
        return sum(shape_of(it)[0] for it in covers) / length

    return prod(map(along, shape, grain, tile))


def _cells_before(box: Box, outer: Box) -> int:
    """In the boxes that come before it in C order, if a grid cuts `outer` into such boxes."""
    inner, extents = within(box, outer), shape_of(outer)
    return sum(
        prod(shape_of(box)[:axis]) * side.start * prod(extents[axis + 1 :])
        for axis, side in enumerate(inner)
    )


class _Sorted:
    """The file holds tile after tile, and each of those as its shares of the source's boxes."""

    def __init__(self, variable: Variable, tile: Shape, files: Files) -> None:
        self._variable, self._tile, self._files = variable, tile, files
        self._sources = variable.boxes(most=_READ_BYTES)

    @cached_property
    def _file(self) -> IO[bytes]:
        variable = self._variable
        file = tempfile.TemporaryFile(dir=self._files.scratch_folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        for source in self._sources:
            values = variable.read(self._files, source)
            for share in cut(source, self._tile):
                self._seek(file, share)
                cells = np.ascontiguousarray(values[as_key(within(share, source))], variable.dtype)
                file.write(cells.reshape(-1).view(np.uint8).data)
        return file

    def _seek(self, file: IO[bytes], share: Box) -> None:
        shape = self._variable.shape
        tile = cover(share, self._tile, shape)
        before = _cells_before(tile, whole(shape)) + _cells_before(share, tile)
        file.seek(before * self._variable.dtype.itemsize)

    def piece(self, box: Box) -> Piece:
        """No other machine has the file, so the piece carries its values."""
        variable, file = self._variable, self._file
        outer = cover(box, self._tile, variable.shape)
        values: Array = np.empty(shape_of(outer), variable.dtype)
        for tile in cut(outer, self._tile):
            for share in cut(tile, shape_of(self._sources[0])):
                self._seek(file, share)
                data = file.read(prod(shape_of(share)) * variable.dtype.itemsize)
                values[within(share, outer)] = np.ndarray(shape_of(share), variable.dtype, data)
        return given(values[within(box, outer)])
