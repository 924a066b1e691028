"""What a block's lanes remember of their last steps: a ring with a row for each step."""

from typing import NamedTuple

from ....ir import Value, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP
from ...band import LARGEST_SHEET, LARGEST_VOLUME, Layout
from ...boxes import X
from .block import SKEW, Block

FLUSH_STEPS = WARP  # after these, each lane's cells are stored as one run
_GHOSTS = 3  # columns before lane 0, for the rows above it; they also end the row before
_PITCH = _GHOSTS + WARP  # odd, so that a column's rows fall in different banks
_USUAL_WIDTHS = {Layout.VOLUME: 64, Layout.SHEET: 256, Layout.LINE: 0}
_MOST_WIDTHS = {Layout.VOLUME: LARGEST_VOLUME[X], Layout.SHEET: LARGEST_SHEET[X], Layout.LINE: 0}


class HistoryShape(NamedTuple):
    layout: Layout
    width: int  # the most that a block may have
    wide: bool  # whether a value and its magnitude need a word each

    @classmethod
    def fitting(cls, layout: Layout, width: int, wide: bool) -> "HistoryShape":
        """Two sizes for each layout keep the kernels few."""
        usual = _USUAL_WIDTHS[layout]
        return cls(layout, usual if width <= usual else _MOST_WIDTHS[layout], wide)

    @property
    def ring_words(self) -> int:
        # A volume's oldest tap is four steps before the cell behind.
        return _PITCH * (self.width + 7 if self.layout is Layout.VOLUME else FLUSH_STEPS + 1)

    @property
    def cells(self) -> int:
        edges = _GHOSTS * (self.width + 4 - SKEW * WARP) if self.layout is Layout.SHEET else 0
        return self.ring_words + 1 + edges

    @property
    def words(self) -> int:
        return self.cells * (1 + self.wide)


class History:
    """Holds heights above the band's low, and magnitudes. Outside the block both are zero."""

    def __init__(self, block: Block, shape: HistoryShape, spilled: bool) -> None:
        self._k, self._block, self._shape, self._spilled = block.k, block, shape, spilled
        k = block.k
        if spilled:
            self._words = k.scratch.after(block.job.spill + k.item * shape.words)
        else:
            self._words = k.workgroup_array("history", shape.words)
        with k.spread(shape.words) as place:
            self._words[place] = 0
        self._now = k.variable(_GHOSTS + k.lane)  # this lane's place in this step's row
        self._edge = k.variable(0)

    def publish(self) -> None:
        self._k.barrier(buffers=self._spilled)

    def _back(self, place: Value, steps: Operand) -> Value:
        """The same column, up to a whole ring earlier."""
        earlier = (place - steps * _PITCH).unsigned
        return minimum(earlier, earlier + self._shape.ring_words).signed

    def _load(self, place: Value) -> tuple[Value, Value]:
        word = self._words[place]
        if self._shape.wide:
            return word, self._words[place + self._shape.cells]
        return word & 0xFFFF, word >> 16

    def _store(self, place: Value, height: Value, magnitude: Value) -> None:
        if self._shape.wide:
            self._words[place], self._words[place + self._shape.cells] = height, magnitude
        else:
            self._words[place] = height & 0xFFFF | magnitude << 16

    def neighbour(self, dz: int, dy: int, dx: int) -> tuple[Value, Value]:
        steps: Operand = -SKEW * dy - dx
        return self._load(
            self._back(self._now.value, self._block.period + steps if dz else steps) + dy
        )

    def record(self, height: Value, magnitude: Value) -> None:
        """Ends the step."""
        k, now = self._k, self._now.value
        self._store(now, height, magnitude)
        if self._block.layout is Layout.SHEET:
            # The last lanes' rows come round as the ghosts of the next pass, after this delay.
            edge, delay = self._edge.value, self._block.period - SKEW * WARP
            self._edge.value = select(edge == delay, 0, edge + 1)
            with k.when(k.lane >= WARP - _GHOSTS):
                first = self._shape.ring_words + 1 + (WARP - 1 - k.lane)
                self._store(first + edge * _GHOSTS, height, magnitude)
                self._store(now - WARP, *self._load(first + self._edge.value * _GHOSTS))
        self._now.value = self._back(now, self._shape.ring_words // _PITCH - 1)
        self.publish()

    def flush(self, first_step: Value) -> None:
        """Delivers the last steps' values. Here lanes stand for steps, so that stores are runs."""
        k, block, at_once = self._k, self._block, 4
        row = self._back(self._now.value, FLUSH_STEPS - k.lane) - k.lane
        passes, x = map(k.variable, divmod(first_step + k.lane, block.period))
        with k.repeat((block.lanes + at_once - 1) // at_once) as trip:
            lanes = [trip * at_once + turn for turn in range(at_once)]
            for lane, (height, _) in [(lane, self._load(row + lane)) for lane in lanes]:
                block.deliver(block.cell(passes.value, lane, x.value), height + block.job.low)
                wraps = x.value < SKEW
                passes.value -= wraps.signed
                x.value += select(wraps, block.period - SKEW, -SKEW)
