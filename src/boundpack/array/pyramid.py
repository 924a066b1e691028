"""The wavelet pyramid: its bands, their quantisers, and what a box needs of them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from ..binary import Reader, Writer
from ..errors import expect
from ..workers import Workers
from .band import Geometry, read_block_shape
from .boxes import Box, Shape, X, Y, Z, shape_of, whole
from .dtypes import Array
from .wavelet import Merge, analyse_level, half_shape, merged, parities, synthesise_level

MOST_LEVELS = 8
MOST_Z_SPLITS = 5
_REACH = 2  # pairs of coefficients on each side that an output pair depends on

# Lifting leaves the halves unscaled; these factors, in 128ths, make up for it in the step.
_LOW_FACTOR, _HIGH_FACTOR = 111, 145


class Level(NamedTuple):
    axes: tuple[int, ...]
    block: Shape
    step: int
    # Further splits along z of the details that are low along z: a pattern that persists through
    # a time series then ends up in a few planes.
    z_splits: int = 0


class Quantiser(NamedTuple):
    """A coded q stands for q * step, moved `bias` further from zero."""

    step: int
    bias: int


class Leaf(NamedTuple):
    geometry: Geometry
    quantiser: Quantiser


class Path(NamedTuple):
    """A band, and the factor on its step that the halvings on the way to it come to."""

    geometry: Geometry
    gain: int
    gain_bits: int

    @classmethod
    def of(cls, shape: Shape, level: Level, lows: int, highs: int) -> "Path":
        geometry = Geometry(shape, level.block, anchored=not highs)
        return cls(geometry, _LOW_FACTOR**lows * _HIGH_FACTOR**highs, 7 * (lows + highs))


@dataclass(frozen=True)
class Pyramid:
    """Levels run from fine to coarse. Bands are listed in that order too, the lowest one last.

    A detail that is split further is a branch: a pyramid of its own, whose bands take its place.
    """

    shape: Shape
    levels: tuple[Level, ...]
    bias: int  # in 256ths of a step
    lows: int = 0  # how many low and high halvings lead to a branch
    highs: int = 0

    @cached_property
    def shapes(self) -> list[Shape]:
        """What each level transforms, and then the lowest band."""
        shapes = [self.shape]
        for level in self.levels:
            shapes.append(half_shape(shapes[-1], level.axes, (0, 0, 0, 0)))
        return shapes

    @cached_property
    def details(self) -> list[list["Path | Pyramid"]]:
        details, lows = [], self.lows
        for level, shape in zip(self.levels, self.shapes):
            lows += len(level.axes)
            branch = (Level((Z,), level.block, level.step),) * level.z_splits
            row: list[Path | Pyramid] = []
            for parity in parities(level.axes)[1:]:
                half, highs = half_shape(shape, level.axes, parity), sum(parity)
                path = lows - highs, self.highs + highs
                if branch and not parity[Z]:
                    row.append(Pyramid(half, branch, self.bias, *path))
                else:
                    row.append(Path.of(half, level, *path))
            details.append(row)
        return details

    @cached_property
    def bare(self) -> "Pyramid":
        """The same without its steps, which is all that most parts of an array differ in."""
        levels = [Level(axes, block, 1, z_splits) for axes, block, _, z_splits in self.levels]
        return _shared_pyramid(self.shape, tuple(levels), 0, self.lows, self.highs)

    @cached_property
    def _paths(self) -> list[tuple[int, Path]]:
        """Each band's, with the number of the level whose step it has."""
        found = []
        for number, row in enumerate(self.details):
            for detail in row:
                paths = detail._paths if isinstance(detail, Pyramid) else [(0, detail)]
                found += [(number, path) for _, path in paths]
        lows = self.lows + sum(len(level.axes) for level in self.levels)
        lowest = Path.of(self.shapes[-1], self.levels[-1], lows, self.highs)
        return [*found, (len(self.levels) - 1, lowest)]

    @cached_property
    def geometries(self) -> list[Geometry]:
        """Of the bands."""
        return [path.geometry for _, path in self.bare._paths]

    @cached_property
    def quantisers(self) -> list[Quantiser]:
        found = []
        for number, (geometry, gain, gain_bits) in self.bare._paths:
            step = self.levels[number].step * gain >> gain_bits or 1
            found.append(Quantiser(step, 0 if geometry.anchored else step * self.bias >> 8))
        return found

    @cached_property
    def leaves(self) -> list[Leaf]:
        return list(map(Leaf, self.geometries, self.quantisers))

    @cached_property
    def peeled(self) -> "tuple[Pyramid, Pyramid | None]":
        """The finest level alone, and the pyramid of its low band."""
        if len(self.levels) == 1:
            return self, None
        finest = replace(self, levels=self.levels[:1])
        lows = self.lows + len(self.levels[0].axes)
        coarser = replace(self, shape=self.shapes[1], levels=self.levels[1:], lows=lows)
        return finest, coarser

    def windows(self, box: Box) -> list[Box]:
        """`box`, then the part of each level's low band that it depends on."""
        if shape_of(box) == self.shape:
            return [whole(shape) for shape in self.shapes]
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
        """What `box` depends on, in each band."""
        if shape_of(box) == self.shape:
            return [whole(geometry.shape) for geometry in self.geometries]
        found, windows = [], self.windows(box)
        for row, window in zip(self.details, windows[1:]):
            for detail in row:
                if isinstance(detail, Pyramid):
                    found += detail.band_windows(clipped(window, detail.shape))
                else:
                    found.append(clipped(window, detail.geometry.shape))
        return [*found, windows[-1]]

    def analyse(self, values: Array, workers: Workers) -> list[Array]:
        """The bands of `values`."""
        bands: list[Array] = []
        for level, row in zip(self.levels, self.details):
            values, *arrays = analyse_level(values, level.axes, workers)
            for detail, array in zip(row, arrays):
                bands += detail.analyse(array, workers) if isinstance(detail, Pyramid) else [array]
        return [*bands, values]

    def synthesise(self, bands: list[Array], box: Box, workers: Workers) -> Merge:
        """Takes the bands' windows for `box` off the end of the list, and overwrites them.

        Returns a function that yields any piece of the box.
        """
        windows, merge = self.windows(box), None
        low = bands.pop()
        for depth in reversed(range(len(self.levels))):
            axes, window = self.levels[depth].axes, windows[depth + 1]
            arrays = []
            for detail in reversed(self.details[depth]):
                if isinstance(detail, Pyramid):
                    share = clipped(window, detail.shape)
                    arrays.append(merged(detail.synthesise(bands, share, workers), share, workers))
                else:
                    arrays.append(bands.pop())
            if merge:
                low = merged(merge, window, workers)
            merge = synthesise_level([low, *reversed(arrays)], axes, window, workers)
        assert merge
        return merge

    def write(self, writer: Writer) -> None:
        writer.unsigned(len(self.levels), self.bias)
        for level in self.levels:
            writer.unsigned(sum(1 << X - axis for axis in level.axes), *level.block[1:])
            writer.unsigned(level.step, level.z_splits)

    @staticmethod
    def read(reader: Reader, shape: Shape) -> "Pyramid":
        count, bias = reader.unsigned(MOST_LEVELS, least=1), reader.unsigned(255)
        levels = []
        for _ in range(count):
            flags = reader.unsigned(7, least=1)
            axes = tuple(axis for axis in (Z, Y, X) if flags >> X - axis & 1)
            block, step = read_block_shape(reader), reader.unsigned(1 << 20, least=1)
            levels.append(Level(axes, block, step, reader.unsigned(MOST_Z_SPLITS)))
        pyramid = _shared_pyramid(shape, tuple(levels), bias)
        for level, extents, low in zip(levels, pyramid.bare.shapes, pyramid.bare.shapes[1:]):
            expect(all(extents[axis] > 1 for axis in level.axes), "a level has nothing to split")
            expect(2 * low[Z] > 1 << level.z_splits, "a branch has nothing to split")
        return pyramid


# The parts of an array, and the chunks of a store, mostly have the same pyramid.
_shared_pyramid = lru_cache(256)(Pyramid)


def clipped(window: Box, shape: Shape) -> Box:
    return tuple(slice(side.start, min(side.stop, length)) for side, length in zip(window, shape))
