"""Plans how a piece's cells are written to an output, whatever its strides."""

from collections.abc import Iterator
from math import prod
from operator import mul
from typing import NamedTuple, Self

from ...gpu.device import Buffer, DeviceMemory
from ...tensor.memory import Layout
from ..selection import Selection
from .kernels.finish import FINISH_CELLS, Places
from .pieces import Piece

_Axis = tuple[int, int, int, int]  # a length, then strides as in `Places`


class Target(NamedTuple):
    """An output, with one stride for each axis of the array, running the way the part does."""

    memory: DeviceMemory
    cell_size: int
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, memory: DeviceMemory, layout: Layout, selection: Selection) -> Self:
        moving = iter([stride for stride, n in zip(layout.strides, layout.shape) if n > 1])
        offset, strides = layout.offset, []
        for taken, flipped in zip(selection.ranges, selection.flipped):
            stride = next(moving) if len(taken) > 1 else 0
            offset += (len(taken) - 1) * stride * flipped
            strides.append(-stride if flipped else stride)
        return cls(memory, layout.dtype.itemsize, offset, tuple(strides))


class Walk(NamedTuple):
    segment: Buffer
    groups: int
    axes: int
    words: list[int]  # what follows a `WalkJob`


def walks(piece: Piece, target: Target) -> Iterator[Walk]:
    """One or more for each segment of the output that the piece reaches."""
    first = piece.first._replace(out=target.offset + sum(map(mul, piece.placed, target.strides)))
    axes = _merged([(n, a, b, target.strides[number]) for number, n, a, b in piece.axes])
    return _within_segments(first, axes, target)


def _merged(axes: list[_Axis]) -> list[_Axis]:
    """As few as will do, from the one along which the source is densest."""
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: axis[1]):
        if merged and axis[1:] == tuple([merged[-1][0] * stride for stride in merged[-1][1:]]):
            merged[-1] = (merged[-1][0] * axis[0], *merged[-1][1:])
        else:
            merged.append(axis)
    return merged


def _within_segments(first: Places[int], axes: list[_Axis], target: Target) -> Iterator[Walk]:
    reaches = [(axis[0] - 1) * axis[3] for axis in axes]
    cells = target.memory.segment_size // target.cell_size
    number = (first.out + sum([reach for reach in reaches if reach < 0])) // cells
    if number == (first.out + sum([reach for reach in reaches if reach > 0])) // cells:
        first = first._replace(out=first.out - number * cells)
        yield _walk(target.memory.segments[number], first, axes)
        return
    cut = max(range(len(axes)), key=lambda it: abs(axes[it][3]) * (axes[it][0] > 1))
    length, strides = axes[cut][0], axes[cut][1:]
    for start, stop in ((0, length // 2), (length // 2, length)):
        corner = Places._make([place + start * stride for place, stride in zip(first, strides)])
        half = [*axes[:cut], (stop - start, *strides), *axes[cut + 1 :]]
        yield from _within_segments(corner, half, target)


def _walk(segment: Buffer, first: Places[int], axes: list[_Axis]) -> Walk:
    axes = [axis for axis in axes if axis[0] > 1]
    axes += [(1, 0, 0, 0)] * (2 - len(axes))
    if axes[0][0] * axes[1][0] < FINISH_CELLS // 8:
        axes[1:] = sorted(axes[1:], reverse=True)
    lengths = [axis[0] for axis in axes]
    groups = -(-lengths[0] * lengths[1] // FINISH_CELLS) * prod(lengths[2:])
    return Walk(segment, groups, len(axes), [*first, *(word for axis in axes for word in axis)])
