"""Moves a block's cells between an array's order and the wavefront's.

At one step the lanes are in 32 different rows, which memory serves badly. So for a stretch of 32
steps the roles are swapped: a lane takes a step's diagonal, and together they reach runs of a row.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ....ir import Value, maximum, select
from ....ir.build import Operand
from ....ir.kernel import WARP
from .constants import SKEW, Layout
from .order import Order, Share
from .tasks import below

STRETCH = WARP  # steps
_AT_ONCE = 8  # cells, so that their loads overlap


class Cell(NamedTuple):
    lane: Value  # that meets it in the wavefront
    wanted: Value
    place: Value


def diagonal(block: Order, share: Share, first_step: Value) -> Iterator[list[Cell]]:
    """Yields once, within a loop over the diagonal's cells, a few at a time."""
    k, layout, period = block.k, block.layout, block.period
    passes, x = divmod(first_step + k.lane, period)
    lane_stride = block.row_length if layout is Layout.LINE else share.y_stride
    pass_stride = share.z_stride if layout is Layout.VOLUME else WARP * share.y_stride
    place = k.variable(share.corner + passes * pass_stride + x)

    # A bit for each lane. Down the lanes x falls, and where it passes zero an earlier pass begins.
    wanted, wraps = k.variable(0), k.variable(0)
    with k.repeat((SKEW * WARP + period - 3) // period + 1) as back:
        first_x = x + back * period
        wanted.value |= _lanes_wanted(block, share, passes - back, first_x)
        wraps.value |= select(first_x < SKEW * WARP, 1 << (first_x >> 1), 0)

    stride = lane_stride - SKEW
    with k.repeat((block.lanes + _AT_ONCE - 1) // _AT_ONCE) as trip:
        cells = []
        for turn in range(_AT_ONCE):
            cells.append(Cell(trip * _AT_ONCE + turn, wanted.value & 1 << turn != 0, place.value))
            place.value += select(
                wraps.value & 1 << turn != 0, stride + period - pass_stride, stride
            )
        wanted.value >>= _AT_ONCE
        wraps.value >>= _AT_ONCE
        yield cells


def _bits(start: Value, stop: Value) -> Value:
    below_start, below_stop = (select(n < 32, (1 << maximum(n, 0)) - 1, -1) for n in (start, stop))
    return below_stop & ~below_start


def _lanes_wanted(block: Order, share: Share, passes: Value, first_x: Value) -> Value:
    """Those whose cell is in the share, where lane 0 would be at `first_x` in that pass."""
    (z, y, x), (depth, height, width) = share.start, share.shape

    def with_x(start: Operand, stop: Value) -> Value:
        return _bits((first_x - stop >> 1) + 1, (first_x - start >> 1) + 1)

    if block.layout is Layout.LINE:
        stride = block.row_length - SKEW
        ends = [(maximum(end - first_x, 0) + stride - 1) // stride for end in (x, x + width)]
        return with_x(0, block.row_length) & _bits(*ends)
    if block.layout is Layout.SHEET:
        return with_x(x, x + width) & _bits(y - passes * WARP, y + height - passes * WARP)
    return select(below(passes - z, depth), with_x(x, x + width) & _bits(y, y + height), 0)
