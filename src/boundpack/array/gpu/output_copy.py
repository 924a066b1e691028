"""Plans how a piece's cells are written to an output, whatever its strides."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from math import prod
from operator import mul
from typing import NamedTuple, Self

from ...memory.layout import Layout
from ..selection import Selection
from .kernels.finish import FINISH_CELLS, Places
from .pieces import Piece

_LONG_ROW = FINISH_CELLS // 2  # cells, that are worth a workgroup by themselves

_Axis = tuple[int, int, int, int]  # a length, then strides as in `Places`


class Target(NamedTuple):
    """An output, with one stride for each axis of the array, running the way the part does."""

    memory: int  # its number among the memories that a call writes to
    segment_cells: int
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, memory: int, segment_size: int, layout: Layout, selection: Selection) -> Self:
        moving = iter([stride for stride, n in zip(layout.strides, layout.shape) if n > 1])
        offset, strides = layout.offset, []
        for taken, flipped in zip(selection.ranges, selection.flipped):
            stride = next(moving) if len(taken) > 1 else 0
            offset += (len(taken) - 1) * stride * flipped
            strides.append(-stride if flipped else stride)
        return cls(memory, segment_size // layout.dtype.itemsize, offset, tuple(strides))

    def component(self, number: int) -> "Target":
        """The real or imaginary parts of complex cells."""
        strides = tuple([2 * stride for stride in self.strides])
        return Target(self.memory, 2 * self.segment_cells, 2 * self.offset + number, strides)


class Route(NamedTuple):
    """A walk, apart from where it starts."""

    axes: list[_Axis]  # at least two
    words: list[int]  # those, in turn
    long_rows: bool
    groups: int
    below: int  # how far it reaches from its first cell in the output
    above: int

    @classmethod
    def of(cls, axes: list[_Axis]) -> Self:
        axes = [axis for axis in axes if axis[0] > 1]
        axes += [(1, 0, 0, 0)] * (2 - len(axes))
        if axes[0][0] * axes[1][0] < _LONG_ROW:
            axes[1:] = sorted(axes[1:], reverse=True)
        lengths, long_rows = [axis[0] for axis in axes], axes[0][0] >= _LONG_ROW
        shared, reaches = 1 if long_rows else 2, [(axis[0] - 1) * axis[3] for axis in axes]
        groups = -(-prod(lengths[:shared]) // FINISH_CELLS) * prod(lengths[shared:])
        below, above = (sum(side(reach, 0) for reach in reaches) for side in (min, max))
        return cls(axes, list(chain.from_iterable(axes)), long_rows, groups, below, above)


def walks(piece: Piece, target: Target) -> Iterator[tuple[int, Places[int], Route]]:
    """One or more for each segment of the output that the piece reaches, with its number."""
    out = target.offset + sum(map(mul, piece.placed, target.strides))
    route = _merged_route(piece.axes, target.strides)
    return _within_segments(Places(piece.source, piece.classes, out), route, target.segment_cells)


@lru_cache(256)
def _merged_route(axes: tuple[tuple[int, int, int, int], ...], strides: tuple[int, ...]) -> Route:
    """With as few axes as will do, from the one along which the source is densest."""
    merged: list[_Axis] = []
    for number, length, source, classes in sorted(axes, key=lambda axis: axis[2]):
        steps = source, classes, strides[number]
        if merged and steps == tuple(merged[-1][0] * stride for stride in merged[-1][1:]):
            merged[-1] = (merged[-1][0] * length, *merged[-1][1:])
        else:
            merged.append((length, *steps))
    return Route.of(merged)


def _within_segments(
    first: Places[int], route: Route, cells: int
) -> Iterator[tuple[int, Places[int], Route]]:
    number, axes = (first.out + route.below) // cells, route.axes
    if number == (first.out + route.above) // cells:
        yield number, Places(first.source, first.classes, first.out - number * cells), route
        return
    cut = max(range(len(axes)), key=lambda it: abs(axes[it][3]))
    length, strides = axes[cut][0], axes[cut][1:]
    for start, stop in ((0, length // 2), (length // 2, length)):
        corner = Places._make([place + start * stride for place, stride in zip(first, strides)])
        half = Route.of([*axes[:cut], (stop - start, *strides), *axes[cut + 1 :]])
        yield from _within_segments(corner, half, cells)
