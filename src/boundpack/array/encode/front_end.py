"""Turns values into bands of integers by a plan, and checks what they will decode to."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ... import kernels
from ...workers import Workers
from ..band import Band
from ..boxes import Box, Shape, split, start_of, whole
from ..dtypes import Array
from ..grid import Grid
from ..part import word_geometries
from ..pyramid import MOST_LEVELS, Pyramid
from .arithmetic import floor_log2, power_of_two
from .layers import BandInput, estimate_layer
from .layout import choose_block, choose_pyramid
from .options import Effort
from .rounding import quantise_thriftily

_SMALLEST_SPLIT = 2048  # cells


class Plan(NamedTuple):
    """With no axes to transform, a lattice."""

    grid: Grid
    axes: tuple[int, ...] = ()
    depth: int = 0
    persistent: bool = False  # whether details are split further along z
    deepen: Effort | None = None  # adds levels for as long as estimates at this effort shrink
    step: int = 0  # of the coefficients, in points of the grid
    rounding: float = 0.4  # below one half, zero's interval is the widest
    flat: bool = False  # whether a lattice's blocks stay within one plane
    large: bool = False  # whether blocks are
    thrift: float = 0.0  # see `quantise_thriftily`
    tilt: int = 0  # sixteenths by which the coarser levels' step is larger


class Cells(NamedTuple):
    values: Array
    holes: Array | None
    block_limit: Shape | None = None


class Tolerance(NamedTuple):
    """What each single value is held to."""

    limit: float = math.inf
    relative: bool = False
    unclamped: Grid | None = None  # for a rewritable stream


class Findings(NamedTuple):
    """Fixes are listed by place, which counts cells tile by tile."""

    tile: Shape
    largest: float
    largest_share: float
    root_squares: Fraction  # the root of the summed squared errors
    corrections: Array  # place << 8 | amount as a byte, sorted
    patches: Array  # rows of place and amount, sorted


NO_FINDINGS = Findings((), 0.0, 0.0, Fraction(0), np.empty(0, np.int64), np.empty((0, 2), np.int64))


class Quantised:
    def __init__(self, plan: Plan, cells: Cells, workers: Workers) -> None:
        self._plan, self._cells, self._workers = plan, cells, workers
        self._grid = plan.grid.native()
        self.pyramid = self._pyramid(plan.depth)
        self.bands = self._transform(self.pyramid) if self.pyramid else self._lattice()

    def _pyramid(self, depth: int) -> Pyramid | None:
        plan, (values, _, limit) = self._plan, self._cells
        return choose_pyramid(
            values.shape, plan.axes, depth, plan.step, plan.persistent, limit, plan.tilt, plan.large
        )

    def _words(self) -> list[Array]:
        values = self._cells.values
        words = [np.empty(values.shape, np.int32) for _ in range(self._plan.grid.words)]
        self._workers.map(
            lambda piece: kernels.native.quantise(
                self._grid, values[piece], [w[piece] for w in words]
            ),
            split(whole(values.shape)),
        )
        return words

    def _lattice(self) -> list[BandInput]:
        (values, holes, limit), grid = self._cells, self._plan.grid
        block = choose_block(values.shape, limit, self._plan.flat, self._plan.large)
        bands = [
            BandInput.of(geometry, word, holes)
            for geometry, word in zip(word_geometries(grid, values.shape, block), self._words())
        ]
        if grid.low_bits and holes is None:
            bands[1] = bands[1]._replace(noise=_is_noise(bands[1].values))
        return bands

    def _filled_points(self) -> Array:
        (points,), holes = self._words(), self._cells.holes
        if holes is not None:
            self._workers.map(
                lambda box: kernels.native.inpaint(points[box], holes[box]),
                split(whole(points.shape), (1, 1, *points.shape[2:])),
            )
        return points

    def _transform(self, pyramid: Pyramid) -> list[BandInput]:
        bands = pyramid.analyse(self._filled_points(), self._workers)
        if self._plan.deepen:
            self.pyramid = pyramid = self._deepened(pyramid, bands, self._plan.deepen)
        numbered = list(enumerate(bands))
        return self._workers.map(lambda it: self._quantised(pyramid, *it), numbered)

    def _quantised(self, pyramid: Pyramid, number: int, values: Array) -> BandInput:
        """In place."""
        geometry, (step, _) = pyramid.leaves[number]
        rounding = 0.5 if geometry.anchored else self._plan.rounding
        if self._plan.thrift and not geometry.anchored:
            quantise_thriftily(values, step, rounding, self._plan.thrift)
            return BandInput.of(geometry, values)
        ends = kernels.native.quantise_coefficients(values, step, rounding)
        return BandInput(Band(geometry, *ends), values)

    def _deepened(self, pyramid: Pyramid, bands: list[Array], effort: Effort) -> Pyramid:
        """Splits the lowest band, which is small enough to be judged whole, while that pays."""

        def bits(pyramid: Pyramid, first: int, arrays: list[Array]) -> float:
            inputs = [self._quantised(pyramid, n, a.copy()) for n, a in enumerate(arrays, first)]
            return estimate_layer(inputs, effort, 1)

        while (depth := len(pyramid.levels)) < MOST_LEVELS and bands[-1].size >= _SMALLEST_SPLIT:
            deeper = self._pyramid(depth + 1)
            if not deeper or len(deeper.levels) == depth:
                break
            halves = Pyramid(bands[-1].shape, deeper.levels[-1:], 0).analyse(
                bands[-1], self._workers
            )
            if bits(deeper, len(bands) - 1, halves) >= bits(pyramid, len(bands) - 1, bands[-1:]):
                break
            pyramid, bands[-1:] = deeper, halves
        return pyramid

    def check(self, tolerance: Tolerance) -> Findings:
        """Decodes as a reader will, and lists the misses. This uses up the bands."""
        values, holes, limit = self._cells
        grid, tile, words = self._plan.grid, choose_block(values.shape, limit), self._decoder()
        # Errors are scaled to about one, where their squares neither overflow nor vanish.
        scale = power_of_two(min(max(-floor_log2(_typical_error(grid)), -1022), 1022))
        native = kernels.native.Tolerance(
            tolerance.limit,
            tolerance.relative,
            int(min(tolerance.limit, 2**64 - 1)),
            float(scale),
            tolerance.unclamped and tolerance.unclamped.native(),
        )

        def check(piece: Box) -> Any:
            hidden = None if holes is None else holes[piece]
            return kernels.native.check(
                self._grid,
                words(piece),
                values[piece],
                hidden,
                native,
                values.shape,
                tile,
                start_of(piece),
            )

        found = self._workers.map(check, split(whole(values.shape), (1, 2, 2, 2)))
        patches = np.frombuffer(b"".join(it.patches for it in found), np.int64).reshape(-1, 2)
        squares = min(math.fsum(min(it.squares, 1e300) for it in found), 1e300)
        return Findings(
            tile,
            max(it.max_error for it in found),
            max(it.max_share for it in found) if grid.has_signs else 0.0,
            Fraction(math.sqrt(squares)) / scale,
            np.sort(np.frombuffer(b"".join(it.corrections for it in found), np.int64)),
            patches[np.argsort(patches[:, 0])],
        )

    def _decoder(self) -> Callable[[Box], list[Array]]:
        bands, self.bands = [it.values for it in self.bands], []
        if not self.pyramid:
            return lambda piece: [word[piece] for word in bands]
        self._workers.map(
            lambda pair: kernels.native.restore_coefficients(pair[0], *pair[1].quantiser),
            list(zip(bands, self.pyramid.leaves)),
        )
        merge = self.pyramid.synthesise(bands, whole(self.pyramid.shape), self._workers)
        return lambda piece: [merge(piece)]


def _typical_error(grid: Grid) -> Fraction:
    if grid.last and not grid.has_signs:
        return grid.step * power_of_two(grid.exponent)
    ends = np.array([grid.lowest, grid.highest], f"u{grid.dtype.itemsize}").view(grid.dtype)
    return Fraction(max(map(abs, ends.tolist())) or 1)


def _is_noise(words: Array) -> bool:
    """Whether neighbours are nearly as far apart as two values drawn at random."""
    sample = words.reshape(-1)[: words.size // 2 * 2].reshape(-1, 2)[:: words.size // 2048 | 1]
    sample = sample.astype(np.int64)
    close = np.abs(sample[:, 0] - sample[:, 1]) <= (int(words.max()) - int(words.min())) // 256
    return bool(50 * np.count_nonzero(close) < len(sample))
