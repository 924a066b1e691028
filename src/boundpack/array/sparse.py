"""Sparse lists of amounts to add to single cells: a part's corrections and its patches."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..binary import Reader, Writer
from ..errors import expect
from .band import Geometry, read_block_shape
from .boxes import TASK_CELLS, Box, Shape, X, cut, shape_of, split, start_of, tile_counts
from .dtypes import Array
from .layer import Layer, LoadedLayer

_BLOCK = (1, 1, 1, 8192)


def list_geometries(count: int) -> list[Geometry]:
    """Signed gaps between the cells, then the low and high words of each amount's size less one."""
    return [Geometry((1, 1, 1, count), _BLOCK, False)] * 3


@dataclass(frozen=True)
class Sparse:
    """Entries are listed tile by tile, so that a region needs only its own."""

    shape: Shape
    tile: Shape
    bounds: NDArray[np.int64]  # tile t owns the entries from bounds[t] to bounds[t + 1]
    layer: Layer

    def pieces(self, box: Box) -> list[tuple[Box, Box]]:
        """Pieces of `box` whose tiles follow one another, each with its box of the lists."""
        if shape_of(box)[2:] == self.shape[2:]:
            pieces = split(box, self.tile, 4 * TASK_CELLS)
        else:
            pieces = cut(box, (*self.tile[:X], self.shape[X]))
        spans = [
            slice(
                int(self.bounds[self._tile_at(start_of(piece))]),
                int(self.bounds[self._tile_at([side.stop - 1 for side in piece]) + 1]),
            )
            for piece in pieces
        ]
        leading = (slice(0, 1),) * 3
        return [(piece, (*leading, s)) for piece, s in zip(pieces, spans) if s.start < s.stop]

    def mark(self, wanted: NDArray[np.bool_], box: Box) -> None:
        for _, entries in self.pieces(box):
            for number in range(3):
                self.layer.mark(wanted, number, entries)

    def add(self, loaded: LoadedLayer, piece: Box, entries: Box, target: Array) -> None:
        """Adds one piece's amounts to `target`, which holds that piece."""
        lists = np.empty((3, *shape_of(entries)), np.int32)
        for number in range(3):
            loaded.decode(number, entries, lists[number])
        _native.scatter(
            self.shape, self.tile, self.bounds, entries[X].start, lists, start_of(piece), target
        )

    def _tile_at(self, cell: Shape | list[int]) -> int:
        number = 0
        for place, size, count in zip(cell, self.tile, tile_counts(self.shape, self.tile)):
            number = number * count + place // size
        return number

    def write(self, writer: Writer) -> None:
        writer.unsigned(*self.tile[1:])
        writer.numbers(np.diff(self.bounds))
        self.layer.write(writer)

    @classmethod
    def read(cls, reader: Reader, shape: Shape) -> Self:
        tile = read_block_shape(reader)
        counts = reader.numbers(prod(tile_counts(shape, tile)), prod(tile))
        bounds = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(counts, out=bounds[1:])
        expect(0 < bounds[-1] <= prod(shape), "a sparse list has an impossible length")
        return cls(shape, tile, bounds, Layer.read(reader, list_geometries(int(bounds[-1]))))
