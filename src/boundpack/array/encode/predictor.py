"""Fits a band's predictor by reweighted least squares on a sample of its cells."""

import math

import numpy as np

from ... import _native
from ..band import LEAST_PRECISION, MOST_PRECISION, NARROW_SPAN, WEIGHT_BITS, Band
from ..boxes import X
from ..dtypes import Array
from .arithmetic import spread_places
from .options import Effort

_FEWEST_CELLS = 256  # in a band that is worth a predictor
_FEWEST_SAMPLES = 1024
_ERROR_FLOOR = 0.7  # keeps exact predictions from taking all the weight
_TAP_BITS = 14  # what a tap must save to pay for its weight
_BITS_PER_SHARE = 0.72  # saved per cell by cutting the squared error by a share: 1 / (2 ln 2)


def fit_predictor(band: Band, values: Array, holes: Array | None, effort: Effort) -> Band:
    anchored = band.geometry.anchored
    if values.size < _FEWEST_CELLS * (1 if anchored else 2) or not effort.taps:
        return band
    # Details gain less from a predictor, and there are many bands of them.
    stencil, thrift = len(band.geometry.stencil), 1 if anchored else 2
    taps = stencil if anchored else min(stencil, effort.detail_taps)
    wanted = min(max(values.size // effort.cells_per_sample, _FEWEST_SAMPLES), effort.samples)
    candidates = band._replace(weights=[1] * taps).native()
    samples = _native.sample_cells(candidates, values, holes, wanted // thrift)
    if samples.cells < 2 * taps:
        return band
    cells = values.size * samples.cells / samples.visited
    # Any tap gains 1 / samples by chance.
    least_gain = (_TAP_BITS / cells + effort.tap_bits) / _BITS_PER_SHARE + 1 / samples.cells
    products, fitted = np.empty((taps + 1, taps + 1)), None
    for _ in range(max(effort.rounds + 1 - thrift, 1)):
        _native.weighted_products(samples, fitted, _ERROR_FLOOR, products)
        fitted, error = _native.solve_greedily(products, effort.taps, least_gain)
    weights = {tap: weight for tap, weight in enumerate(fitted or ()) if weight}
    # The most that the weights of one sign, the anchor's included, can add up to.
    bulk = 1 + (math.fsum(map(abs, weights.values())) + abs(math.fsum(weights.values()))) / 2
    if not weights or bulk >= 1 << WEIGHT_BITS - 2 - LEAST_PRECISION:
        return band

    # Within 16 bits, they let a narrow band decode twice as many lanes at a time.
    bits = 16 if band.high - band.low < NARROW_SPAN and bulk < 64 else WEIGHT_BITS
    most = min(_most_precision(band, values), bits - 1 - math.frexp(bulk * 1.01)[1])
    # Rounding a weight adds a twelfth of its unit squared, times its tap's energy, to the error.
    energies = products.diagonal().tolist()
    energy, precision = math.fsum([energies[tap] for tap in weights]) / 12, LEAST_PRECISION
    while precision < most and energy * cells > len(weights) * error * (2 << 2 * precision):
        precision += 1
    rounded = [0] * stencil
    for tap, weight in weights.items():
        rounded[tap] = round(weight * (1 << precision))
    return band._replace(precision=precision, weights=rounded) if any(rounded) else band


def _most_precision(band: Band, values: Array) -> int:
    """A prediction's distance from its anchor, with its fraction, should fit a word."""
    reach = max(band.high - band.low, band.high, -band.low)
    if reach >> 30 - MOST_PRECISION:
        *outer, x = np.unravel_index(spread_places(512, values.size), values.shape)
        here = values[(*outer, x)].astype(np.int64)
        if band.geometry.anchored:
            here -= values[(*outer, np.minimum(x + 1, values.shape[X] - 1))]
        reach = min(reach, 4 * int(np.sort(np.abs(here))[len(here) * 31 // 32]))
    return max(min(30 - reach.bit_length(), MOST_PRECISION), LEAST_PRECISION)
