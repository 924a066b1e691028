"""The block that a workgroup decodes: where it lies, and the order of its cells."""

from typing import Generic, NamedTuple

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP
from ...band import Layout
from .tasks import Field, TaskBuilder, below, read_record, unravel

SKEW = 2  # steps by which each lane trails the one before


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


class Diagonal(NamedTuple):
    """Where the cells that the lanes meet at one step go. The first two have a bit per lane."""

    wanted: Value
    wraps: Value  # the next lane is in the pass before
    first: Value  # lane 0's place
    stride: Value  # from a lane's place to the next one's
    leap: Value  # more, where it wraps


def _bits(start: Value, stop: Value) -> Value:
    below_start, below_stop = (select(n < 32, (1 << maximum(n, 0)) - 1, -1) for n in (start, stop))
    return below_stop & ~below_start


class Block:
    def __init__(self, k: TaskBuilder, layout: Layout) -> None:
        self.k, self.layout = k, layout
        self.job: BandJob[Value] = read_record(BandJob, k.job)[0]
        self.weights = k.plan.after(self.job.weights)
        record = k.plan.after(self.job.records + k.item * len(BlockRecord._fields))
        self.record: BlockRecord[Value] = read_record(BlockRecord, record)[0]
        self.span = (self.job.high - self.job.low).unsigned
        self._locate(read_record(Window, k.plan.after(self.job.window))[0])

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
        starts, extents, lengths, sizes = (window[at : at + 3] for at in range(2, 14, 3))
        firsts = [start // size for start, size in zip(starts, sizes)]
        counts = [
            (start + extent - 1) // size - first + 1
            for start, extent, size, first in zip(starts, extents, sizes, firsts)
        ]
        batch, *places = unravel(self.k.item, counts)
        origin = [(first + place) * size for first, place, size in zip(firsts, places, sizes)]
        self.origin = [window.batch + batch, *origin]
        self.shape = [minimum(size, n - at) for size, n, at in zip(sizes, lengths, origin)]
        # The share of the block that lies in the window, and where the block's corner would go.
        self._skipped = [maximum(start - at, 0) for start, at in zip(starts, origin)]
        self._kept = [
            minimum(start + extent - at, n) - skipped
            for start, extent, at, n, skipped in zip(
                starts, extents, origin, self.shape, self._skipped
            )
        ]
        corner = batch
        for extent, at, start in zip(extents, origin, starts):
            corner = corner * extent + at - start
        self._corner, self._window = window.target + corner, window

    def steps(self, lane: Value) -> Value:
        """The step after a lane's last cell; 0 if it has none."""
        last_pass = (self.rows - 1 - lane) // self.lanes
        length = self.row_length
        if self.layout is Layout.LINE:
            length = minimum(length, self.cells - lane * length)
        return select(lane < self.lanes, last_pass * self.period + SKEW * lane + length, 0)

    def cell(self, passes: Value, lane: Value, x: Value) -> list[Value]:
        """The z, y and x of a place in the schedule."""
        zero = self.k.constant(0)
        if self.layout is Layout.VOLUME:
            return [passes, lane, x]
        if self.layout is Layout.SHEET:
            return [zero, passes * WARP + lane, x]
        return [zero, zero, lane * self.row_length + x]

    def restored(self, value: Value) -> Value:
        return value * self.job.step + clamp(value, -1, 1) * self.job.bias

    def deliver(self, cell: list[Value], value: Value) -> None:
        """Stores a cell, if it is in the window."""
        z, y, x = cell
        inside = [below(at - skip, kept) for at, skip, kept in zip(cell, self._skipped, self._kept)]
        with self.k.when(inside[0] & inside[1] & inside[2]):
            self.k.scratch[self._place(z, y, x)] = value

    def _place(self, z: Value, y: Value, x: Value) -> Value:
        return self._corner + (z * self._window.height + y) * self._window.width + x

    def diagonal(self, step: Value) -> Diagonal:
        k, window = self.k, self._window
        passes, x = divmod(step, self.period)
        zero, line = k.constant(0), self.layout is Layout.LINE
        first = self._place(*self.cell(passes, zero, x))
        lane_stride = self.row_length if line else window.width
        pass_stride = window.width * (window.height if self.layout is Layout.VOLUME else WARP)
        wanted, wraps = k.variable(0), k.variable(0)
        # Going down the lanes, x falls, and each time it passes zero a pass before takes over.
        with k.repeat(
            1 if line else (SKEW * (WARP - 1) + self.period - 1) // self.period + 1
        ) as back:
            first_x = x + back * self.period
            wanted.value |= self._lanes_in_window(passes - back, first_x)
            wraps.value |= select(first_x < SKEW * WARP, 1 << (first_x >> 1), 0)
        return Diagonal(
            wanted.value, wraps.value, first, lane_stride - SKEW, self.period - pass_stride
        )

    def _lanes_in_window(self, passes: Value, first_x: Value) -> Value:
        """A bit for each lane whose cell is wanted, if lane 0 is at `first_x` in that pass."""
        (z, y, x), (depth, height, width) = self._skipped, self._kept

        def with_x(start: Operand, stop: Value) -> Value:
            return _bits((first_x - stop >> 1) + 1, (first_x - start >> 1) + 1)

        if self.layout is Layout.LINE:
            stride = self.row_length - SKEW
            ends = [(maximum(end - first_x, 0) + stride - 1) // stride for end in (x, x + width)]
            return with_x(0, self.row_length) & _bits(*ends)
        if self.layout is Layout.SHEET:
            return with_x(x, x + width) & _bits(y - passes * WARP, y + height - passes * WARP)
        return select(below(passes - z, depth), with_x(x, x + width) & _bits(y, y + height), 0)

    def word(self, place: Value) -> Value:
        """Past the block's end, its last word again."""
        return self.k.stream[self.record.start + minimum(place, self.record.words - 1)]

    @property
    def packed_bits(self) -> Value:
        return bit_length(self.span)
