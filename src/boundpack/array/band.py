"""A band: four-dimensional integers, cut into blocks that share one predictor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from ..binary import Reader
from ..errors import expect
from .boxes import Shape, X, Y, Z

# The neighbours that a predictor may weigh, as (dz, dy, dx).
_NEAR = [
    *[(0, 0, -1), (0, -1, 0), (0, -1, -1), (0, -1, 1), (0, 0, -2), (0, -2, 0)],
    *[(0, -1, -2), (0, -2, -1), (0, -2, 1), (0, -2, -2), (0, -2, 2)],
]
_BEHIND = [
    *[(-1, 0, 0), (-1, 0, -1), (-1, -1, 0), (-1, -1, -1), (-1, 0, 1), (-1, 1, 0)],
    *[(-1, -1, 1), (-1, 1, -1), (-1, 1, 1), (-1, 0, -2), (-1, -2, 0)],
]
_FAR = [(0, 0, -3), (0, -3, 0), (0, -1, -3), (0, -3, -1), (0, -3, 1)]
LINE_STENCIL = np.array([(0, 0, -back) for back in range(1, 17)], np.int32)
SHEET_STENCIL = np.array(_NEAR + _FAR, np.int32)
VOLUME_STENCIL = np.array(_NEAR[:4] + _BEHIND[:4] + _NEAR[4:] + _BEHIND[4:], np.int32)

# The largest blocks of each layout, as (batch, z, y, x).
LARGEST_LINE = (1, 1, 1, 1 << 18)
LARGEST_SHEET = (1, 1, 1024, 1024)
LARGEST_VOLUME = (1, 256, 32, 128)

LEAST_PRECISION, MOST_PRECISION = 4, 16
NARROW_SPAN = 1 << 13  # a band with a shorter range has a model that fits 16 bits
WEIGHT_BITS = 22  # sign included


class Geometry(NamedTuple):
    shape: Shape
    block: Shape
    anchored: bool  # whether the values have a level to follow, or gather around zero

    @property
    def stencil(self) -> NDArray[np.int32]:
        if self.block[Z] > 1:
            return VOLUME_STENCIL
        return SHEET_STENCIL if self.block[Y] > 1 else LINE_STENCIL

    @property
    def blocks(self) -> int:
        (batch, depth, height, width), (_, z, y, x) = self.shape, self.block
        return batch * -(-depth // z) * -(-height // y) * -(-width // x)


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
        stencil = self.geometry.stencil
        return kernels.native.Band(
            shape, block, self.low, self.high, anchored, self.precision, stencil, self.weights
        )


def largest_block(block: Sequence[int]) -> Shape:
    """The limit on blocks of this one's layout."""
    if block[Z] > 1:
        return LARGEST_VOLUME
    return LARGEST_SHEET if block[Y] > 1 else LARGEST_LINE


def read_block_shape(reader: Reader) -> Shape:
    block = (1, *(reader.unsigned(least=1) for _ in (Z, Y, X)))
    expect(all(n <= most for n, most in zip(block, largest_block(block))), "a block is too large")
    return block
