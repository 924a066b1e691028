"""GPU kernels for one stream, with its sizes and weights baked in and its networks unrolled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from ..ir import Value, clamp, maximum, minimum, select
from ..ir.kernel import Array, Kernel, KernelBuilder, Space
from .model import (
    COLOR_BITS,
    GRIDS,
    LATENT_BITS,
    LEVELS,
    MAIN,
    MOST_LATENT,
    NEIGHBOURS,
    PEAK,
    SLOPE,
    Layer,
    Model,
    Size,
    size_at,
)
from .tables import BITS, FRACTIONS, MOST_RANKS, RAW_BITS, SCALES

WORKGROUP = 256
_RING, _REACH = 8, 3  # diagonals and rows that neighbours lie within
_SLOTS = 1 << BITS


class Step(NamedTuple):
    """A launch for each tile of a batch. Its first argument is the batch's first tile."""

    kernel: Kernel
    groups: int  # for one tile
    arguments: tuple[int, ...] = ()


class Scratch:
    """Where things lie in one tile's working memory, in words."""

    def __init__(self, model: Model, size: Size, lanes: int) -> None:
        self.size = 0
        self.grids = [self._take(prod(size_at(size, it.level))) for it in GRIDS]
        self.states, self.ring = self._take(2 * lanes), self._take(_RING * (size[0] + _REACH))
        self.features = self._take(model.architecture.features * prod(size_at(size, 1)))
        self.wide = self._take(
            max((LEVELS - 1) * size_at(size, 1)[0] * size[1] + prod(size), 3 * prod(size))
        )
        self.planes = self._take(LEVELS * prod(size))

    def _take(self, words: int) -> int:
        self.size += words
        return self.size - words


def _apply(k: KernelBuilder, layer: Layer, inputs: Sequence[Value]) -> list[Value]:
    return [
        sum((it * weight for it, weight in zip(inputs, row) if weight), k.constant(offset))
        >> layer.shift
        for row, offset in zip(layer.weights.tolist(), layer.offsets.tolist())
    ]


