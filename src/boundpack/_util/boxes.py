"""Boxes of cells, as tuples of slices without steps."""

import itertools
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

Shape = tuple[int, ...]
Box = tuple[slice, ...]

# The axes of a part as the codec sees it.
BATCH, Z, Y, X = range(4)

# Cells for one thread at a time: enough to hide Python's overhead, few enough to stay in cache.
TASK_CELLS = 1 << 18


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def as_key(sides: Iterable[slice]) -> Any:
    """An index that gives a view, even of a 0-d array."""
    return (*sides, ...)


def whole(shape: Sequence[int]) -> Box:
    return tuple([slice(0, length) for length in shape])


def start_of(box: Box) -> Shape:
    return tuple([side.start for side in box])


def shape_of(box: Box) -> Shape:
    return tuple([side.stop - side.start for side in box])


def within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    return tuple([slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer)])


def tile_counts(shape: Sequence[int], tile: Sequence[int]) -> Shape:
    return tuple([-(-length // size) for length, size in zip(shape, tile)])


def tiles_touched(box: Box, tile: Sequence[int]) -> Box:
    return tuple([slice(s.start // size, -(-s.stop // size)) for s, size in zip(box, tile)])


def cover(box: Box, tile: Sequence[int], shape: Sequence[int]) -> Box:
    """The whole tiles that `box` touches."""
    return tuple(
        slice(side.start * size, min(side.stop * size, length))
        for side, size, length in zip(tiles_touched(box, tile), tile, shape)
    )


def cut(box: Box, tile: Sequence[int]) -> list[Box]:
    """`box`, cut wherever a tile ends."""
    sides = [
        [
            slice(max(start, side.start), min(start + size, side.stop))
            for start in range(side.start - side.start % size, side.stop, size)
        ]
        for side, size in zip(box, tile)
    ]
    return list(itertools.product(*sides))


def split(box: Box, unit: Sequence[int] = (1, 1, 1, 1), cells: int = TASK_CELLS) -> list[Box]:
    """Pieces of about `cells` cells, made of whole units and cut along the leading axes first."""
    extents = list(shape_of(box))
    if prod(extents) <= cells:
        return [box]
    tile = [side.stop for side in box]
    for axis, size in enumerate(unit):
        pieces = ceil_div(prod(extents), cells)
        if pieces > 1:
            tile[axis] = ceil_div(ceil_div(extents[axis], pieces), size) * size
            extents[axis] = min(extents[axis], tile[axis])
            if tile[axis] > size:
                break
    return cut(box, tile)
