"""Section "Blocks"."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from boundpack.errors import expect

from .fields import Ints, wrap
from .tables import ESCAPE, Table, own_bits_and_lead

Offset = tuple[int, int, int]

_NEAREST = [(0, 0, -1), (0, -1, 0), (0, -1, -1), (0, -1, 1)]
_NEAR = [(0, 0, -2), (0, -2, 0), (0, -1, -2), (0, -2, -1), (0, -2, 1), (0, -2, -2), (0, -2, 2)]
STENCILS: dict[str, list[Offset]] = {
    "volume": [
        *_NEAREST,
        *[(-1, 0, 0), (-1, 0, -1), (-1, -1, 0), (-1, -1, -1)],
        *_NEAR,
        *[(-1, 0, 1), (-1, 1, 0), (-1, -1, 1), (-1, 1, -1), (-1, 1, 1), (-1, 0, -2), (-1, -2, 0)],
    ],
    "sheet": [*_NEAREST, *_NEAR, (0, 0, -3), (0, -3, 0), (0, -1, -3), (0, -3, -1), (0, -3, 1)],
    "line": [(0, 0, -distance) for distance in range(1, 17)],
}
SCALE_WEIGHTS: dict[str, dict[Offset, int]] = {
    "volume": dict(zip([*_NEAREST, (-1, 0, 0), (-1, 1, 0), (-1, 0, 1)], [4, 4, 1, 2, 3, 1, 1])),
    "sheet": dict(zip([*_NEAREST, (0, 0, -2), (0, -2, 0)], [4, 4, 2, 2, 2, 2])),
    "line": dict(zip(STENCILS["line"], [3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1])),
}
_MARGINS = ((1, 0), (3, 1), (16, 2))  # around a block, so that every neighbour has a place


@dataclass
class Band:
    shape: tuple[int, ...]
    block: tuple[int, int, int]
    anchored: bool
    low: int = 0
    high: int = 0
    precision: int = 0
    weights: list[int] = field(default_factory=list)

    @property
    def layout(self) -> str:
        return "volume" if self.block[0] > 1 else "sheet" if self.block[1] > 1 else "line"


class Rans:
    def __init__(self, data: bytes, count: int) -> None:
        self.states: list[int] = np.frombuffer(data[: 4 * count], "<u4").tolist()
        self.words: list[int] = np.frombuffer(data[4 * count :], "<u2").tolist()[::-1]
        expect(min(self.states) >= 2**16, "a block does not start as it should")

    def _set(self, lane: int, state: int) -> None:
        if state < 2**16:
            expect(self.words, "a block runs out of words")
            state = state * 2**16 + self.words.pop()
        self.states[lane % len(self.states)] = state

    def slot(self, lane: int) -> int:
        return self.states[lane % len(self.states)] % 2**15

    def take(self, lane: int, first: int, end: int) -> None:
        rest, slot = divmod(self.states[lane % len(self.states)], 2**15)
        self._set(lane, (end - first) * rest + slot - first)

    def token(self, lane: int, table: Table) -> int:
        found = bisect_right(table.bounds, self.slot(lane)) - 1
        self.take(lane, *table.bounds[found : found + 2])
        return table.tokens[found]

    def bits(self, lane: int, count: int) -> int:
        rest, bits = divmod(self.states[lane % len(self.states)], 1 << count)
        self._set(lane, rest)
        return bits

    def raw_bits(self, lanes: list[int], counts: list[int]) -> Ints:
        low = [self.bits(lane, min(count, 16)) for lane, count in zip(lanes, counts)]
        high = [self.bits(lane, max(count - 16, 0)) for lane, count in zip(lanes, counts)]
        return np.array([a + (b << 16) for a, b in zip(low, high)], np.int64)

    def check_end(self) -> None:
        expect(
            not self.words and set(self.states) == {2**16}, "a block does not end where it should"
        )

    def residuals(
        self, lanes: list[int], tables: list[Table], shifts: list[int], span: int
    ) -> Ints:
        tokens = [self.token(lane, table) for lane, table in zip(lanes, tables)]
        counts, sizes = [], []
        for token, shift in zip(tokens, shifts):
            own, lead = own_bits_and_lead(abs(token))
            count = own + shift if token else 0
            if abs(token) == ESCAPE:
                count, lead = min((span - 1).bit_length(), 31), 0
            counts.append(count)
            sizes.append((lead << count) + 1)
        signs = np.sign(np.array(tokens, np.int64))
        return wrap(signs * (np.array(sizes, np.int64) + self.raw_bits(lanes, counts)))


def unpack_block(band: Band, data: bytes, shape: tuple[int, ...]) -> Ints:
    size, cells = (band.high - band.low).bit_length(), int(np.prod(shape))
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[: size * cells]
    heights: Ints = (bits.reshape(cells, size).astype(np.int64) << np.arange(size)).sum(axis=1)
    return band.low + heights.reshape(shape)


def _schedule(layout: str, shape: tuple[int, ...]) -> tuple[Ints, Ints, Ints]:
    """For each cell in C order: its (z, y, x) after any folding, its lane and its step."""
    depth, height, width = shape
    cells = np.arange(depth * height * width)
    if layout == "line":
        width = max(256, -(-width // 32))
        height = 32
    row, x = np.divmod(cells, width)
    lanes = min(height, 32)
    period = max(width + 2, 4) if layout == "volume" else max(width + 3, 64)
    places = np.stack([row // height, row % height, x])
    return places, row % lanes, row // lanes * period + 2 * (row % lanes) + x


class Step(NamedTuple):
    """Of the cells that are no holes, but for the last field."""

    cells: Ints  # their places in C order
    home: Ints  # and among the walk's values
    lanes: list[int]
    floor: Ints
    rest: Ints
    holes: Ints  # among the walk's values


class Walk:
    """One batch of a block. Whoever takes a step must set its cells' values."""

    def __init__(self, band: Band, holes: Ints, seed: int) -> None:
        self._band, self._holes, self._seed = band, holes, seed
        places, self._lanes, self._steps = _schedule(band.layout, holes.shape)
        padded = [places[axis].max() + 1 + sum(margin) for axis, margin in enumerate(_MARGINS)]
        self._strides = np.array([padded[1] * padded[2], padded[2], 1])
        self._homes = self._strides @ (places + np.array([[before] for before, _ in _MARGINS]))
        self.values, self._inside = np.zeros((2, int(np.prod(padded))), np.int64)
        self._inside[self._homes], self.lanes = 1, int(self._lanes.max()) + 1

    def offsets(self, offsets: list[Offset]) -> Ints:
        found: Ints = np.array(offsets) @ self._strides
        return found

    def steps(self) -> Iterator[Step]:
        band, values, inside = self._band, self.values, self._inside
        taps = self.offsets(STENCILS[band.layout])
        weights = np.array(band.weights or [0] * len(taps))
        order = np.lexsort((self._lanes, self._steps))
        for cells in np.split(order, np.flatnonzero(np.diff(self._steps[order])) + 1):
            home, coded = self._homes[cells], self._holes.ravel()[cells] == 0
            anchor = np.full(len(cells), self._seed * band.anchored)
            for stride in self._strides if band.anchored else ():
                anchor = np.where(inside[home - stride], values[home - stride], anchor)
            values[home] = anchor

            neighbours = home[:, None] + taps
            total = wrap(((values[neighbours] - anchor[:, None]) * inside[neighbours]) @ weights)
            eighths = total >> max(band.precision - 3, 0)
            floor = wrap(anchor + (eighths >> 3))
            rest = np.where(floor < band.low, 0, np.where(floor >= band.high, 7, eighths & 7))
            floor, lanes = (
                np.clip(floor, band.low, band.high - 1),
                self._lanes[cells][coded].tolist(),
            )
            yield Step(cells[coded], home[coded], lanes, floor[coded], rest[coded], home[~coded])

    def result(self) -> Ints:
        result: Ints = self.values[self._homes].reshape(self._holes.shape)
        return result


