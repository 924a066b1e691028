"""Decodes an rANS-coded block, a cell for each lane at each step."""

from collections.abc import Mapping

from ....ir import Value, bit_length, clamp, maximum, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP, Array
from ...band import SCALE_WEIGHTS, STENCILS, Layout, Offset
from ...tables import FRACTION_LEVELS
from .block import SKEW, Block, Holes
from .history import FLUSH_STEPS, History
from .rans import RansReader
from .tasks import Fault, TaskBuilder, below, read_record

Row = tuple[int, int]  # dz, dy
_OWN, _ABOVE = (0, 0), (0, -1)


class _Filter:
    """A weighted sum of neighbours that reads each row just once a step, at its foremost tap.

    The row's other taps meet the same cell at later steps, so it is added to their sums at once.
    """

    def __init__(
        self, k: TaskBuilder, weights: Mapping[Offset, Operand], fronts: Mapping[Row, int]
    ) -> None:
        self._taps = [((dz, dy), fronts[dz, dy] - dx, w) for (dz, dy, dx), w in weights.items()]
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
    """The sum of the weights whose taps lie in the block, for each kind of place in it."""

    def __init__(self, block: Block, weights: Mapping[Offset, Value]) -> None:
        k, self._block = block.k, block
        # How far taps reach behind, up, down, left and right; nearer than that to a side is a kind.
        reaches = [
            max(0, *(sign * offset[axis] for offset in weights))
            for axis, sign in ((0, -1), (1, -1), (1, 1), (2, -1), (2, 1))
        ]
        self._reaches, kinds = reaches, 1
        for reach in reaches:
            kinds *= reach + 1
        self._sums = k.workgroup_array("borders", kinds)
        with k.spread(kinds) as kind:
            room, rest = [], kind
            for reach in reversed(reaches):
                rest, distance = divmod(rest, reach + 1)
                room.append(distance)
            right, left, down, up, behind = room
            total = k.constant(0)
            for (dz, dy, dx), weight in weights.items():
                inside = (behind >= -dz) & (up >= -dy) & (down >= dy) & (left >= -dx)
                total += select(inside & (right >= dx), weight, 0)
            self._sums[kind] = total

    def weight(self, passes: Value, x: Value) -> Value:
        block, lane = self._block, self._block.k.lane
        y = passes * WARP + lane if block.layout is Layout.SHEET else lane
        room = (passes, y, block.lanes - 1 - lane, x, block.row_length - 1 - x)
        kind = block.k.constant(0)
        for distance, reach in zip(room, self._reaches):
            if reach:
                kind = kind * (reach + 1) + minimum(distance.unsigned, reach).signed
        return self._sums[kind]


