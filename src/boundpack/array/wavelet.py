"""One level of the integer CDF 9/7 transform, in both directions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import prod

import numpy as np

from .. import _native
from ..workers import Workers
from .boxes import TASK_CELLS, Box, Shape, X, ceil_div, shape_of, split, whole, within
from .dtypes import Array

_HUGE_PAGE = 1 << 21

Merge = Callable[..., Array]  # yields a piece of a level's result, into an array if given one
Parity = tuple[int, ...]  # per axis: 1 for the high half


@cache
def parities(axes: tuple[int, ...]) -> list[Parity]:
    """A level's bands in order. The first, low along every axis, feeds the next level."""
    return list(itertools.product(*((0, 1) if axis in axes else (0,) for axis in range(4))))


def analyse_level(values: Array, axes: tuple[int, ...], workers: Workers) -> list[Array]:
    shapes = [half_shape(values.shape, axes, parity) for parity in parities(axes)]
    halves = dict(zip(parities(axes), empty_bands(shapes)))
    workers.run(list(_split_jobs(values, halves, axes)))
    _lift(halves, axes[::-1], workers, inverse=False)
    return list(halves.values())


def synthesise_level(
    bands: list[Array], axes: tuple[int, ...], window: Box, workers: Workers
) -> Merge:
    """The bands cover `window`, as far as they reach, and are overwritten."""
    halves = dict(zip(parities(axes), bands))
    _lift(halves, axes, workers, inverse=True)
    return partial(_merge, halves, axes, window)


def merged(merge: Merge, box: Box, workers: Workers, out: Array | None = None) -> Array:
    cells = np.empty(shape_of(box), np.int32) if out is None else out
    workers.run([partial(merge, piece, cells[within(piece, box)]) for piece in split(box)])
    return cells


def empty_bands(shapes: Sequence[Shape]) -> list[Array]:
    """From one allocation; a large one starts on a huge page, which spares it most page faults."""
    bounds = [0, *itertools.accumulate(ceil_div(prod(shape), 16) * 16 for shape in shapes)]
    page = _HUGE_PAGE if 4 * bounds[-1] >= _HUGE_PAGE else 64
    memory = np.empty(ceil_div(4 * bounds[-1], page) * page + page, np.uint8)
    memory = memory[-memory.ctypes.data % page :][: 4 * bounds[-1]].view(np.int32)
    return [memory[at : at + prod(shape)].reshape(shape) for at, shape in zip(bounds, shapes)]


def half_shape(shape: Shape, axes: Sequence[int], parity: Parity) -> Shape:
    return tuple([(n + 1 - parity[a]) // 2 if a in axes else n for a, n in enumerate(shape)])


def _lift(
    halves: dict[Parity, Array], axes: Sequence[int], workers: Workers, inverse: bool
) -> None:
    """Lifts along z and y in place, so that halves stand for the even and the odd places."""

    def lift(column_parity: int, piece: Box) -> None:
        pairs = [
            (halves[(*parity[:axis], 0, *parity[axis + 1 :])][piece], high[piece], axis)
            for axis in axes
            for parity, high in halves.items()
            if axis != X and parity[axis] and parity[X] == column_parity
        ]
        _native.lift(pairs, inverse)

    if tuple(axes) == (X,):
        return
    jobs = []
    for column_parity in range(1 + (X in axes)):
        shape = halves[(0, 0, 0, column_parity)].shape
        unit = [length if axis in axes else 1 for axis, length in enumerate(shape[:X])]
        cells = max(prod(shape) * (1 + (X in axes)) // workers.count, TASK_CELLS // 4)
        jobs += [partial(lift, column_parity, p) for p in split(whole(shape), (*unit, 32), cells)]
    workers.run(jobs)


def _split_jobs(
    values: Array, halves: dict[Parity, Array], axes: Sequence[int]
) -> Iterator[Callable[[], object]]:
    for parity, low in halves.items():
        if parity[X]:
            continue
        rows = values[tuple(slice(parity[a], None, 1 + (a in axes)) for a in range(X))]
        for piece in split(whole(rows.shape), (1, 1, 1, rows.shape[X])):
            if X in axes:
                high = halves[(*parity[:X], 1)]
                yield partial(_native.split_rows, rows[piece], low[piece], high[piece])
            else:
                yield partial(np.copyto, low[piece], rows[piece])


def _merge(
    halves: dict[Parity, Array],
    axes: Sequence[int],
    window: Box,
    piece: Box,
    out: Array | None = None,
) -> Array:
    """Interleaves the halves, which cover `window` and still need lifting along x."""
    if out is None:
        out = np.empty(shape_of(piece), np.int32)
    merges = []
    for parity, low in halves.items():
        if parity[X]:
            continue
        taken, placed = [], []
        for axis, (side, origin) in enumerate(zip(piece[:X], window)):
            factor = 1 + (axis in axes)
            skipped = (parity[axis] - side.start) % factor
            first = (side.start + skipped) // factor - origin.start
            taken.append(slice(first, first + len(range(side.start + skipped, side.stop, factor))))
            placed.append(slice(skipped, None, factor))
        rows, target = tuple(taken), out[tuple(placed)]
        if X not in axes:
            target[...] = low[(*rows, within(piece, window)[X])]
        elif target.size:
            merges.append((low[rows], halves[(*parity[:X], 1)][rows], target))
    _native.merge_rows(merges, piece[X].start - 2 * window[X].start)
    return out
