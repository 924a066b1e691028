"""Fits a band's predictor by reweighted least squares on a sample of its cells."""

import numpy as np

from ... import kernels
from ..band import LEAST_PRECISION, MOST_PRECISION, WEIGHT_BITS, Band
from ..boxes import X
from ..dtypes import Array
from .arithmetic import ordered_sum, spread_places
from .options import Effort

_FEWEST_CELLS = 256  # in a band that is worth a predictor
_SAMPLE_LIMITS = (768, 24_000)
_ERROR_FLOOR = 0.7  # keeps exact predictions from taking all the weight
_TAP_BITS = 14  # what a tap must save to pay for its weight
_TAP_BITS_PER_CELL = 0.0004  # and for its time
_BITS_PER_SHARE = 0.72  # saved per cell by cutting the squared error by a share: 1 / (2 ln 2)


def fit_predictor(band: Band, values: Array, holes: Array | None, effort: Effort) -> Band:
    if values.size < _FEWEST_CELLS or not effort.taps:
        return band
    native, taps = kernels.native, len(band.geometry.stencil)
    wanted = min(max(values.size // effort.cells_per_sample, _SAMPLE_LIMITS[0]), _SAMPLE_LIMITS[1])
    samples = native.sample_cells(band._replace(weights=[1] * taps).native(), values, holes, wanted)
    if samples.cells < 2 * taps:
        return band
    cells = values.size * samples.cells / samples.visited
    # Any tap gains 1 / samples by chance.
    least_gain = (_TAP_BITS / cells + _TAP_BITS_PER_CELL) / _BITS_PER_SHARE + 1 / samples.cells
    products, weights = np.empty((taps + 1, taps + 1)), None
    for _ in range(effort.rounds):
        native.weighted_products(samples, weights, _ERROR_FLOOR, products)
        weights, error = native.solve_greedily(products, effort.taps, least_gain)
    used = [tap for tap, weight in enumerate(weights or ()) if weight]
    if not weights or not used:
        return band

    # Rounding a weight adds a twelfth of its unit squared, times its tap's energy, to the error.
    energy = ordered_sum(products.diagonal()[used]) / 12
    precision, most = LEAST_PRECISION + 1, _most_precision(band, values)
    while precision < most and energy * cells > len(used) * error * (2 << 2 * precision):
        precision += 1
    precision, limit = min(precision, most), (1 << WEIGHT_BITS - 1) - 1
    rounded = [min(max(round(weight * (1 << precision)), -limit), limit) for weight in weights]
    return band._replace(precision=precision, weights=rounded) if any(rounded) else band


def _most_precision(band: Band, values: Array) -> int:
    """The prediction's distance from its anchor must nearly always fit a word, fraction included."""
    reach = max(band.high - band.low, band.high, -band.low)
    if reach >> 30 - MOST_PRECISION:
        *outer, x = np.unravel_index(spread_places(512, values.size), values.shape)
        here = values[(*outer, x)].astype(np.int64)
        if band.geometry.anchored:
            here -= values[(*outer, np.minimum(x + 1, values.shape[X] - 1))]
        reach = min(reach, 4 * int(np.sort(np.abs(here))[len(here) * 31 // 32]))
    return max(min(30 - reach.bit_length(), MOST_PRECISION), LEAST_PRECISION)
