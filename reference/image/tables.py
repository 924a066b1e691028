"""Laplace distributions as rANS tables, built with integers alone."""

import decimal
from functools import cache
from typing import NamedTuple

import numpy as np

from boundpack.image.model import Ints

BITS = 15
SCALES, FRACTIONS = 64, 17  # ln b from -5 in eighths; the mean's distance from an integer in 32nds
MAX_RANKS = 255
_PRECISION = 30


class Tables(NamedTuple):
    """A row has the end of each rank's slots. Its last entry, 2^15, is the escape's."""

    starts: Ints  # of the rows, by scale and then fraction
    ends: Ints


@cache
def tables() -> Tables:
    context = decimal.Context(prec=30)
    steps = [
        context.divide(context.exp(context.divide(40 - scale, 8)), -32) for scale in range(SCALES)
    ]
    ratios = np.array([int(context.multiply(context.exp(it), 1 << _PRECISION)) for it in steps])
    # tails[d] is the mass further than d / 32 from the mean, on one side.
    tails = np.empty((16 * MAX_RANKS + 64, SCALES), np.int64)
    tails[0] = 1 << _PRECISION - 1
    for distance in range(1, len(tails)):
        tails[distance] = tails[distance - 1] * ratios >> _PRECISION
    # Ranks 1, 2, 3, ... are +1, -1, +2, ..., where plus is the side that the mean leans to.
    ranks, fractions = np.arange(1, MAX_RANKS), np.arange(FRACTIONS)[:, None]
    near = 32 * ((ranks + 1) // 2) - 16 + np.where(ranks % 2, -fractions, fractions)
    masses = np.moveaxis(tails[near] - tails[near + 32], 2, 0).reshape(-1, len(ranks))
    rows = []
    for counts in masses + (1 << _PRECISION - BITS - 1) >> _PRECISION - BITS:
        counts = counts[: np.argmin(np.append(counts, 0) > 0)]
        rows.append(np.cumsum([(1 << BITS) - 1 - counts.sum(), *counts.tolist(), 1]))
    starts = np.cumsum([0, *map(len, rows[:-1])])
    return Tables(starts.astype(np.int32), np.concatenate(rows).astype(np.int32))
