"""The descriptor of a coded part: everything but its blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..binary import Reader, Writer
from ..errors import expect
from .band import Geometry, read_block_shape
from .boxes import BATCH, Shape, Z
from .dtypes import working_type
from .grid import Grid
from .header import Header
from .layer import WORDS, Layer
from .learned.use import TABLES, Finder, ModelName, ModelUse
from .pyramid import Pyramid
from .sparse import Sparse
from .view import View

STORED, CODED = 0, 1  # the kinds of part
_WAVELET, _CLASSES, _CORRECTIONS, _PATCHES, _NUDGES = 1, 2, 4, 8, 16
MOST_NUDGES = 1 << 20
_SHARED_BY_BATCH, _SHARED_BY_Z, _FIRST_IS_MASK = 1, 2, 4


class Errors(NamedTuple):
    """What the encoder measured on the decoded part. The decoder does not use it."""

    cells: int  # those that count: finite, not kept and not masked
    largest: float = 0.0
    rms: float = 0.0
    largest_share: float = 0.0  # of the value, under a pointwise bound

    def write(self, writer: Writer, header: Header) -> None:
        if header.mode != "lossless":
            writer.unsigned(self.cells)
            writer.real(self.largest)
            writer.real(self.rms)
        if header.mode == "pointwise_error":
            writer.real(self.largest_share)

    @classmethod
    def read(cls, reader: Reader, header: Header) -> Self:
        if header.mode == "lossless":
            return cls(0)
        cells, count = reader.unsigned(), 2 + (header.mode == "pointwise_error")
        errors = [reader.real() for _ in range(count)]
        expect(all(isfinite(error) and error >= 0 for error in errors), "an error is no number")
        return cls(cells, *errors)


@dataclass(frozen=True)
class Classes:
    """Cells of class c > 0 are holes in the values, and decode to palette[c - 1].

    The band has length one along the batch or z axis if it is the same all along it.
    """

    palette: tuple[int, ...]
    first_is_mask: bool  # whether class 1 is a masked array's mask
    layer: Layer

    @property
    def geometry(self) -> Geometry:
        return self.layer.bands[0].geometry

    def write(self, writer: Writer, size: int) -> None:
        shape, block, _ = self.geometry
        flags = _SHARED_BY_BATCH * (shape[BATCH] == 1) + _SHARED_BY_Z * (shape[Z] == 1)
        writer.unsigned(flags + _FIRST_IS_MASK * self.first_is_mask, *block[1:], len(self.palette))
        for pattern in self.palette:
            writer.fixed(pattern, size)
        self.layer.write(writer)

    @classmethod
    def read(cls, reader: Reader, shape: Shape, size: int) -> Self:
        flags, block = reader.unsigned(7), read_block_shape(reader)
        palette = tuple(reader.fixed(size) for _ in range(reader.unsigned(255, least=1)))
        batch = 1 if flags & _SHARED_BY_BATCH else shape[BATCH]
        depth = 1 if flags & _SHARED_BY_Z else shape[Z]
        layer = Layer.read(reader, [Geometry((batch, depth, *shape[2:]), block, True)])
        band = layer.bands[0]
        expect(band.low >= 0 and band.high <= len(palette), "a class is not in the palette")
        return cls(palette, flags & _FIRST_IS_MASK > 0, layer)


def word_geometries(grid: Grid, shape: Shape, block: Shape) -> list[Geometry]:
    """The bands of a lattice part."""
    return [Geometry(shape, block, True)] * grid.words


def nudge_geometries(grid: Grid) -> list[Geometry]:
    """For each point, the low and high word of what to add to its bit pattern."""
    return [Geometry((1, 1, 1, grid.last + 1), (1, 1, 1, 8192), True)] * 2


@dataclass(frozen=True)
class Part:
    """Without a pyramid, the values' bands hold the grid's points themselves: a lattice."""

    errors: Errors
    view: View
    grid: Grid
    pyramid: Pyramid | None
    values: Layer
    classes: Classes | None
    corrections: Sparse | None
    patches: Sparse | None
    nudges: Layer | None = None

    @cached_property
    def layers(self) -> dict[str, Layer]:
        """In the order of their blocks."""
        others = {"classes": self.classes, "corrections": self.corrections, "patches": self.patches}
        layers = {"values": self.values} | {name: it.layer for name, it in others.items() if it}
        return layers | {"nudges": self.nudges} if self.nudges else layers

    def block_sizes(self) -> NDArray[np.int64]:
        return 2 * np.concatenate([layer.index[:, WORDS] for layer in self.layers.values()])

    def write(self, writer: Writer, header: Header) -> None:
        present = zip(
            (_WAVELET, _CLASSES, _CORRECTIONS, _PATCHES, _NUDGES),
            (self.pyramid, self.classes, self.corrections, self.patches, self.nudges),
        )
        writer.unsigned(CODED)
        self.values.model_name.write(writer)
        writer.unsigned(sum(flag for flag, it in present if it))
        self.errors.write(writer, header)
        writer.unsigned(*(role for role, n in zip(self.view.roles, self.view.part_shape) if n > 1))
        self.grid.write(writer)
        if self.pyramid:
            self.pyramid.write(writer)
        else:
            writer.unsigned(*self.values.bands[0].geometry.block[1:])
        self.values.write(writer)
        if self.classes:
            self.classes.write(writer, header.dtype.itemsize)
        for sparse in (self.corrections, self.patches):
            if sparse:
                sparse.write(writer)
        if self.nudges:
            self.nudges.write(writer)

    @classmethod
    def read(cls, reader: Reader, header: Header, part_shape: Shape, find: Finder) -> Self:
        """Reads on from just after the part's kind."""
        name, flags = ModelName.read(reader), reader.unsigned(31)
        errors = Errors.read(reader, header)
        view = View(part_shape, tuple(reader.unsigned(3) if n > 1 else 0 for n in part_shape))
        grid = Grid.read(reader, working_type(header.dtype))
        pyramid = Pyramid.read(reader, view.shape) if flags & _WAVELET else None
        expect(grid.words == 1 or not pyramid, "a pyramid's grid has more than one word")
        expect(pyramid or not flags & _CORRECTIONS, "a lattice has corrections")
        if pyramid:
            geometries: Sequence[Geometry] = pyramid.geometries
        else:
            geometries = word_geometries(grid, view.shape, read_block_shape(reader))
        use = None if name == TABLES else ModelUse.read(reader, name, find, geometries)
        values = Layer.read(reader, geometries, use)
        size = header.dtype.itemsize
        classes = Classes.read(reader, view.shape, size) if flags & _CLASSES else None
        corrections = Sparse.read(reader, view.shape) if flags & _CORRECTIONS else None
        patches = Sparse.read(reader, view.shape) if flags & _PATCHES else None
        nudges = None
        if flags & _NUDGES:
            expect(not pyramid and grid.words == 1 and grid.last < MOST_NUDGES, "misplaced nudges")
            nudges = Layer.read(reader, nudge_geometries(grid))
        return cls(errors, view, grid, pyramid, values, classes, corrections, patches, nudges)
