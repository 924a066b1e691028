"""The block that a workgroup decodes: where its words and its cells lie."""

from copy import copy
from typing import NamedTuple

from ....ir import Value, clamp, maximum, minimum, select
from ....ir.kernel import Space
from .constants import Layout
from .order import PredictedBlock, Predictor, Share
from .tasks import TaskBuilder, read_record, unravel


class Window(NamedTuple):
    """The box of a band that is wanted."""

    target: Value  # where its first cell goes
    batch_stride: Value
    z_stride: Value
    y_stride: Value
    batch: Value
    z: Value
    y: Value
    x: Value
    depth: Value
    height: Value
    width: Value
    band_depth: Value
    band_height: Value
    band_width: Value
    block_depth: Value
    block_height: Value
    block_width: Value


class Holes(NamedTuple):
    origin: Value  # where the class of the band's first cell would be
    batch_stride: Value
    z_stride: Value
    y_stride: Value


class BandJob(NamedTuple):
    """It follows the band's window. A weight for each tap of the stencil comes next."""

    tables: Value
    holes: Value
    spill: Value  # room for each block's history, where workgroup memory is too small
    low: Value
    high: Value
    cap: Value
    anchored: Value
    precision: Value
    step: Value
    bias: Value
    patterns: Value  # as a `PatternsJob` lists them, if the blocks write to the output
    last_point: Value


class BlockRecord(NamedTuple):
    """A task's job is a list of these, one for each workgroup."""

    band: Value  # the address of its window
    number: Value  # among the blocks that the window touches, in C order
    start: Value  # in 16-bit words
    words: Value
    states: Value
    seed: Value


class Block(PredictedBlock):
    k: TaskBuilder

    def __init__(self, k: TaskBuilder, layout: Layout, direct: bool = False) -> None:
        """A direct one writes bit patterns to the output, and any other its values to scratch."""
        self._direct = direct
        self._target = k.buffer("results", Space.WRITE) if direct else k.scratch
        self.record = read_record(BlockRecord, k.job.after(k.item * len(BlockRecord._fields)))[0]
        self.window, rest = read_record(Window, k.plan.after(self.record.band))
        self.job, self.weights = read_record(BandJob, rest)
        self.span = (self.job.high - self.job.low).unsigned
        self._locate(self.window)
        super().__init__(k, layout, self.shape)
        job = self.job
        self.predictor = Predictor(
            job.low, job.high, job.anchored, job.precision, self.weights, self.record.seed
        )

    def _locate(self, window: Window) -> None:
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
        batch, *places = unravel(self.record.number, counts)
        origin = [(first + place) * size for first, place, size in zip(firsts, places, sizes)]
        self.origin = [window.batch + batch, *origin]
        self.shape = [minimum(size, n - at) for size, n, at in zip(sizes, lengths, origin)]
        skipped = [maximum(start - at, 0) for start, at in zip(starts, origin)]
        ends = [start + extent - at for start, extent, at in zip(starts, extents, origin)]
        kept = [minimum(end, n) - skip for end, n, skip in zip(ends, self.shape, skipped)]
        z, y, x = (at - start for at, start in zip(origin, starts))
        corner = batch * window.batch_stride + z * window.z_stride + y * window.y_stride + x
        self.wanted = Share(skipped, kept, window.target + corner, window.z_stride, window.y_stride)

    def in_batch(self, batch: Value, wanted: Value) -> "Block":
        """The same cells of another batch, none of which are kept unless it is wanted."""
        moved, (start, shape, corner, *strides) = copy(self), self.wanted
        corner += (batch - self.origin[0]) * self.window.batch_stride
        moved.origin = [batch, *self.origin[1:]]
        moved.wanted = Share(start, [*shape[:2], select(wanted, shape[2], 0)], corner, *strides)
        return moved

    def classes(self) -> Share:
        holes = read_record(Holes, self.k.plan.after(self.job.holes))[0]
        batch, z, y, x = self.origin
        corner = batch * holes.batch_stride + z * holes.z_stride + y * holes.y_stride + x
        start = [self.k.constant(0)] * 3
        return Share(start, self.shape, holes.origin + corner, holes.z_stride, holes.y_stride)

    def is_hole(self, place: Value) -> Value:
        return self.k.scratch.load_uncached(place) != 0

    def restored(self, values: list[Value]) -> list[Value]:
        """What is stored for some coded values."""
        k, job = self.k, self.job
        if self._direct:
            return [k.scratch[job.patterns + clamp(it, 0, job.last_point)] for it in values]
        kept = list(map(k.variable, values))
        with k.when((job.step != 1) | (job.bias != 0)):
            for variable, value in zip(kept, values):
                variable.value = value * job.step + clamp(value, -1, 1) * job.bias
        return [it.value for it in kept]

    def store(self, wanted: Value, place: Value, restored: Value) -> None:
        with self.k.when(wanted):
            self._target.store_uncached(place, restored)

    def word(self, place: Value) -> Value:
        return self.k.stream[self._within(place)]

    def prefetch(self, place: Value) -> None:
        self.k.stream.prefetch(self._within(place))

    def _within(self, place: Value) -> Value:
        """Past the block's end, its last word again."""
        return self.record.start + minimum(place, self.record.words - 1)
