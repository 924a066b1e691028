"""Probability tables: built-in amplitudes for each context, and a layer's changes to them.

A symbol's probability is in proportion to the square of its amplitude.
"""

from functools import cache
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..binary import Reader, Writer

CONTEXTS = 80
SYMBOLS = 63
DIRECT, ESCAPE = 16, 31  # the largest token with no bits of its own, and the largest of all
AMPLITUDE_BITS = 12
MOST_RESOLUTION = 10
ENTRIES = 321  # of a decoder's table

# For each level of scale, the half-width of the built-in distribution, in sixteenths.
_WIDTHS = (4, 6, 6, 7, 7, 8, 9, 10, 12, 15, 19, 25, 35, 48, 68, 98, 140, 198, 136, 192)
FRACTION_LEVELS = 14  # a context is 4 * level + fraction; higher levels have fraction 0
SHIFTED_LEVEL = 18  # from here on, a residual's low bits bypass the tables


@cache
def built_in_amplitudes() -> NDArray[np.int64]:
    """Student's t with three degrees of freedom, centred on the prediction's fraction."""
    symbols = np.arange(SYMBOLS)
    size = (symbols + 1) // 2
    bits = np.where(size > DIRECT, (size - 1) // 2 - 5, 0)
    first = np.where(size > DIRECT, ((size - 1) % 2 + 2 << bits) + 1, size)
    centre = np.where(symbols % 2, 1, -1) * (16 * first + 8 * ((1 << bits) - 1))
    root_of_count = np.array([isqrt(1 << 16 + int(n)) for n in bits])

    level, fraction = np.divmod(np.arange(CONTEXTS)[:, None], 4)
    shifted = level >= SHIFTED_LEVEL
    mean = np.where(level < FRACTION_LEVELS, 2 * fraction + 1, 4)
    distance = np.where(shifted, centre - 8 * np.sign(centre), centre - mean)
    spread = np.array(_WIDTHS)[level] ** 2
    share = (spread << 16) // (spread + distance**2)
    amplitudes = share * np.where(shifted & (size == 0), 128, root_of_count)
    norms = np.array([[isqrt(int(total))] for total in (amplitudes**2).sum(axis=1)])
    result: NDArray[np.int64] = (amplitudes << AMPLITUDE_BITS) // norms
    result.flags.writeable = False
    return result


class Tables(NamedTuple):
    """A change of one moves an amplitude by 2^-resolution of full scale."""

    counts: NDArray[np.int64]  # per context: how many of its first symbols have a change listed
    resolutions: NDArray[np.int64]  # per context with any
    changes: NDArray[np.int64]

    @classmethod
    def built_in(cls) -> "Tables":
        return cls(np.zeros(CONTEXTS, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64))

    def decoder_entries(self) -> NDArray[np.int32]:
        entries = np.empty((CONTEXTS + 1, ENTRIES), np.int32)
        _native.build_entries(*self, entries)
        return entries

    def encoder_codes(self) -> NDArray[np.int32]:
        codes = np.empty((CONTEXTS + 1, SYMBOLS + 1), np.int32)
        _native.build_codes(*self, codes)
        return codes

    def write(self, writer: Writer) -> None:
        writer.numbers(self.counts)
        writer.numbers(self.resolutions)
        writer.signed_numbers(self.changes)

    @classmethod
    def read(cls, reader: Reader) -> "Tables":
        counts = reader.numbers(CONTEXTS, SYMBOLS)
        listed = counts.tolist()
        resolutions = reader.numbers(CONTEXTS - listed.count(0), MOST_RESOLUTION)
        return cls(counts, resolutions, reader.signed_numbers(sum(listed), bits=12))
