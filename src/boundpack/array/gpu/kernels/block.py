"""The block that a workgroup decodes: where it lies, and the order of its cells."""

from copy import copy
from typing import Generic, NamedTuple

from ....ir import Value, clamp, maximum, minimum, select
from ....ir.kernel import WARP
from .constants import SKEW, Layout
from .tasks import Field, TaskBuilder, read_record, unravel


class Window(NamedTuple, Generic[Field]):
    """The box of a band that is wanted. Its blocks are a task's workgroups, in C order."""

    target: Field  # where its cells go, in C order
    batch: Field
    z: Field
    y: Field
    x: Field
    depth: Field
    height: Field
    width: Field
    band_depth: Field
    band_height: Field
    band_width: Field
    block_depth: Field
    block_height: Field
    block_width: Field


class Holes(NamedTuple, Generic[Field]):
    origin: Field  # where the class of the band's first cell would be
    batch_stride: Field
    z_stride: Field
    y_stride: Field


class BandJob(NamedTuple, Generic[Field]):
    window: Field
    weights: Field  # one for each tap of the stencil
    records: Field
    entries: Field
    holes: Field
    spill: Field  # room for each block's history, where workgroup memory is too small
    low: Field
    high: Field
    cap: Field
    anchored: Field
    precision: Field
    step: Field
    bias: Field


class BlockRecord(NamedTuple, Generic[Field]):
    start: Field  # in 16-bit words; negative for a block that is not wanted
    words: Field
    states: Field
    seed: Field


class Share(NamedTuple):
    """A box within a block, and an array in scratch memory that has its cells."""

    start: list[Value]
    shape: list[Value]
    corner: Value  # where the block's first cell would be
    z_stride: Value
    y_stride: Value


class Block:
    def __init__(self, k: TaskBuilder, layout: Layout) -> None:
        self.k, self.layout = k, layout
        self.job: BandJob[Value] = read_record(BandJob, k.job)[0]
        self.weights = k.plan.after(self.job.weights)
        record = k.plan.after(self.job.records + k.item * len(BlockRecord._fields))
        self.record: BlockRecord[Value] = read_record(BlockRecord, record)[0]
        self.span = (self.job.high - self.job.low).unsigned
        self.window: Window[Value] = read_record(Window, k.plan.after(self.job.window))[0]
        self._locate(self.window)

        depth, height, width = self.shape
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

    def _locate(self, window: Window[Value]) -> None:
        starts, extents = (
            (window.z, window.y, window.x),
            (window.depth, window.height, window.width),
        )
        lengths = window.band_depth, window.band_height, window.band_width
        sizes = window.block_depth, window.block_height, window.block_width
        firsts = [start // size for start, size in zip(starts, sizes)]
        counts = [
            (start + extent - 1) // size - first + 1
            for start, extent, size, first in zip(starts, extents, sizes, firsts)
        ]
        batch, *places = unravel(self.k.item, counts)
        origin = [(first + place) * size for first, place, size in zip(firsts, places, sizes)]
        self.origin = [window.batch + batch, *origin]
        self.shape = [minimum(size, n - at) for size, n, at in zip(sizes, lengths, origin)]
        skipped = [maximum(start - at, 0) for start, at in zip(starts, origin)]
        ends = [start + extent - at for start, extent, at in zip(starts, extents, origin)]
        kept = [minimum(end, n) - skip for end, n, skip in zip(ends, self.shape, skipped)]
        corner = batch
        for extent, at, start in zip(extents, origin, starts):
            corner = corner * extent + at - start
        strides = window.height * window.width, window.width
        self.wanted = Share(skipped, kept, window.target + corner, *strides)

    def in_batch(self, batch: Value, wanted: Value) -> "Block":
        """The same cells of another batch, none of which are kept unless it is wanted."""
        moved, (start, shape, corner, *strides) = copy(self), self.wanted
        corner += (batch - self.origin[0]) * self.window.depth * strides[0]
        moved.origin = [batch, *self.origin[1:]]
        moved.wanted = Share(start, [*shape[:2], select(wanted, shape[2], 0)], corner, *strides)
        return moved

    def classes(self) -> Share:
        holes: Holes[Value] = read_record(Holes, self.k.plan.after(self.job.holes))[0]
        batch, z, y, x = self.origin
        corner = batch * holes.batch_stride + z * holes.z_stride + y * holes.y_stride + x
        start = [self.k.constant(0)] * 3
        return Share(start, self.shape, holes.origin + corner, holes.z_stride, holes.y_stride)

    def steps(self, lane: Value) -> Value:
        """The step after a lane's last cell; 0 if it has none."""
        last_pass = (self.rows - 1 - lane) // self.lanes
        length = self.row_length
        if self.layout is Layout.LINE:
            length = minimum(length, self.cells - lane * length)
        return select(lane < self.lanes, last_pass * self.period + SKEW * lane + length, 0)

    def restored(self, value: Value) -> Value:
        return value * self.job.step + clamp(value, -1, 1) * self.job.bias

    def word(self, place: Value) -> Value:
        """Past the block's end, its last word again."""
        return self.k.stream[self.record.start + minimum(place, self.record.words - 1)]