class Wavefront:
    """Works on heights above the band's low, in which zero can stand for a missing neighbour."""

    def __init__(
        self, block: Block, history: History, reader: RansReader, wide: bool, holes: bool
    ) -> None:
        k, layout = block.k, block.layout
        self._k, self._block, self._history, self._reader = k, block, history, reader
        self._wide = wide
        weights = {offset: block.weights[tap] for tap, offset in enumerate(STENCILS[layout])}
        self._fronts: dict[Row, int] = {}
        # Even a line needs the row above, for its anchors.
        for dz, dy, dx in [*weights, *SCALE_WEIGHTS[layout], (0, -1, 1)]:
            self._fronts[dz, dy] = max(dx, self._fronts.get((dz, dy), dx))
        self._sum = _Filter(k, weights, self._fronts)
        self._scale = _Filter(k, SCALE_WEIGHTS[layout], self._fronts)
        self._borders = _Borders(block, weights)

        self._end = block.steps(k.lane)
        self._passes, self._x = k.variable(0), k.variable(-SKEW * k.lane)
        self._height, self._magnitude, self._above = (k.variable(0) for _ in range(3))
        self._corner = k.variable(select(k.lane == 0, block.record.seed - block.job.low, 0))
        self._highest = k.variable(k.constant(0).unsigned)
        self._classes = self._find_classes() if holes else None
        self._hole = k.variable(self._class_at(k.constant(0)))

    def run(self) -> None:
        k, block = self._k, self._block
        last = block.rows - 1
        # A line's last row may be short, so that the one before it ends later.
        steps = maximum(block.steps(last % block.lanes), block.steps(block.lanes - 1))
        steps = maximum(steps, block.steps(maximum(block.lanes - 2, 0)))
        self._history.publish()
        with k.repeat((steps + FLUSH_STEPS - 1) // FLUSH_STEPS) as stretch:
            with k.repeat(FLUSH_STEPS) as step:
                self._step(stretch * FLUSH_STEPS + step)
            self._history.flush(stretch * FLUSH_STEPS)
        self._reader.check_end()
        k.report(self._highest.value > block.span, Fault.RANGE)

    def _find_classes(self) -> tuple[Array, Holes[Value]]:
        holes: Holes[Value] = read_record(Holes, self._k.plan.after(self._block.job.holes))[0]
        batch, z, y, x = self._block.origin
        corner = batch * holes.batch_stride + z * holes.z_stride + y * holes.y_stride + x
        return self._k.scratch.after(holes.origin + corner), holes

    def _inside(self, step: Value) -> Value:
        return below(self._x.value, self._block.row_length) & (step < self._end)

    def _class_at(self, step: Value) -> Value:
        """Read a step ahead, so that no step waits for it."""
        if self._classes is None:
            return self._k.constant(0)
        classes, holes = self._classes
        z, y, x = self._block.cell(self._passes.value, self._k.lane, self._x.value)
        return classes[select(self._inside(step), z * holes.z_stride + y * holes.y_stride + x, 0)]

    def _step(self, step: Value) -> None:
        block, job = self._block, self._block.job
        passes, x, inside = self._passes.value, self._x.value, self._inside(step)
        hole = self._hole.value != 0 if self._classes else self._k.constant(0) != 0
        wraps = x == block.period - 1
        self._passes.value, self._x.value = passes + wraps.signed, select(wraps, 0, x + 1)
        self._hole.value = self._class_at(step + 1)

        heights, magnitudes = {_OWN: self._height.value}, {_OWN: self._magnitude.value}
        for row, front in self._fronts.items():
            if row != _OWN:
                heights[row], magnitudes[row] = self._history.neighbour(*row, front)
        start = select(x == 0, self._above.value + self._corner.value, heights[_OWN])
        anchor = select(job.anchored != 0, start, -job.low)
        self._above.value = heights[_ABOVE]
        total = self._sum.step(heights) - anchor * self._borders.weight(passes, x)
        scale = self._scale.step(magnitudes)

        prediction, flip, fraction = self._predict(anchor, total)
        octave = bit_length(scale + 2) - 2
        level = 2 * minimum(octave, 9) + (scale + 2 >> octave & 1)
        context = 4 * level + select(level < FRACTION_LEVELS, fraction, 0)
        residual = self._reader.residual(
            inside & ~hole, context, maximum(octave - 8, 0), self._wide
        )

        cap = 1 << 23 if self._wide else 511
        height = select(hole, anchor, prediction + select(flip, -residual, residual))
        magnitude = select(hole, scale >> 4, abs(8 * clamp(residual, -cap, cap) - fraction))
        self._height.value = height = select(inside, height, 0)
        self._magnitude.value = magnitude = select(inside, magnitude, 0)
        self._highest.value = maximum(self._highest.value, height.unsigned)
        # Only lane 0 has no row above. In a volume it follows the cell behind.
        behind = height if block.layout is Layout.VOLUME else 0
        self._corner.value = select((x == 0) & (self._k.lane == 0), behind, self._corner.value)
        self._history.record(height, magnitude)

    def _predict(self, anchor: Value, total: Value) -> tuple[Value, Value, Value]:
        """The rounded prediction's height, whether it was rounded up, and by what fraction."""
        job = self._block.job
        eighths = total >> maximum(job.precision - 3, 0)
        floor = anchor + job.low + (eighths >> 3)
        rest = select(floor < job.low, 0, select(floor >= job.high, 7, eighths & 7))
        flip = rest >= 4
        rounded = clamp(floor, job.low, job.high - 1) - job.low + flip.signed
        return rounded, flip, select(flip, 7 - rest, rest)
