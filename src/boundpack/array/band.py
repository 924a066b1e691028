"""A band: four-dimensional integers, cut into blocks that share one predictor."""

from collections.abc import Sequence
from enum import IntEnum
from operator import le
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..binary import Reader
from ..errors import expect
from .boxes import Shape, Y, Z, ceil_div

Offset = tuple[int, int, int]  # dz, dy, dx

# The neighbours that a predictor may weigh.
_NEAR = [
    *[(0, 0, -1), (0, -1, 0), (0, -1, -1), (0, -1, 1), (0, 0, -2), (0, -2, 0)],
    *[(0, -1, -2), (0, -2, -1), (0, -2, 1), (0, -2, -2), (0, -2, 2)],
]
_BEHIND = [
    *[(-1, 0, 0), (-1, 0, -1), (-1, -1, 0), (-1, -1, -1), (-1, 0, 1), (-1, 1, 0)],
    *[(-1, -1, 1), (-1, 1, -1), (-1, 1, 1), (-1, 0, -2), (-1, -2, 0)],
]
_FAR = [(0, 0, -3), (0, -3, 0), (0, -1, -3), (0, -3, -1), (0, -3, 1)]
_NEAREST = _NEAR[:4]


class Layout(IntEnum):
    LINE, SHEET, VOLUME = range(3)


STENCILS: dict[Layout, list[Offset]] = {
    Layout.LINE: [(0, 0, -back) for back in range(1, 17)],
    Layout.SHEET: _NEAR + _FAR,
    Layout.VOLUME: _NEAREST + _BEHIND[:4] + _NEAR[4:] + _BEHIND[4:],
}
_STENCIL_ARRAYS = [np.array(STENCILS[layout], np.int32) for layout in Layout]
# How much each neighbour's magnitude counts in a cell's scale.
SCALE_WEIGHTS: dict[Layout, dict[Offset, int]] = {
    Layout.LINE: dict(zip(STENCILS[Layout.LINE], [3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1])),
    Layout.SHEET: dict(zip(_NEAR, [4, 4, 2, 2, 2, 2])),
    Layout.VOLUME: dict(zip(_NEAREST + _BEHIND[:1] + _BEHIND[4:6], [4, 4, 1, 2, 3, 1, 1])),
}

# Those that a model sees. The likeliest to matter come first, so that it can serve all layouts.
NEIGHBOURS: dict[Layout, list[Offset]] = {
    layout: [STENCILS[layout][tap] for tap in taps]
    for layout, taps in {
        Layout.LINE: range(16),
        Layout.SHEET: (0, 1, 3, 2, 4, 5, 8, 6, 7, 10, 9, 11, 12, 15, 13, 14),
        Layout.VOLUME: (0, 1, 4, 3, 2, 15, 16, 5, 6, 8, 9, 19, 12, 7, 18, 17),
    }.items()
}

# The largest blocks of each layout, as (batch, z, y, x).
LARGEST_LINE = (1, 1, 1, 1 << 18)
LARGEST_SHEET = (1, 1, 1024, 1024)
LARGEST_VOLUME = (1, 256, 32, 128)

LANES, SKEW = 32, 2  # and the steps by which each lane trails the one before
LEAST_PRECISION, MOST_PRECISION = 4, 16
NARROW_SPAN = 1 << 13  # a band with a shorter range has a model that fits 16 bits
NARROW_CAP, WIDE_CAP = 511, 1 << 23  # on a residual, where it counts for a scale
WEIGHT_BITS = 22  # sign included


class Schedule(NamedTuple):
    lanes: int
    steps: int


class Geometry(NamedTuple):
    shape: Shape
    block: Shape
    anchored: bool  # whether the values have a level to follow, or gather around zero

    @property
    def layout(self) -> Layout:
        return _layout_of(self.block)

    @property
    def stencil(self) -> NDArray[np.int32]:
        return _STENCIL_ARRAYS[self.layout]

    @property
    def blocks(self) -> int:
        (batch, depth, height, width), (b, z, y, x) = self.shape, self.block
        return -(-batch // b) * -(-depth // z) * -(-height // y) * -(-width // x)

    @property
    def schedule(self) -> Schedule:
        """Of the first block, if its last pass were full. No other has more lanes or steps."""
        batches, depth, height, width = map(min, self.block, self.shape)
        if self.layout is Layout.LINE:
            period = length = min(max(256, ceil_div(width, LANES)), width)
            lanes, passes = ceil_div(width, length), 1
        elif self.layout is Layout.SHEET:
            period, length = max(width + 3, SKEW * LANES), width
            lanes, passes = min(height, LANES), ceil_div(height, LANES)
        else:
            period, length, lanes, passes = max(width + 2, 4), width, height, depth
        return Schedule(lanes, batches * ((passes - 1) * period + SKEW * (lanes - 1) + length))

    def with_batches(self, batches: int) -> "Geometry":
        return self._replace(block=(batches, *self.block[1:]))


class Band(NamedTuple):
    """All values lie from `low` to `high`. If those are equal, the band has no blocks."""

    geometry: Geometry
    low: int
    high: int
    precision: int = 0  # the weights' fraction bits; 0 if there are no weights
    weights: Sequence[int] = ()

    @property
    def blocks(self) -> int:
        return self.geometry.blocks if self.low < self.high else 0

    def native(self) -> Any:
        shape, block, anchored = self.geometry
        return _native.Band(
            shape, block, self.low, self.high, anchored, self.precision, self.weights
        )


def _layout_of(block: Sequence[int]) -> Layout:
    if block[Z] > 1:
        return Layout.VOLUME
    return Layout.SHEET if block[Y] > 1 else Layout.LINE


def largest_block(block: Sequence[int]) -> Shape:
    """The limit on blocks of this one's layout."""
    return (LARGEST_LINE, LARGEST_SHEET, LARGEST_VOLUME)[_layout_of(block)]


def read_block_shape(reader: Reader) -> Shape:
    block = 1, reader.unsigned(least=1), reader.unsigned(least=1), reader.unsigned(least=1)
    expect(all(map(le, block, largest_block(block))), "a block is too large")
    return block
