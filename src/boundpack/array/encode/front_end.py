"""Turns values into bands of integers by a plan, and checks what they will decode to."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ...workers import Workers
from ..band import Band
from ..boxes import Box, Shape, split, start_of, whole
from ..dtypes import Array, Number, to_pattern
from ..grid import Grid
from ..part import word_geometries
from ..pyramid import MOST_LEVELS, Pyramid
from .arithmetic import floor_log2, power_of_two
from .grids import shifted
from .layers import BandInput, estimate_layer
from .layout import choose_block, choose_pyramid
from .options import Effort
from .pins import Pin, clamped
from .rounding import quantise_thriftily

_SMALLEST_SPLIT = 2048  # cells
_HUGE = 1e300


class Plan(NamedTuple):
    """With no axes to transform, a lattice."""

    grid: Grid
    axes: tuple[int, ...] = ()
    depth: int = 0
    persistent: bool = False  # whether details are split further along z
    deepen: Effort | None = None  # adds levels for as long as estimates at this effort shrink
    step: int = 1  # of the coefficients, in points of the grid
    rounding: float = 0.4  # of the coefficients; below one half, zero's interval is the widest
    flat: bool = False  # whether a lattice's blocks stay within one plane
    large: bool = False  # whether blocks are
    thrift: float = 0.0  # see `quantise_thriftily`
    tilt: int = 0  # sixteenths by which the coarser levels' step is larger
    up: float = 0.5  # a value this many steps or fewer below a point gets that point
    nest: int = 1  # steps in one of the coarsest rewritable lattice
    holes: tuple[Number, ...] = ()  # pinned values that become classes
    # Against bias, in steps. A shift moves the points if the plan slides, and else adds to `up`.
    shift: float = 0.0
    play: tuple[float, float] = (0.0, 0.0)  # the least and the most shift
    slides: bool = False


class Cells(NamedTuple):
    """A cell with a class above 0 is a hole, and stands for palette[class - 1]."""

    values: Array
    holes: Array | None
    block_limit: Shape | None = None
    pins: tuple[Pin, ...] = ()
    palette: tuple[int, ...] = ()

    def without(self, values: Sequence[Number]) -> "Cells":
        """With a class for each of these values."""
        holes, palette = self.holes, self.palette
        for value in values:
            palette = (*palette, to_pattern(value + 0, self.values.dtype))
            found = np.ascontiguousarray(self.values == value).view(np.uint8)
            found *= np.uint8(len(palette))
            holes = found if holes is None else np.where(holes, holes, found)
        return self._replace(holes=holes, palette=palette)


class Tolerance(NamedTuple):
    """`limit` holds for each single value. The mean error is measured against `bound`, unless 0."""

    limit: float = math.inf
    bound: float = 0.0
    relative: bool = False
    unclamped: Grid | None = None  # for a rewritable stream: its coarsest grid


class Findings(NamedTuple):
    """Fixes are listed by place, which counts cells tile by tile."""

    tile: Shape = ()
    largest: float = 0.0
    largest_share: float = 0.0
    root_squares: Fraction = Fraction(0)  # the root of the summed squared errors
    corrections: Array = np.empty(0, np.int64)  # place << 8 | amount as a byte, sorted
    patches: Array = np.empty((0, 2), np.int64)  # rows of place and amount, sorted
    error_sum: Fraction = Fraction(0)
    # Under a relative or rewritable tolerance: the cells that change, and their summed magnitudes.
    moved: int = 0
    magnitudes: Fraction = Fraction(0)


class Quantised:
    def __init__(self, plan: Plan, cells: Cells, workers: Workers) -> None:
        self._given, self._workers = cells, workers
        self.plan, self.cells = plan, cells.without(plan.holes)
        self.grid = self._decoded_grid()
        self.pyramid = self._pyramid(plan.depth)
        self.bands = self._transform(self.pyramid) if self.pyramid else self._lattice()

    def _decoded_grid(self) -> Grid:
        plan = self.plan
        grid = clamped(plan.grid, self.cells.pins)
        if plan.slides and plan.shift:
            return shifted(grid, Fraction(plan.shift) * plan.step) or grid
        return grid

    def shifted(self, shift: float) -> "Quantised":
        """A pyramid keeps its bands."""
        plan = self.plan._replace(shift=shift)
        if not self.pyramid:
            return Quantised(plan, self._given, self._workers)
        moved = copy.copy(self)
        moved.plan = plan
        moved.grid = moved._decoded_grid()
        return moved

    def _pyramid(self, depth: int) -> Pyramid | None:
        plan, shape, limit = self.plan, self.cells.values.shape, self.cells.block_limit
        return choose_pyramid(
            shape, plan.axes, depth, plan.step, plan.persistent, limit, plan.tilt, plan.large
        )

    def _rounding(self) -> Any:
        plan, pinned = self.plan, []
        grid = clamped(plan.grid, self.cells.pins) if self.pyramid else self.grid
        for pin in self.cells.pins:
            if (point := pin.point_on(grid)) is None:
                continue
            if self.pyramid:
                ends = {grid.lowest: 0, grid.highest: grid.last}
                point = ends.get(to_pattern(pin.value + 0, grid.dtype), point)
            pinned.append((pin.native(grid.dtype), point))
        up = plan.up if plan.slides else min(max(plan.up + plan.shift, 0), 1)
        return _native.Rounding(up, plan.nest, pinned)

    def _words(self) -> list[Array]:
        values, grid, rounding = self.cells.values, self.plan.grid.native(), self._rounding()
        words = [np.empty(values.shape, np.int32) for _ in range(self.plan.grid.words)]
        self._workers.map(
            lambda piece: _native.quantise(
                grid, rounding, values[piece], [w[piece] for w in words]
            ),
            split(whole(values.shape)),
        )
        return words

    def _lattice(self) -> list[BandInput]:
        (values, holes, limit, *_), grid = self.cells, self.plan.grid
        block = choose_block(values.shape, limit, self.plan.flat, self.plan.large)
        bands = [
            BandInput.of(geometry, word, holes)
            for geometry, word in zip(word_geometries(grid, values.shape, block), self._words())
        ]
        if grid.low_bits and holes is None:
            bands[1] = bands[1]._replace(noise=_is_noise(bands[1].values))
        return bands

    def _filled_points(self) -> Array:
        (points,), holes = self._words(), self.cells.holes
        if holes is not None:
            self._workers.map(
                lambda box: _native.inpaint(points[box], holes[box]),
                split(whole(points.shape), (1, 1, *points.shape[2:])),
            )
        return points

    def _transform(self, pyramid: Pyramid) -> list[BandInput]:
        bands = pyramid.analyse(self._filled_points(), self._workers)
        if self.plan.deepen:
            self.pyramid = pyramid = self._deepened(pyramid, bands, self.plan.deepen)
        numbered = list(enumerate(bands))
        return self._workers.map(lambda it: self._quantised(pyramid, *it), numbered)

    def _quantised(self, pyramid: Pyramid, number: int, values: Array) -> BandInput:
        """In place."""
        geometry, (step, _) = pyramid.leaves[number]
        rounding = 0.5 if geometry.anchored else self.plan.rounding
        if self.plan.thrift and not geometry.anchored:
            quantise_thriftily(values, step, rounding, self.plan.thrift)
            return BandInput.of(geometry, values)
        ends = _native.quantise_coefficients(values, step, rounding)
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
        """Decodes as a reader will, and lists the misses. This uses up a pyramid's bands."""
        values, holes, limit, pins, _ = self.cells
        grid, tile, words = self.grid, choose_block(values.shape, limit), self._decoder
        native_grid = grid.native()
        # Errors are scaled to about one, where their squares neither overflow nor vanish.
        typical = _typical_error(grid) or Fraction(tolerance.bound or 1)
        scale = power_of_two(min(max(-floor_log2(typical), -1022), 1022))
        native = _native.Tolerance(
            tolerance.limit,
            tolerance.relative,
            int(min(tolerance.limit, 2**64 - 1)),
            float(scale),
            [pin.native(grid.dtype) for pin in pins],
            tolerance.unclamped and tolerance.unclamped.native(),
            self.plan.nest > 1,
        )

        def check(piece: Box) -> Any:
            hidden = None if holes is None else holes[piece]
            return _native.check(
                native_grid,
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
        return Findings(
            tile,
            max(it.max_error for it in found),
            max(it.max_share for it in found) if grid.has_signs else 0.0,
            Fraction(math.sqrt(_total(it.squares for it in found))) / scale,
            np.sort(np.frombuffer(b"".join(it.corrections for it in found), np.int64)),
            patches[np.argsort(patches[:, 0])],
            Fraction(_total(it.sum for it in found)) / scale,
            int(sum(it.moved for it in found)),
            Fraction(_total(it.magnitudes for it in found)) / scale,
        )

    @cached_property
    def _decoder(self) -> Callable[[Box], list[Array]]:
        bands = [it.values for it in self.bands]
        if not self.pyramid:
            return lambda piece: [word[piece] for word in bands]
        self.bands = []
        self._workers.map(
            lambda pair: _native.restore_coefficients(pair[0], *pair[1].quantiser),
            list(zip(bands, self.pyramid.leaves)),
        )
        merge = self.pyramid.synthesise(bands, whole(self.pyramid.shape), self._workers)
        return lambda piece: [merge(piece)]


def _total(sums: Iterable[float]) -> float:
    """Huge if any sum has overflowed."""
    return math.fsum(it if abs(it) < _HUGE else _HUGE for it in sums)


def _typical_error(grid: Grid) -> Fraction:
    if grid.last and not grid.has_signs:
        return grid.step * power_of_two(grid.exponent)
    ends = np.array([grid.lowest, grid.highest], f"u{grid.dtype.itemsize}").view(grid.dtype)
    return Fraction(max(map(abs, ends.tolist())))


def _is_noise(words: Array) -> bool:
    """Whether neighbours are nearly as far apart as two values drawn at random."""
    sample = words.reshape(-1)[: words.size // 2 * 2].reshape(-1, 2)[:: words.size // 2048 | 1]
    sample = sample.astype(np.int64)
    close = np.abs(sample[:, 0] - sample[:, 1]) <= (int(words.max()) - int(words.min())) // 256
    return bool(50 * np.count_nonzero(close) < len(sample))
