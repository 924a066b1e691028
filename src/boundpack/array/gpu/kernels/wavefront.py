"""Predicts a block's cells, one for each lane at each step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from .... import _native
from ....ir import Value, clamp, maximum, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP, Array, KernelBuilder
from .block import Block
from .constants import SCALE_WEIGHTS, SKEW, STENCILS, Layout, Offset
from .diagonals import STRETCH, diagonal
from .history import History, HistoryShape, front
from .order import Order, PredictedBlock, Share
from .tasks import Fault, below, unravel

Row = tuple[int, int]  # dz, dy
_OWN, _ABOVE = (0, 0), (0, -1)


class Place(NamedTuple):
    """A lane's cell at one step, with its linear prediction."""

    step: Value
    inside: Value  # the block
    coded: Value  # inside, and no hole
    hole: Value
    floor: Value  # the prediction's, as a height
    eighths: Value  # its last three bits are the prediction's rest
    heights: Mapping[Row, Value]  # at the front of each row
    notes: Mapping[Row, Value]


Coder = Callable[
    [Place], tuple[Value, Value]
]  # gives the cell's height, and a note to keep with it


class Filter:
    """A weighted sum of neighbours that reads each row just once a step, at its front.

    The row's taps meet that cell now or at later steps, so it is added to all their sums at once.
    """

    def __init__(self, k: KernelBuilder, weights: Mapping[Offset, Operand]) -> None:
        self._taps = [((dz, dy), front(dz, dy) - dx, w) for (dz, dy, dx), w in weights.items()]
        self._later = [k.variable(0) for _ in range(max(delay for _, delay, _ in self._taps))]
        self._zero = k.constant(0)

    def step(self, cells: Mapping[Row, Value]) -> Value:
        sums = [*(later.value for later in self._later), self._zero]
        for row, delay, weight in reversed(self._taps):
            sums[delay] += cells[row] * weight
        for later, total in zip(self._later, sums[1:]):
            later.value = total
        return sums[0]


class _Borders:
    """Less the sum of the weights whose taps lie in the block, for each kind of place in it."""

    def __init__(self, block: Order, weights: Mapping[Offset, Value]) -> None:
        k, self._block = block.k, block
        # How far taps reach behind, up, down, left and right. Each lesser distance is a kind.
        self._reaches = reaches = [
            max(0, *(sign * offset[axis] for offset in weights))
            for axis, sign in ((0, -1), (1, -1), (1, 1), (2, -1), (2, 1))
        ]
        kinds = prod(reach + 1 for reach in reaches)
        self._sums = k.workgroup_array("borders", kinds)
        with k.spread(kinds) as kind:
            counts = [k.constant(reach + 1) for reach in reaches[1:]]
            (behind, up, down, left, right), total = unravel(kind, counts), k.constant(0)
            for (dz, dy, dx), weight in weights.items():
                inside = (behind >= -dz) & (up >= -dy) & (down >= dy) & (left >= -dx)
                total -= select(inside & (right >= dx), weight, 0)
            self._sums[kind] = total
        self._row, self._later_rows = k.variable(self._row_kind(0)), self._row_kind(1)

    def _kind(self, distances: list[Value], first: int) -> Value:
        kind = self._block.k.constant(0)
        for number, distance in enumerate(distances, first):
            stride = prod(reach + 1 for reach in self._reaches[number + 1 :])
            kind += minimum(distance.unsigned, self._reaches[number]).signed * stride
        return kind

    def _row_kind(self, passes: int) -> Value:
        block, k = self._block, self._block.k
        y = k.lane + WARP * passes * (block.layout is Layout.SHEET)
        return self._kind([k.constant(passes), y, block.lanes - 1 - k.lane], 0)

    def step(self, x: Value, ends_pass: Value) -> Value:
        kind = self._row.value + self._kind([x, self._block.row_length - 1 - x], 3)
        self._row.value = select(ends_pass, self._later_rows, self._row.value)
        return self._sums[kind]


