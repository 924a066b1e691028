"""The order in which a block's lanes meet its cells."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ....ir import Value, maximum, minimum, select
from ....ir.kernel import WARP, Array, KernelBuilder
from .constants import SKEW, Layout


class Share(NamedTuple):
    """A box within a block, and an array that has its cells."""

    start: list[Value]
    shape: list[Value]
    corner: Value  # where the block's first cell would be
    z_stride: Value
    y_stride: Value


class Order:
    def __init__(self, k: KernelBuilder, layout: Layout, shape: list[Value]) -> None:
        self.k, self.layout, self.shape = k, layout, shape
        depth, height, width = shape
        self.cells = depth * height * width
        if layout is Layout.LINE:
            self.row_length = maximum(width + WARP - 1 >> 5, 256)
            self.rows = (width + self.row_length - 1) // self.row_length
            self.period = self.row_length + 4 * WARP  # never reached
        else:
            self.row_length, self.rows = width, depth * height
            volume = layout is Layout.VOLUME
            self.period = maximum(width + 2, 4) if volume else maximum(width + 3, SKEW * WARP)
        self.lanes = height if layout is Layout.VOLUME else minimum(self.rows, WARP)

    def steps(self, lane: Value) -> Value:
        """The step after a lane's last cell; 0 if it has none."""
        last_pass = (self.rows - 1 - lane) // self.lanes
        length = self.row_length
        if self.layout is Layout.LINE:
            length = minimum(length, self.cells - lane * length)
        return select(lane < self.lanes, last_pass * self.period + SKEW * lane + length, 0)

    def all_steps(self) -> Value:
        # A line's last row may be short, so that the one before it ends later.
        lanes = ((self.rows - 1) % self.lanes, self.lanes - 1, maximum(self.lanes - 2, 0))
        return maximum(self.steps(lanes[0]), maximum(*map(self.steps, lanes[1:])))


class Predictor(NamedTuple):
    low: Value
    high: Value
    anchored: Value
    precision: Value
    weights: Array  # for each tap of the stencil
    seed: Value


class PredictedBlock(Order, ABC):
    """What the decoder's blocks and the encoder's have in common."""

    predictor: Predictor

    @abstractmethod
    def classes(self) -> Share: ...

    @abstractmethod
    def is_hole(self, place: Value) -> Value: ...
