"""docs/model-format.md: blocks that a program codes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boundpack.errors import expect

from .blocks import Band, Rans, Walk
from .fields import Ints, wrap

NEIGHBOURS = {
    "volume": [
        *[(0, 0, -1), (0, -1, 0), (-1, 0, 0), (0, -1, 1), (0, -1, -1), (-1, 0, 1), (-1, 1, 0)],
        *[(-1, 0, -1), (-1, -1, 0), (0, 0, -2), (0, -2, 0), (-1, 1, 1), (0, -2, 1)],
        *[(-1, -1, -1), (-1, 1, -1), (-1, -1, 1)],
    ],
    "sheet": [
        *[(0, 0, -1), (0, -1, 0), (0, -1, 1), (0, -1, -1), (0, 0, -2), (0, -2, 0), (0, -2, 1)],
        *[(0, -1, -2), (0, -2, -1), (0, -2, 2), (0, -2, -2), (0, 0, -3), (0, -3, 0), (0, -3, 1)],
        *[(0, -1, -3), (0, -3, -1)],
    ],
    "line": [(0, 0, -distance) for distance in range(1, 17)],
}

# From a row for each input but the slot, to a function from slots to a row for each output.
Rule = Callable[[Ints], Callable[[Ints], Ints]]


class Coding(NamedTuple):
    rule: Rule
    batches: int
    batch_weights: list[int]


def _near(numbers: Ints) -> Ints:
    return np.clip(numbers, 1 - 2**20, 2**20 - 1)


def _symbols(
    rans: Rans, lanes: list[int], ask: Callable[[Ints], Ints], direct: bool
) -> tuple[Ints, Ints]:
    """Which cells are escapes, and the program's outputs."""
    asked = np.array([rans.slot(lane) if direct else 2**14 for lane in lanes])
    outputs, escapes = ask(asked), np.zeros(len(lanes), bool)
    for cell, lane in enumerate(lanes):
        slot = rans.slot(lane)
        if slot and not outputs[0, cell] <= slot < outputs[1, cell]:
            asked[cell] = slot
            outputs = ask(asked)
        start, end = outputs[:2, cell].tolist() if slot else (0, 1)
        expect(bool(slot) <= start <= slot < end <= 2**15, "a symbol does not hold its slot")
        rans.take(lane, start, end)
        escapes[cell] = not slot
    return escapes, outputs


def decode_block(
    band: Band, coding: Coding, data: bytes, states: int, seed: int, holes: Ints
) -> Ints:
    rans, memory = Rans(data, states), np.zeros((4, 32), np.int64)
    result, earlier = np.zeros(holes.shape, np.int64), np.zeros((2, holes[0].size), np.int64)
    for batch, its_holes in enumerate(holes):
        walk = Walk(band, its_holes, seed)
        neighbours, own_errors = walk.offsets(NEIGHBOURS[band.layout]), np.zeros_like(earlier[0])
        errors, coded = np.zeros((2, len(walk.values)), np.int64)
        for cells, home, lanes, floor, rest, _ in walk.steps():
            if not lanes:
                continue
            eighths = rest + 4 + (np.array(coding.batch_weights, np.int64) @ earlier[:, cells] >> 6)
            prediction = np.clip(wrap(floor + (eighths >> 3)), band.low, band.high)
            fraction, around = (eighths & 7) - 4, neighbours[:, None] + home
            inputs = [
                *(prediction, fraction, prediction - band.low, band.high - prediction),
                (1 << np.arange(4)) @ (1 - coded[around[:4]]),
                *earlier[:, cells],
                *memory[:, lanes],
                *_near(walk.values[around] - prediction) * coded[around],
                *errors[around],
            ]
            ask = coding.rule(np.array(inputs))
            escapes, (_, _, base, bits, *kept) = _symbols(rans, lanes, ask, states >= walk.lanes)
            memory[:, lanes] = np.where(escapes, memory[:, lanes], np.clip(kept, -(2**28), 2**28))
            counts = np.where(escapes, (band.high - band.low).bit_length(), bits & 31)
            raw = rans.raw_bits(lanes, counts.tolist())
            walk.values[home] = value = wrap(np.where(escapes, band.low, prediction + base) + raw)
            errors[home], coded[home] = 8 * _near(value - prediction) - fraction, 1
            own_errors[cells] = 8 * _near(value - floor) - rest
        earlier[1], earlier[0] = earlier[0] if batch else own_errors, own_errors
        result[batch] = walk.result()
    rans.check_end()
    return result
