"""Cuts what a selection takes from a part into pieces that are each worth, and fit, one plan."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from ...errors import DeviceError
from ...gpu.device import Limits
from ..boxes import Box, shape_of
from ..stored import StoredPart
from ..stream import CodedPart
from ..view import View
from .kernels.finish import Places
from .parts import Cells, plan_box

_WORTH_SKIPPING = 1 << 18  # cells in a gap; about what one more plan costs in time


class Side(NamedTuple):
    taken: range  # from the part, along one of its axes
    placed: int  # where the first of those goes in the result


class Axis(NamedTuple):
    number: int  # among the array's axes
    length: int
    source_stride: int
    class_stride: int


class Piece(NamedTuple):
    cells: Cells
    first: Places[int]  # of its first cell, less the output's
    placed: tuple[int, ...]  # likewise, on each axis of the result
    axes: tuple[Axis, ...]  # those longer than one


def _factors(view: View) -> list[int]:
    """How far a step along each of the part's axes goes on the axis that it is merged into."""
    lengths, factors = [1] * 4, []
    for length, role in zip(view.part_shape[::-1], view.roles[::-1]):
        factors.append(lengths[role])
        lengths[role] *= length
    return factors[::-1]


def _bounding_box(view: View, factors: list[int], sides: list[Side]) -> Box:
    firsts, lasts = [0] * 4, [0] * 4
    for (taken, _), role, factor in zip(sides, view.roles, factors):
        firsts[role] += taken[0] * factor
        lasts[role] += taken[-1] * factor
    return tuple([slice(first, last + 1) for first, last in zip(firsts, lasts)])


def _cut(sides: list[Side], axis: int, size: int) -> Iterator[list[Side]]:
    taken, placed = sides[axis]
    for at in range(0, len(taken), size):
        yield [*sides[:axis], Side(taken[at : at + size], placed + at), *sides[axis + 1 :]]


def pieces(
    part: CodedPart | StoredPart, sides: list[Side], limits: Limits, room: int, resident: bool
) -> Iterator[Piece]:
    """No piece takes more than `room` bytes of any buffer, unless it is a single cell."""
    view, reach, factors = part.view, part.reach, _factors(part.view)
    box = _bounding_box(view, factors, sides)
    extents = shape_of(box)
    # Of the axes that share a role, only the outermost can be cut to shrink the box.
    outermost = {view.roles[a]: a for a in reversed(range(len(sides))) if len(sides[a].taken) > 1}

    for role, axis in outermost.items():
        taken = sides[axis].taken
        stride = taken.step * factors[axis]
        gap = len(taken) * stride - extents[role] - reach[role]
        if gap > reach[role] and gap * _cost(extents, reach, role) > _WORTH_SKIPPING:
            for single in _cut(sides, axis, 1):
                yield from pieces(part, single, limits, room, resident)
            return

    cells = plan_box(part, box, limits, resident)
    size = max(4 * cells.plan.scratch, 8 * len(cells.plan.words), cells.plan.stream_size)
    if size > room and outermost:
        axis = outermost[max(outermost, key=lambda role: extents[role] / reach[role])]
        for half in _cut(sides, axis, (len(sides[axis].taken) + 1) // 2):
            yield from pieces(part, half, limits, room, resident)
    elif size > limits.buffer:
        raise DeviceError(
            f"one cell of this stream needs a buffer of {size:,} bytes, and the device allows "
            f"{limits.buffer:,}: decode on 'cpu', or compress with a smaller block_shape"
        )
    else:
        yield _piece(cells, box, view, factors, sides)


def _cost(extents: tuple[int, ...], reach: tuple[int, ...], role: int) -> int:
    """The cells that are decoded for each place along one axis."""
    return prod(
        max(n, extra) for axis, (n, extra) in enumerate(zip(extents, reach)) if axis != role
    )


def _piece(cells: Cells, box: Box, view: View, factors: list[int], sides: list[Side]) -> Piece:
    frames = cells.frame, cells.class_frame
    source, classes = (
        origin + sum([side.start * stride for side, stride in zip(box, strides)])
        for origin, strides in frames
    )
    axes = [
        Axis(number, len(taken), *(taken.step * factor * it.strides[role] for it in frames))
        for number, ((taken, _), role, factor) in enumerate(zip(sides, view.roles, factors))
        if len(taken) > 1
    ]
    return Piece(cells, Places(source, classes, 0), tuple([s.placed for s in sides]), tuple(axes))
