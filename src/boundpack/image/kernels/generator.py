"""The launches that decode a tile, and the kernels that work a cell at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod

from ...ir import Value, clamp
from ...ir.kernel import Array, KernelBuilder
from ..model import (
    COLOR_BITS,
    GRIDS,
    LATENT_BITS,
    LEVELS,
    MAIN,
    PEAK,
    SLOPE,
    Layer,
    Model,
    Size,
    Striping,
    size_at,
)
from .common import WORKGROUP, Scratch, Step, apply, start_kernel
from .latents import Job, latent_kernel


class Generator:
    def __init__(self, model: Model, size: Size, striping: Striping) -> None:
        self._model, self._size, self._striping = model, size, striping
        self.scratch = Scratch(model, size, striping)

    @contextmanager
    def _cells(
        self, k: KernelBuilder, work: Array, size: Size
    ) -> Iterator[tuple[Array, Value, Value, Value]]:
        """A lane for each cell: its tile's memory and number in the batch, its row and column."""
        tile, group = (it.signed for it in divmod(k.group, groups_for(size)))
        y, x = (it.signed for it in divmod(group * WORKGROUP + k.lane, size[1]))
        with k.when(y < size[0]):
            yield work.after(tile * self.scratch.size), tile, y, x

    def latents(self, most_steps: int) -> Iterator[Step]:
        """`most_steps` of the wavefront go in one launch."""
        kernel = latent_kernel(self._model, self._striping, self._size, self.scratch)
        for number, (level, _) in enumerate(GRIDS):
            if featured := f"features{level}" in self._model.layers:
                yield self._features(level)
            height, width = size_at(self._size, level)
            steps = width + SLOPE * (min(height, self._striping.rows) - 1)
            for first in range(0, steps, most_steps):
                stop = min(first + most_steps, steps)
                last = number == len(GRIDS) - 1 and stop == steps
                job = Job(
                    number,
                    height,
                    width,
                    self.scratch.grids[number],
                    int(featured),
                    first,
                    stop,
                    int(last),
                )
                yield Step(kernel, self._striping.strips(self._size[0]), job)

    def _features(self, level: int) -> Step:
        (k, _, work, _, _), layer = (
            start_kernel(f"features{level}"),
            self._model.layers[f"features{level}"],
        )
        size = size_at(self._size, level + 1)
        with self._cells(k, work, size) as (own, _, y, x):
            inputs = []
            for grid, start in zip(GRIDS[: MAIN[level]], self.scratch.grids):
                shift, width = grid.level - level - 1, size_at(self._size, grid.level)[1]
                inputs.append(own[start + (y >> shift) * width + (x >> shift)] << LATENT_BITS)
            cell = own.after(self.scratch.features + (y * size[1] + x) * len(layer.weights))
            for number, feature in enumerate(apply(k, layer, inputs)):
                cell[number] = clamp(feature, -PEAK, PEAK)
        return Step(k.kernel(), groups_for(size))

    def upsampling(self) -> Iterator[Step]:
        for level in reversed(range(LEVELS - 1)):
            yield self._filters(level, vertical=False)
            yield self._filters(level, vertical=True)

    def _filters(self, level: int, vertical: bool) -> Step:
        """One pass of both filters. `wide` has the level's own grid, then the coarser planes."""
        k, _, work, _, _ = start_kernel(f"{'columns' if vertical else 'rows'}{level}")
        (height, width), (low, narrow) = size_at(self._size, level), size_at(self._size, level + 1)
        up, pre, scratch = (
            self._model.layers["upsampling"],
            self._model.layers["prefilter"],
            self.scratch,
        )

        def filtered(layer: Layer, terms: Sequence[tuple[int, Value]]) -> Value:
            half = k.constant(1 << layer.shift >> 1)
            total = sum((it * int(layer.weights[level, tap]) for tap, it in terms), half)
            return clamp(total >> layer.shift, -PEAK, PEAK)

        def smoothed(read: Callable[[Value], Value], at: Value, length: int) -> Value:
            return filtered(
                pre, [(abs(n), read(clamp(at + n, 0, length - 1))) for n in range(-3, 4)]
            )

        def doubled(plane: Array, stride: int, at: Value, length: int, bits: int = 0) -> Value:
            places = [
                clamp((at >> 1) + (2 * (at & 1) - 1) * n, 0, length - 1) for n in (0, 1, -1, 2)
            ]
            return filtered(
                up, [(tap, plane[it * stride] << bits) for tap, it in enumerate(places)]
            )

        with self._cells(k, work, (height, width)) as (own, _, y, x):
            wide, planes, place = own.after(scratch.wide), own.after(scratch.planes), y * width + x
            coarser = [wide.after((height + n * low) * width) for n in range(LEVELS - 1 - level)]
            if vertical:
                planes[place] = smoothed(lambda at: wide[at * width + x], y, height)
                for number, plane in enumerate(coarser, 1):
                    planes[number * height * width + place] = doubled(plane.after(x), width, y, low)
            else:
                grid = own.after(scratch.grids[MAIN[level]] + y * width)
                wide[place] = smoothed(lambda at: grid[at] << LATENT_BITS, x, width)
                coarsest = level == LEVELS - 2
                source = own.after(scratch.grids[MAIN[level + 1]]) if coarsest else planes
                with k.when(y < low):
                    for number, plane in enumerate(coarser):
                        row = source.after((number * low + y) * narrow)
                        plane[place] = doubled(row, 1, x, narrow, LATENT_BITS * coarsest)
        return Step(k.kernel(), groups_for((height, width)))

    def synthesis(self) -> Iterator[Step]:
        """The colours go back and forth between `wide` and `planes`."""
        (height, width), area, layers = self._size, prod(self._size), self._model.layers
        k, _, work, _, _ = start_kernel("synthesis")
        with self._cells(k, work, self._size) as (own, _, y, x):
            cell = own.after(y * width + x)
            inputs = [cell[self.scratch.planes + n * area] for n in range(LEVELS)]
            hidden = [clamp(it, 0, PEAK) for it in apply(k, layers["hidden"], inputs)]
            both = zip(apply(k, layers["color"], hidden), apply(k, layers["color_bypass"], inputs))
            for number, (mixed, bypassed) in enumerate(both):
                cell[self.scratch.wide + number * area] = clamp(mixed + bypassed, -PEAK, PEAK)
        yield Step(k.kernel(), groups_for(self._size))
        for turn, layer in enumerate(self._model.numbered("refine")):
            k, _, work, _, _ = start_kernel(f"refine{turn}")
            with self._cells(k, work, self._size) as (own, _, y, x):
                rows = [clamp(y + n, 0, height - 1) * width for n in (-1, 0, 1)]
                columns = [clamp(x + n, 0, width - 1) for n in (-1, 0, 1)]
                planes = [
                    own.after(self._colors(turn) + n * area) for n in range(len(layer.weights))
                ]
                window = [it[row + column] for it in planes for row in rows for column in columns]
                for number, change in enumerate(apply(k, layer, window)):
                    place = self._colors(turn + 1) + number * area + y * width + x
                    own[place] = clamp(window[9 * number + 4] + change, 0, PEAK)
            yield Step(k.kernel(), groups_for(self._size))

    def _colors(self, refinements: int) -> int:
        return self.scratch.planes if refinements % 2 else self.scratch.wide

    def pixels(self, whole: Size) -> Step:
        """Its further arguments: the channels, the offset and three strides, the target's size."""
        k, _, work, out, first_tile = start_kernel("pixels", target_bits=8)
        channels, offset, down, across, deep, room = (k.argument() for _ in range(6))
        shape, (height, width) = self._model.architecture, self._size
        with self._cells(k, work, self._size) as (own, tile, y, x):
            colors = own.after(self._colors(shape.refinements) + y * width + x)
            row, column = (it.signed for it in divmod(first_tile + tile, -(-whole[1] // width)))
            row, column = row * height + y, column * width + x
            for channel in range(4):
                color = colors[min(channel, shape.channels - 1) * height * width]
                level = clamp(color * 255 + (1 << COLOR_BITS - 1) >> COLOR_BITS, 0, 255)
                place = offset + row * down + column * across + channel * deep
                shown = (row < whole[0]) & (column < whole[1]) & (channels > channel)
                with k.when(shown & (place.unsigned < room.unsigned)):
                    out[place] = 255 if channel == 3 else level
        return Step(k.kernel(), groups_for(self._size))


def groups_for(size: Size) -> int:
    return -(-prod(size) // WORKGROUP)
