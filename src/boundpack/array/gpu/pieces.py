"""Cuts what a selection takes from a part into pieces that are each worth, and fit, one plan."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from operator import mul
from typing import NamedTuple

from ..._util.boxes import Box, shape_of, start_of
from ...errors import DeviceError
from ...gpu.device import MAX_BUFFER_BYTES
from .kernels.repeats import repeat_words
from .parts import Cells, Part, Setting, plan_box
from .plan import TooLargeError
from .shares import Side

_WORTH_SKIPPING = 1 << 18  # cells in a gap; about what one more plan costs in time
_MAX_CELL_BYTES = 128  # a plan that takes more than this for each cell is mostly fixed costs


class Piece(NamedTuple):
    cells: Cells
    source: int  # the place of its first cell
    classes: int  # and of that cell's class
    placed: tuple[int, ...]  # where that cell goes, on each axis of the result
    # For each axis longer than one: its number, its length, and its strides in those two arrays.
    axes: tuple[tuple[int, int, int, int], ...]
    part: Part
    # If the part has repeats, places count its own cells, and this record leads on from those.
    repeats: int | None


def _factors(part: Part) -> list[int]:
    """How far a step along each of the part's axes goes on the axis that it is merged into."""
    lengths, factors = [1] * 4, []
    for length, role in zip(part.shape[::-1], part.roles[::-1]):
        factors.append(lengths[role])
        lengths[role] *= length
    return factors[::-1]


def _bounding_box(part: Part, factors: list[int], sides: list[Side]) -> Box:
    firsts, lasts = [0] * 4, [0] * 4
    for (taken, _), role, factor in zip(sides, part.roles, factors):
        firsts[role] += taken[0] * factor
        lasts[role] += taken[-1] * factor
    return tuple([slice(first, last + 1) for first, last in zip(firsts, lasts)])


def _distinct(part: Part, sides: list[Side]) -> list[Side]:
    """Ranges of the coded cells that hold all that the sides take."""
    return [Side(it.sources(side.taken), 0) for it, side in zip(part.repeats, sides)] or sides


def _cut(sides: list[Side], axis: int, size: int) -> Iterator[list[Side]]:
    taken, placed = sides[axis]
    for at in range(0, len(taken), size):
        yield [*sides[:axis], Side(taken[at : at + size], placed + at), *sides[axis + 1 :]]


def pieces(part: Part, sides: list[Side], setting: Setting) -> Iterator[Piece]:
    """Each keeps within the setting's room, if cutting it further can bring that about."""
    reach, factors = part.reach, _factors(part)
    box = _bounding_box(part, factors, _distinct(part, sides))
    extents = shape_of(box)
    # Of the axes that share a role, only the outermost can be cut to shrink the box.
    cuttable = [a for a, (taken, _) in enumerate(sides) if len(taken) > 1 and part.shape[a] > 1]
    outermost = {part.roles[axis]: axis for axis in reversed(cuttable)}

    for role, axis in () if part.repeats else outermost.items():
        taken = sides[axis].taken
        stride = taken.step * factors[axis]
        gap = len(taken) * stride - extents[role] - reach[role]
        if gap > reach[role] and gap * _cost(extents, reach, role) > _WORTH_SKIPPING:
            for single in _cut(sides, axis, 1):
                yield from pieces(part, single, setting)
            return

    cells, size = None, MAX_BUFFER_BYTES + 1
    with suppress(TooLargeError):
        cells = plan_box(part, box, setting)
        size = max(cells.plan.sizes)
    shrinks = size > setting.room and size < _MAX_CELL_BYTES * prod(extents)
    if outermost and (shrinks or size > setting.limits.buffer):
        axis = outermost[max(outermost, key=lambda role: extents[role] / reach[role])]
        for half in _cut(sides, axis, (len(sides[axis].taken) + 1) // 2):
            yield from pieces(part, half, setting)
    elif cells is None or size > setting.limits.buffer:
        raise DeviceError(
            f"one cell of this stream needs a buffer of {size:,} bytes, and the device allows "
            f"{setting.limits.buffer:,}: decode on 'cpu', or compress with a smaller block_shape"
        )
    else:
        yield _piece(cells, box, part, factors, sides)


def _cost(extents: Sequence[int], reach: Sequence[int], role: int) -> int:
    """The cells that are decoded for each place along one axis."""
    return prod(
        max(n, extra) for axis, (n, extra) in enumerate(zip(extents, reach)) if axis != role
    )


def _piece(cells: Cells, box: Box, part: Part, factors: list[int], sides: list[Side]) -> Piece:
    (source, strides), (classes, class_strides) = cells.frame, cells.class_frame
    corner, placed = start_of(box), tuple([side.placed for side in sides])
    if part.repeats:
        steps = [(f * strides[r], f * class_strides[r]) for r, f in zip(part.roles, factors)]
        origin = [side.taken[0] for side in _distinct(part, sides)]
        first = [sum(map(mul, corner, its)) for its in (strides, class_strides)]
        places = source + first[0], classes + first[1]
        record = cells.plan.record(repeat_words(part.repeats, origin, places, steps))
        spans = [prod(it.length for it in part.repeats[a + 1 :]) for a in range(len(sides))]
        walked = [(a, len(t), t.step * spans[a], 0) for a, (t, _) in enumerate(sides) if len(t) > 1]
        start = sum(side.taken[0] * span for side, span in zip(sides, spans))
        return Piece(cells, start, 0, placed, tuple(walked), part, record)
    source += sum(map(mul, corner, strides))
    classes += sum(map(mul, corner, class_strides))
    axes = [
        (number, len(taken), step * strides[role], step * class_strides[role])
        for number, ((taken, _), role, factor) in enumerate(zip(sides, part.roles, factors))
        if len(taken) > 1 and (step := taken.step * factor)
    ]
    return Piece(cells, source, classes, placed, tuple(axes), part, None)
