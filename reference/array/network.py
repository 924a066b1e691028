"""docs/model-format.md: the shipped network, without its program."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import floor
from typing import Any

import numpy as np

from .fields import Ints

_OUTWARD = [0] * 14 + [1] * 6 + [2] * 4 + [3, 3, 4, 5, 7, 9, 11, 13]
_BITS = np.array(_OUTWARD[::-1] + _OUTWARD)
_EDGES = np.cumsum(1 << _BITS) - (1 << _BITS) - np.sum(1 << _BITS[:32])


@cache
def _table() -> Ints:
    odds = (Fraction(93, 92) ** (i - 1024) for i in range(2048))
    return np.array([floor(32767 / (1 + 1 / its) + Fraction(1, 2)) for its in odds])


def _logistic(index: Ints) -> Ints:
    return np.where(index < 0, 0, _table()[np.clip(index, 0, 2047)])


def _bulge(f: Ints) -> Any:
    return f * (256 - f) * 88 >> 16


def _log(n: Ints) -> Any:
    octave = np.array([it.bit_length() - 1 for it in n.tolist()])
    f = (n << 8 >> octave) - 256
    return 256 * octave + f + _bulge(f)


def _power(e: Ints) -> Any:
    return 256 + e % 256 - _bulge(e % 256) << e // 256 >> 8


def network(parameters: Ints, inputs: Ints) -> Callable[[Ints], Ints]:
    prediction, fraction, below, above, absent, earlier, _, lane_scale, lean, spread = inputs[:10]
    differences, errors, sizes = inputs[11:27], inputs[27:], np.abs(inputs[27:])
    scale = (np.array([4, 4, 3, 2, 1, 1, 1]) @ sizes[:7] >> 4) + 2

    def relative(eighths: Ints) -> Any:
        return np.clip(eighths * (2**31 // scale) >> 24, -1024, 1024)

    d, most = relative(8 * differences[:12]), 2**20 - 1
    lane_scale, (lean, spread) = (
        lane_scale.clip(0, 2**27 - 64),
        np.clip([lean, spread], -(2**19), 2**19),
    )
    features = [
        *d,
        *relative(errors[:8]),
        (_log(scale) >> 1) - 512,
        relative(sizes[7:12].sum(axis=0) >> 3),
        relative(lane_scale >> 4),
        relative(8 * np.clip(prediction, -most, most)),
        relative(fraction),
        relative(8 * np.minimum(above, most)),
        (_log(8 * np.minimum(below, most) + 1) >> 2) - 512,
        (_log(np.abs(d[:4]).sum(axis=0) + 64) >> 1) - 1024,
        256 * (differences[[0, 1, 0]] == differences[[1, 2, 3]]).sum(axis=0),
        256 * np.bitwise_count(absent & 7).astype(np.int64),
        relative(earlier),
        np.abs(relative(earlier)),
    ]
    values, first = np.array(features), 0
    for units in (16, 16, 5):
        layer = parameters[first : (first := first + units * (len(values) + 1))].reshape(units, -1)
        values = (layer[:, 1:] @ values >> 8) + layer[:, :1]
        values = np.clip(values, 0, 2048) if units == 16 else values

    mean = np.clip(values[[0, 2]] + (lean * parameters[885] >> 19), -2047, 2047)
    sharpness = np.clip(values[[1, 3]] - (spread * parameters[886] >> 19), -2048, 2048)
    position, width, odds = (mean * scale >> 5) + 8 * fraction, _log(scale) - sharpness, values[4]
    centre = np.where(odds < 0, position[1], position[0]) + 32 >> 6
    shift = np.clip(np.where(odds < 0, width[1], width[0]) - 896 >> 8, 0, 16)
    slope = _power(np.clip(256 * (shift + 15) - width, 0, 4351))
    offset = np.clip(position - 64 * centre + 32 >> shift, -(2**18), 2**18) * slope >> 6
    share = _logistic((odds >> 2) + 1024)
    one, other = _logistic((_EDGES[:, None, None] * slope - offset + 32 >> 6) + 1024).swapaxes(0, 1)
    starts = (one * share + other * (32767 - share) >> 15) + 1
    starts[0], cells = 1, np.arange(len(scale))
    bounds = np.vstack([starts, np.full(len(scale), 2**15)])

    def ask(slots: Ints) -> Ints:
        symbol = (starts[1:] <= slots).sum(axis=0)
        start, end = bounds[symbol, cells], bounds[symbol + 1, cells]
        middle = start + end - 32769
        outlying = (middle**2 >> 11) + (((end - start) ** 2 >> 11) * 10923 + 2**14 >> 15) - 174763
        return np.array(
            [
                *(start, end, centre + (_EDGES[symbol] << shift), _BITS[symbol] + shift),
                lane_scale + sizes[0] - (lane_scale >> 4),
                lean + (16 * middle - lean >> 6),
                spread + (outlying - spread >> 6),
                0 * symbol,
            ]
        )

    return ask