class Wavefront:
    """Works on heights above the band's low, in which zero can stand for a missing neighbour.

    The `details` of a wavelet have no anchors and few taps, and their heights count from zero.
    """

    def __init__(
        self,
        block: PredictedBlock,
        history: HistoryShape,
        holes: bool,
        details: bool,
        spill: Array | None = None,
    ) -> None:
        k, layout, predictor = block.k, block.layout, block.predictor
        self._k, self._block, self._wide, self._has_holes = k, block, history.wide, holes
        self._history = History(block, history, spill)
        stencil = STENCILS[layout][: _native.DETAIL_TAPS if details else None]
        weights = {offset: predictor.weights[tap] for tap, offset in enumerate(stencil)}
        # Even a line needs the row above, for its anchors.
        offsets = *weights, *SCALE_WEIGHTS[layout]
        self._rows = sorted({_ABOVE, *(offset[:2] for offset in offsets)} - {_OWN})
        self._sum, self._borders = Filter(k, weights), None if details else _Borders(block, weights)
        self.base = k.constant(0) if details else predictor.low  # of the heights
        self._lowest = predictor.low if details else k.constant(0)  # as a height

        self._end = block.steps(k.lane)
        self._x = k.variable(-SKEW * k.lane)
        self._height, self._note, self._above = (k.variable(0) for _ in range(3))
        self._corner = k.variable(select(k.lane == 0, predictor.seed - predictor.low, 0))
        self._highest = k.variable(k.constant(0).unsigned)
        self._holes = k.variable(0)  # a bit for each step that is left of the stretch

    @contextmanager
    def stretches(self) -> Iterator[Value]:
        """Yields the first step of each, for `run_stretch`."""
        k, block = self._k, self._block
        classes = block.classes() if self._has_holes else None
        self._history.publish()
        with k.repeat((block.all_steps() + STRETCH - 1) // STRETCH) as stretch:
            first = stretch * STRETCH
            if classes:
                self._find_holes(classes, first)
            yield first

    def run_stretch(self, first: Value, code: Coder) -> None:
        left = self._end - first
        with self._k.repeat(STRETCH) as step:
            self._step(first + step, step < left, code)

    def _find_holes(self, classes: Share, first_step: Value) -> None:
        k = self._k
        for cells in diagonal(self._block, classes, first_step):
            places = [select(it.wanted, it.place, classes.corner) for it in cells]
            found = [self._block.is_hole(place) for place in places]
            for cell, hole in zip(cells, found):
                self._holes.value = select(
                    k.lane == cell.lane, k.ballot(hole).signed, self._holes.value
                )

    def _step(self, step: Value, running: Value, code: Coder) -> None:
        block, predictor = self._block, self._block.predictor
        x, hole = self._x.value, self._holes.value & int(self._has_holes) != 0
        inside, wraps = below(x, block.row_length) & running, x == block.period - 1
        self._x.value = select(wraps, 0, x + 1)
        self._holes.value >>= 1

        heights, notes = {_OWN: self._height.value}, {_OWN: self._note.value}
        for row in self._rows:
            heights[row], notes[row] = self._history.neighbour(*row)
        total, anchor = self._sum.step(heights), self._k.constant(0)
        if self._borders:
            start = select(x == 0, self._above.value + self._corner.value, heights[_OWN])
            anchor = start * predictor.anchored + (predictor.anchored - 1) * predictor.low
            self._above.value = heights[_ABOVE]
            total += anchor * self._borders.step(x, wraps)

        floor, eighths = self._predict(anchor, total >> maximum(predictor.precision - 3, 0))
        height, note = code(
            Place(step, inside, inside & ~hole, hole, floor, eighths, heights, notes)
        )
        self._height.value = height = select(inside, select(hole, anchor, height), 0)
        self._note.value = note = select(inside, note, 0)
        self._highest.value = maximum(self._highest.value, (height - self._lowest).unsigned)
        # Only lane 0 has no row above. In a volume it follows the cell behind.
        behind = height if block.layout is Layout.VOLUME else 0
        self._corner.value = select((x | self._k.lane) == 0, behind, self._corner.value)
        self._history.record(height, note)

    def _predict(self, anchor: Value, eighths: Value) -> tuple[Value, Value]:
        """The height of the prediction's floor, and a number whose last three bits are the rest."""
        low, high = self._block.predictor.low, self._block.predictor.high
        if not self._wide:
            exact = maximum(
                minimum(8 * anchor + eighths, 8 * (high - self.base) - 1), 8 * self._lowest
            )
            return exact >> 3, exact
        floor = anchor + low + (eighths >> 3)
        rest = select(floor < low, 0, select(floor >= high, 7, eighths))
        return clamp(floor, low, high - 1) - low, rest


class DecodingWavefront(Wavefront):
    """It stores the values, and checks their range."""

    _block: Block

    def __init__(
        self, block: Block, history: HistoryShape, spilled: bool, holes: bool, details: bool = False
    ) -> None:
        room = block.job.spill + block.record.number * history.words
        super().__init__(
            block, history, holes, details, block.k.scratch.after(room) if spilled else None
        )

    @contextmanager
    def stretches(self) -> Iterator[Value]:
        block = self._block
        with super().stretches() as first:
            yield first
            self._history.flush(block, first, self.base)
        block.k.report(self._highest.value > block.span, Fault.RANGE)
