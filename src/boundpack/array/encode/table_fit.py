"""Fits a layer's tables to the symbols counted in it."""

import numpy as np
from numpy.typing import NDArray

from ..tables import AMPLITUDE_BITS, CONTEXTS, MOST_RESOLUTION, SYMBOLS, Tables, built_in_amplitudes
from .arithmetic import log2, ordered_sum

_FULL = 1 << AMPLITUDE_BITS
_FAINTEST = _FULL / 256  # a symbol with less amplitude is left out of its table
_ESCAPE_BITS = 22.0  # roughly what such a symbol then costs
_CONTEXT_BITS = 10  # to say that a context has changes
_LOG2_E = 1.4426950408889634


def fit_tables(histogram: NDArray[np.int64], weight: float) -> Tables:
    """Each counted symbol stands for `weight` in the layer."""
    totals = histogram.sum(axis=1)
    used = np.flatnonzero(totals * weight >= 16)
    if not len(used):
        return Tables.built_in()
    base, counts, totals = (
        built_in_amplitudes()[used],
        histogram[used, :SYMBOLS],
        totals[used, None],
    )
    # Changes far beyond the last symbol seen would save next to nothing.
    symbols = min(int(np.flatnonzero(counts.sum(axis=0))[-1]) + 9, SYMBOLS)
    base, counts = base[:, :symbols], counts[:, :symbols]
    # The root of a count is known to about one half, so a finer step would describe noise.
    resolutions = np.clip(np.frexp(np.sqrt(totals * 0.25))[1], 1, MOST_RESOLUTION).astype(np.int64)
    unit = _FULL >> resolutions
    ideal = (np.sqrt(counts / totals) * _FULL - base) / unit

    def bits(changes: NDArray[np.float64]) -> NDArray[np.float64]:
        """A Poisson likelihood, so that each symbol can be judged alone; and the change itself."""
        amplitudes = np.maximum(base + changes * unit, 0)
        present = amplitudes > _FAINTEST
        share = np.maximum(amplitudes, _FAINTEST) / _FULL
        each = np.where(present, -2 * log2(share), _ESCAPE_BITS)
        data = counts * each + present * (totals * _LOG2_E) * share * share
        result: NDArray[np.float64] = data * weight + 2 * np.frexp(np.abs(changes))[1] + 1
        return result

    changes, below = np.zeros_like(ideal), np.floor(ideal)
    least = unchanged = bits(changes)
    for choice in below, below + 1:
        changes = np.where((cost := bits(choice)) < least, choice, changes)
        least = np.minimum(cost, least)
    gains = (unchanged - 1 - least).cumsum(axis=1)
    listed = np.where(gains.max(axis=1) > _CONTEXT_BITS, gains.argmax(axis=1) + 1, 0)
    lengths = np.zeros(CONTEXTS, np.int64)
    lengths[used] = listed
    kept = changes[np.arange(symbols) < listed[:, None]]
    return Tables(lengths, resolutions[listed > 0, 0], kept.astype(np.int64))


def estimate_bits(histogram: NDArray[np.int64]) -> tuple[float, int]:
    """The symbols' entropy, and how many kinds of them there are for the tables to describe."""
    counts, totals = histogram[histogram > 0], histogram.sum(axis=1)
    totals = totals[totals > 0]
    return ordered_sum(totals * log2(totals)) - ordered_sum(counts * log2(counts)), len(counts)
