"""The wavelet pyramid: its bands, their quantisers, and the transform in both directions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import prod
from typing import NamedTuple, Self

import numpy as np

from .. import kernels
from ..binary import Reader, Writer
from ..errors import expect
from ..workers import Workers
from .band import Geometry, read_block_shape
from .boxes import Box, Shape, X, Y, Z, ceil_div, shape_of, split, whole, within
from .dtypes import Array

MOST_LEVELS = 8
_HUGE_PAGE = 1 << 21
_REACH = 2  # pairs of coefficients on each side that an output pair depends on

# Lifting leaves the halves unscaled; these factors, in 128ths, make up for it in the step.
_LOW_FACTOR, _HIGH_FACTOR = 111, 145

Parity = tuple[int, ...]  # per axis: 1 for the high half


@cache
def parities(axes: tuple[int, ...]) -> list[Parity]:
    """A level's bands in order. The first, low along every axis, feeds the next level."""
    return list(itertools.product(*((0, 1) if axis in axes else (0,) for axis in range(4))))


class Level(NamedTuple):
    axes: tuple[int, ...]
    block: Shape
    step: int


class Quantiser(NamedTuple):
    """A coded q stands for q * step, moved `bias` further from zero."""

    step: int
    bias: int


@dataclass(frozen=True)
class Pyramid:
    """Levels run from fine to coarse. Bands are listed in that order too, the lowest one last."""

    shape: Shape
    levels: tuple[Level, ...]
    bias: int  # in 256ths of a step

    @cached_property
    def shapes(self) -> list[Shape]:
        """What each level transforms, and then the lowest band."""
        shapes = [self.shape]
        for level in self.levels:
            shapes.append(_half_shape(shapes[-1], level.axes, (0, 0, 0, 0)))
        return shapes

    @cached_property
    def geometries(self) -> list[Geometry]:
        details = [
            Geometry(_half_shape(shape, level.axes, parity), level.block, False)
            for level, shape in zip(self.levels, self.shapes)
            for parity in parities(level.axes)[1:]
        ]
        return [*details, Geometry(self.shapes[-1], self.levels[-1].block, True)]

    @cached_property
    def quantisers(self) -> list[Quantiser]:
        def step(base: int, passes: int, highs: int) -> int:
            scaled: int = base * _LOW_FACTOR ** (passes - highs) * _HIGH_FACTOR**highs
            return max(scaled >> 7 * passes, 1)

        steps, passes = [], 0
        for level in self.levels:
            passes += len(level.axes)
            steps += [step(level.step, passes, sum(p)) for p in parities(level.axes)[1:]]
        lowest = Quantiser(step(self.levels[-1].step, passes, 0), 0)
        return [*(Quantiser(size, size * self.bias >> 8) for size in steps), lowest]

    def windows(self, box: Box) -> list[Box]:
        """`box`, then the part of each level's low band that it depends on."""
        windows = [box]
        for level, shape in zip(self.levels, self.shapes[1:]):
            windows.append(
                tuple(
                    slice(max(s.start // 2 - _REACH, 0), min((s.stop + 1) // 2 + _REACH, length))
                    if axis in level.axes
                    else s
                    for axis, (s, length) in enumerate(zip(windows[-1], shape))
                )
            )
        return windows

    def band_windows(self, box: Box) -> list[Box]:
        if shape_of(box) == self.shape:
            return [whole(geometry.shape) for geometry in self.geometries]
        windows = self.windows(box)
        owners = [w for level, w in zip(self.levels, windows[1:]) for _ in parities(level.axes)[1:]]
        return [
            tuple(slice(side.start, min(side.stop, n)) for side, n in zip(window, geometry.shape))
            for window, geometry in zip([*owners, windows[-1]], self.geometries)
        ]

    def analyse(self, values: Array, workers: Workers) -> list[Array]:
        """The bands of `values`."""
        bands: list[Array] = []
        for level in self.levels:
            shapes = [_half_shape(values.shape, level.axes, p) for p in parities(level.axes)]
            halves = dict(zip(parities(level.axes), empty_bands(shapes)))
            workers.run(list(_split_jobs(values, halves, level.axes)))
            _lift(halves, level.axes[::-1], workers, inverse=False)
            values, *details = halves.values()
            bands += details
        return [*bands, values]

    def synthesise(self, bands: list[Array], box: Box, workers: Workers) -> Callable[[Box], Array]:
        """Uses up the bands' windows for `box`; returns a function that yields pieces of it."""
        windows = self.windows(box)
        low = bands.pop()
        for depth in reversed(range(len(self.levels))):
            axes = self.levels[depth].axes
            details = [bands.pop() for _ in parities(axes)[1:]]
            halves = dict(zip(parities(axes), [low, *reversed(details)]))
            _lift(halves, axes, workers, inverse=True)
            merge = partial(_merge, halves, axes, windows[depth + 1])
            if depth:
                window = windows[depth]
                low = np.empty(shape_of(window), np.int32)
                workers.run([partial(merge, p, low[within(p, window)]) for p in split(window)])
        return merge

    def write(self, writer: Writer) -> None:
        writer.unsigned(len(self.levels), self.bias)
        for level in self.levels:
            writer.unsigned(sum(1 << X - axis for axis in level.axes), *level.block[1:], level.step)

    @classmethod
    def read(cls, reader: Reader, shape: Shape) -> Self:
        count, bias = reader.unsigned(MOST_LEVELS, least=1), reader.unsigned(255)
        levels = []
        for _ in range(count):
            flags = reader.unsigned(7, least=1)
            axes = tuple(axis for axis in (Z, Y, X) if flags >> X - axis & 1)
            levels.append(Level(axes, read_block_shape(reader), reader.unsigned(1 << 24, least=1)))
        pyramid = cls(shape, tuple(levels), bias)
        for level, extents in zip(levels, pyramid.shapes):
            expect(all(extents[axis] > 1 for axis in level.axes), "a level has nothing to split")
        return pyramid


def empty_bands(shapes: Sequence[Shape]) -> list[Array]:
    """From one allocation; a large one starts on a huge page, which spares it most page faults."""
    bounds = [0, *itertools.accumulate(ceil_div(prod(shape), 16) * 16 for shape in shapes)]
    page = _HUGE_PAGE if 4 * bounds[-1] >= _HUGE_PAGE else 64
    memory = np.empty(ceil_div(4 * bounds[-1], page) * page + page, np.uint8)
    memory = memory[-memory.ctypes.data % page :][: 4 * bounds[-1]].view(np.int32)
    return [memory[at : at + prod(shape)].reshape(shape) for at, shape in zip(bounds, shapes)]


def _half_shape(shape: Shape, axes: Sequence[int], parity: Parity) -> Shape:
    return tuple([(n + 1 - parity[a]) // 2 if a in axes else n for a, n in enumerate(shape)])


def _lift(halves: dict[Parity, Array], axes: Sequence[int], workers: Workers, inverse: bool) -> None:
    """Lifts along z and y in place, so that halves stand for the even and the odd places."""
    for axis in axes:
        if axis == X:
            continue
        jobs = []
        for parity, high in halves.items():
            if parity[axis]:
                low = halves[(*parity[:axis], 0, *parity[axis + 1 :])]
                unit = [1, 1, 1, 512]
                unit[axis] = low.shape[axis]
                pieces = split(whole(low.shape), unit) if workers.count > 1 else [()]
                jobs += [partial(kernels.native.lift, low[p], high[p], axis, inverse) for p in pieces]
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
                yield partial(kernels.native.split_rows, rows[piece], low[piece], high[piece])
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
            first = piece[X].start - 2 * window[X].start
            kernels.native.merge_rows(low[rows], halves[(*parity[:X], 1)][rows], first, target)
    return out