def decode_block(
    band: Band, table: Callable[[int], Table], data: bytes, states: int, seed: int, holes: Ints
) -> Ints:
    walk, rans, span = Walk(band, holes, seed), Rans(data, states), band.high - band.low
    values, magnitudes = walk.values, np.zeros_like(walk.values)
    scale_taps = walk.offsets(list(SCALE_WEIGHTS[band.layout]))
    scale_weights = np.array(list(SCALE_WEIGHTS[band.layout].values()))
    cap = 511 if span < 2**13 else 2**23

    for _, home, lanes, floor, rest, skipped in walk.steps():
        magnitudes[skipped] = magnitudes[skipped[:, None] + scale_taps] @ scale_weights >> 4
        scale = magnitudes[home[:, None] + scale_taps] @ scale_weights
        flip = rest >= 4
        prediction = floor + flip
        fraction = np.where(flip, 7 - rest, rest)

        octave = np.array([int(s + 2).bit_length() - 2 for s in scale], np.int64)
        level = 2 * np.minimum(octave, 9) + (scale + 2 >> octave & 1)
        tables = [table(context) for context in (4 * level + fraction * (level < 14)).tolist()]
        shifts = np.maximum(octave - 8, 0).tolist()
        residual = rans.residuals(lanes, tables, shifts, span)
        values[home] = wrap(np.where(flip, prediction - residual, prediction + residual))
        magnitudes[home] = np.abs(8 * np.clip(residual, -cap, cap) - fraction)

    rans.check_end()
    return walk.result()