class Generator:
    """Every kernel takes the same buffers: the stream, the working memory, and a target."""

    def __init__(self, model: Model, size: Size, lanes: int) -> None:
        self._model, self._size, self._lanes = model, size, lanes
        self.scratch = Scratch(model, size, lanes)

    def _start(
        self, name: str, target_bits: int = 32
    ) -> tuple[KernelBuilder, Array, Array, Array, Value]:
        k = KernelBuilder(name, WORKGROUP)
        stream, work = k.buffer("stream", Space.READ), k.buffer("work", Space.WRITE)
        return k, stream, work, k.buffer("result", Space.WRITE, target_bits), k.argument()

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
        kernel = self._latent_kernel()
        for number, (level, _) in enumerate(GRIDS):
            if featured := f"features{level}" in self._model.layers:
                yield self._features(level)
            height, width = size_at(self._size, level)
            steps = width + SLOPE * (height - 1)
            for first in range(0, steps, most_steps):
                shape = number, height, width, self.scratch.grids[number], int(featured)
                yield Step(kernel, 1, (*shape, first, min(most_steps, steps - first)))

    def _features(self, level: int) -> Step:
        (k, _, work, _, _), layer = (
            self._start(f"features{level}"),
            self._model.layers[f"features{level}"],
        )
        size = size_at(self._size, level + 1)
        with self._cells(k, work, size) as (own, _, y, x):
            inputs = []
            for grid, start in zip(GRIDS[: MAIN[level]], self.scratch.grids):
                shift, width = grid.level - level - 1, size_at(self._size, grid.level)[1]
                inputs.append(own[start + (y >> shift) * width + (x >> shift)] << LATENT_BITS)
            cell = own.after(self.scratch.features + (y * size[1] + x) * len(layer.weights))
            for number, feature in enumerate(_apply(k, layer, inputs)):
                cell[number] = clamp(feature, -PEAK, PEAK)
        return Step(k.kernel(), groups_for(size))

    def _latent_kernel(self) -> Kernel:
        """A workgroup walks a tile's grid: all its lanes run the ARM, and then some run rANS."""
        k, stream, work, status, first_tile = self._start("latents")
        number, height, width, start, featured, first, steps = (k.argument() for _ in range(7))
        own, lanes, pitch = (
            work.after(k.group * self.scratch.size),
            self._lanes,
            self._size[0] + _REACH,
        )
        grid, ring, saved = (
            own.after(start),
            own.after(self.scratch.ring + _REACH),
            own.after(self.scratch.states),
        )
        front = k.workgroup_array("front", min(self._size[0], self._size[1] // SLOPE + 1))
        # The stream's buffer has the tables, a record for each tile, and the words.
        record = stream.after(stream[0] + (first_tile + k.group) * (lanes + 2))
        coded, lane = record[0] >> number & 1 == 1, minimum(k.lane, lanes - 1)
        fresh = (number == 0) & (first == 0)
        coder = _Lane(
            k,
            stream,
            select(fresh, 0, saved[lane]),
            select(fresh, record[1 + lane], saved[lanes + lane]),
            record[2 + lane],
        )
        for _ in range(2):
            coder.refill()
        with k.when(~coded & (first == 0)), k.spread(height * width) as place:
            grid[place] = 0
        with k.repeat(select(coded, steps, 0)) as trip:
            step = first + trip
            top, bottom = maximum(step - width + SLOPE >> 1, 0), minimum((step >> 1) + 1, height)
            with k.spread(maximum(bottom - top, 0)) as place:
                y = top + place
                x, inputs = step - SLOPE * y, []
                for up, right in NEIGHBOURS[: self._model.architecture.contexts]:
                    inside = (y >= up) & ((x + right).unsigned < width.unsigned)
                    inputs.append(
                        select(
                            inside,
                            ring[(step + right - SLOPE * up & _RING - 1) * pitch + y - up],
                            0,
                        )
                    )
                count = self._model.architecture.features
                cell = own.after(
                    self.scratch.features
                    + featured * count * ((y >> 1) * (width + 1 >> 1) + (x >> 1))
                )
                inputs += [cell[n] * featured for n in range(count)]
                front[place] = self._distribution(k, stream, inputs)
            k.barrier()
            with k.when(k.lane < lanes):
                row = top + ((k.lane + (lanes - 1) * top) % lanes).signed
                with k.repeat(maximum(bottom - row + lanes - 1, 0) // lanes) as turn:
                    y = row + turn * lanes
                    value = coder.latent(front[y - top])
                    grid[y * width + step - SLOPE * y] = value
                    ring[(step & _RING - 1) * pitch + y] = value << LATENT_BITS
            k.barrier(buffers=True)
        k.barrier(buffers=True)
        with k.when(k.lane < lanes):
            saved[lane], saved[lanes + lane] = coder.state.value, coder.next.value
            ended = (number == len(GRIDS) - 1) & (first + steps == width + SLOPE * (height - 1))
            with k.when(ended & ((coder.state.value != 0) | (coder.next.value != coder.end))):
                status.atomic_or(0, 1)
        return k.kernel()

    def _distribution(self, k: KernelBuilder, stream: Array, inputs: list[Value]) -> Value:
        """Where its row of the tables starts, its centre, and which way it leans, in one word."""
        hidden, layers = inputs, self._model.layers
        for layer in self._model.numbered("arm"):
            hidden = [
                clamp(new + old, 0, PEAK) for new, old in zip(_apply(k, layer, hidden), hidden)
            ]
        both = zip(_apply(k, layers["arm_out"], hidden), _apply(k, layers["arm_bypass"], inputs))
        mean, scale = (a + b for a, b in both)
        raised = clamp(mean + 2 >> 2, -32 * MOST_LATENT, 32 * MOST_LATENT) + 16
        row = FRACTIONS * clamp(scale + 8 >> 4, 0, SCALES - 1) + abs((raised & 31) - 16)
        return stream[1 + row] << 10 | (raised >> 4) + 512

    def upsampling(self) -> Iterator[Step]:
        for level in reversed(range(LEVELS - 1)):
            yield self._filters(level, vertical=False)
            yield self._filters(level, vertical=True)

    def _filters(self, level: int, vertical: bool) -> Step:
        """One pass of both filters. `wide` has the level's own grid, then the coarser planes."""
        k, _, work, _, _ = self._start(f"{'columns' if vertical else 'rows'}{level}")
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
        k, _, work, _, _ = self._start("synthesis")
        with self._cells(k, work, self._size) as (own, _, y, x):
            cell = own.after(y * width + x)
            inputs = [cell[self.scratch.planes + n * area] for n in range(LEVELS)]
            hidden = [clamp(it, 0, PEAK) for it in _apply(k, layers["hidden"], inputs)]
            both = zip(
                _apply(k, layers["color"], hidden), _apply(k, layers["color_bypass"], inputs)
            )
            for number, (mixed, bypassed) in enumerate(both):
                cell[self.scratch.wide + number * area] = clamp(mixed + bypassed, -PEAK, PEAK)
        yield Step(k.kernel(), groups_for(self._size))
        for turn, layer in enumerate(self._model.numbered("refine")):
            k, _, work, _, _ = self._start(f"refine{turn}")
            with self._cells(k, work, self._size) as (own, _, y, x):
                rows = [clamp(y + n, 0, height - 1) * width for n in (-1, 0, 1)]
                columns = [clamp(x + n, 0, width - 1) for n in (-1, 0, 1)]
                planes = [
                    own.after(self._colors(turn) + n * area) for n in range(len(layer.weights))
                ]
                window = [it[row + column] for it in planes for row in rows for column in columns]
                for number, change in enumerate(_apply(k, layer, window)):
                    place = self._colors(turn + 1) + number * area + y * width + x
                    own[place] = clamp(window[9 * number + 4] + change, 0, PEAK)
            yield Step(k.kernel(), groups_for(self._size))

    def _colors(self, refinements: int) -> int:
        return self.scratch.planes if refinements % 2 else self.scratch.wide

    def pixels(self, whole: Size) -> Step:
        """Its further arguments: the channels, the offset and three strides, the target's size."""
        k, _, work, out, first_tile = self._start("pixels", target_bits=8)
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


class _Lane:
    """One rANS state. Each word of the stream's buffer holds one of its 16-bit words."""

    def __init__(
        self, k: KernelBuilder, stream: Array, state: Value, start: Value, end: Value
    ) -> None:
        self._k, self._stream, self.end = k, stream, end
        self.state, self.next = k.variable(state), k.variable(start)

    def refill(self) -> None:
        with self._k.when((self.state.value.unsigned < 1 << 16) & (self.next.value < self.end)):
            self.state.value = self.state.value << 16 | self._stream[self.next.value]
            self.next.value += 1

    def _take(self, start: Value, count: Value | int) -> None:
        state = self.state.value
        self.state.value = (state.unsigned >> BITS).signed * count + (state & _SLOTS - 1) - start
        self.refill()

    def latent(self, distribution: Value) -> Value:
        """A row of the tables has its length, a zero, and the end of each rank's slots."""
        k, slot = self._k, self.state.value & _SLOTS - 1
        row, raised = self._stream.after(distribution >> 10), (distribution & 1023) - 512
        rank, start, end = k.variable(0), k.variable(0), k.variable(row[2])
        with k.when(end.value <= slot):
            last = row[0] - 1
            for bit in reversed(range(MOST_RANKS.bit_length())):
                higher = minimum(rank.value + (1 << bit), last)
                with k.when(last >= 1 << bit):
                    rank.value = select(row[1 + higher] <= slot, higher, rank.value)
            start.value, end.value = row[1 + rank.value], row[2 + rank.value]
        self._take(start.value, end.value - start.value)
        distance = select((rank.value ^ raised) & 1 == 0, 1, -1) * (rank.value + 1 >> 1)
        value = k.variable((raised >> 1) + distance)
        with k.when(end.value == _SLOTS):
            raw = (self.state.value & _SLOTS - 1) >> BITS - RAW_BITS
            self._take(raw << BITS - RAW_BITS, 1 << BITS - RAW_BITS)
            value.value = raw - MOST_LATENT
        return clamp(value.value, -MOST_LATENT, MOST_LATENT)
