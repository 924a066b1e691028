"""What a block's lanes remember of their last steps: a ring with a row for each step."""

from typing import NamedTuple

from .... import _native
from ....ir import Value, minimum, select
from ....ir.build import Operand
from ....ir.kernel import WARP, Array
from .block import Block
from .constants import SKEW, Layout
from .diagonals import STRETCH, diagonal
from .order import Order

_GHOSTS = 3  # columns before lane 0, for the rows above it; they also end the row before
_PITCH = _GHOSTS + WARP  # odd, so that a column's rows fall in different banks
_LEAD = 3  # steps by which the foremost tap on the plane behind leads the cell behind


class HistoryShape(NamedTuple):
    layout: Layout
    broad: bool  # whether a block may be as wide as the format allows
    wide: bool  # whether a height and its note need a word each

    @property
    def width(self) -> int:
        """The most that a block may have."""
        return int(_native.history_size(*self)[0])

    @property
    def rows(self) -> int:
        return self.width if self.layout is Layout.VOLUME else STRETCH + 1

    @property
    def cells(self) -> int:
        edges = _GHOSTS * (self.width + 4 - SKEW * WARP) if self.layout is Layout.SHEET else 0
        return self.rows * _PITCH + 1 + edges

    @property
    def words(self) -> int:
        words = self.cells * (1 + self.wide)
        assert words == _native.history_size(*self)[1], "the planner reserves another size"
        return words


def front(dz: int, dy: int) -> int:
    """The dx of the cell that `History.neighbour` gives for a row."""
    return (_LEAD if dz else -1) - SKEW * dy


class History:
    """Holds heights, and the coder's notes; zeros outside the block."""

    def __init__(self, block: Order, shape: HistoryShape, spill: Array | None) -> None:
        """Without a `spill`, it lies in workgroup memory."""
        self._k, self._block, self._shape, self._spilled = block.k, block, shape, spill is not None
        k = block.k
        self._words = spill or k.workgroup_array("history", shape.words)
        with k.spread(shape.words) as place:
            self._words[place] = 0
        # This lane's place in the last step's row, and in the row that leads the plane behind.
        self._last = k.variable(_GHOSTS + k.lane)
        self._behind = k.variable(self._earlier(self._last.value, block.period - _LEAD - 1))
        self._edge = k.variable(0)

    def publish(self) -> None:
        self._k.barrier(buffers=self._spilled)

    def _earlier(self, place: Value, steps: Operand) -> Value:
        """The same column, up to a whole ring earlier."""
        moved = (place - steps * _PITCH).unsigned
        return minimum(moved, moved + self._shape.rows * _PITCH).signed

    def _load(self, place: Value) -> tuple[Value, Value]:
        word = self._words[place]
        if self._shape.wide:
            return word, self._words[place + self._shape.cells]
        return word >> 16, word & 0xFFFF

    def _store(self, place: Value, height: Value, note: Value) -> None:
        if self._shape.wide:
            self._words[place], self._words[place + self._shape.cells] = height, note
        else:
            # A height that does not fit is a fault, and is reported.
            self._words[place] = height * 0x10000 + note

    def neighbour(self, dz: int, dy: int) -> tuple[Value, Value]:
        return self._load((self._behind if dz else self._last).value + dy)

    def record(self, height: Value, note: Value) -> None:
        """Ends the step."""
        k, onward = self._k, self._shape.rows - 1
        self._last.value = now = self._earlier(self._last.value, onward)
        self._behind.value = self._earlier(self._behind.value, onward)
        self._store(now, height, note)
        if self._block.layout is Layout.SHEET:
            # The last lanes' rows come round as the ghosts of the next pass, after this delay.
            edge, delay = self._edge.value, self._block.period - SKEW * WARP
            self._edge.value = select(edge == delay, 0, edge + 1)
            with k.when(k.lane >= WARP - _GHOSTS):
                first = self._shape.rows * _PITCH + WARP - k.lane
                self._store(first + edge * _GHOSTS, height, note)
                self._store(now - WARP, *self._load(first + self._edge.value * _GHOSTS))
        self.publish()

    def flush(self, block: Block, first_step: Value, base: Operand) -> None:
        """Stores the values of the stretch that has just ended. Heights count from `base`."""
        k = self._k
        row = self._earlier(self._last.value, STRETCH - 1 - k.lane) - k.lane
        for cells in diagonal(block, block.wanted, first_step):
            values = block.restored([self._load(row + it.lane)[0] + base for it in cells])
            for cell, value in zip(cells, values):
                block.store(cell.wanted, cell.place, value)
