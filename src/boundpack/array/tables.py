"""Probability tables: built-in amplitudes for each context, and a layer's changes to them.

A symbol's probability is in proportion to the square of its amplitude.
"""

from dataclasses import dataclass
from functools import cache
from math import isqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from ..binary import Reader, Writer

CONTEXTS = 80
SYMBOLS = 63
AMPLITUDE_BITS = 12
MOST_RESOLUTION = 10

# For each level of scale, the half-width of the built-in distribution, in sixteenths.
_WIDTHS = (4, 6, 6, 7, 7, 8, 9, 10, 12, 15, 19, 25, 35, 48, 68, 98, 140, 198, 136, 192)
_FRACTION_LEVELS = 14  # a context is 4 * level + fraction; higher levels have fraction 0
_SHIFTED_LEVEL = 18  # from here on, a residual's low bits bypass the tables


@cache
def built_in_amplitudes() -> NDArray[np.int64]:
    """Student's t with three degrees of freedom, centred on the prediction's fraction."""
    symbols = np.arange(SYMBOLS)
    size = (symbols + 1) // 2
    bits = np.where(size > 16, (size - 1) // 2 - 5, 0)
    first = np.where(size > 16, ((size - 1) % 2 + 2 << bits) + 1, size)
    centre = np.where(symbols % 2, 1, -1) * (16 * first + 8 * ((1 << bits) - 1))
    root_of_count = np.array([isqrt(1 << 16 + int(n)) for n in bits])

    level, fraction = np.divmod(np.arange(CONTEXTS)[:, None], 4)
    shifted = level >= _SHIFTED_LEVEL
    mean = np.where(level < _FRACTION_LEVELS, 2 * fraction + 1, 4)
    distance = np.where(shifted, centre - 8 * np.sign(centre), centre - mean)
    spread = np.array(_WIDTHS)[level] ** 2
    share = (spread << 16) // (spread + distance**2)
    amplitudes = share * np.where(shifted & (size == 0), 128, root_of_count)
    norms = np.array([[isqrt(int(total))] for total in (amplitudes**2).sum(axis=1)])
    result: NDArray[np.int64] = (amplitudes << AMPLITUDE_BITS) // norms
    result.flags.writeable = False
    return result


@dataclass(frozen=True)
class Tables:
    """A change of one moves an amplitude by 2^-resolution of full scale."""

    resolutions: NDArray[np.int64]  # per context; 0 where nothing changes
    changes: NDArray[np.int64]  # per context and symbol

    @classmethod
    def built_in(cls) -> Self:
        return cls(np.zeros(CONTEXTS, np.int64), np.zeros((CONTEXTS, SYMBOLS), np.int64))

    def amplitudes(self) -> NDArray[np.int64]:
        changed = built_in_amplitudes() + (self.changes << AMPLITUDE_BITS - self.resolutions[:, None])
        return np.minimum(np.maximum(changed, 0), 2 << AMPLITUDE_BITS)

    def decoder_entries(self) -> NDArray[np.int32]:
        entries = np.empty((CONTEXTS + 1, 321), np.int32)
        kernels.native.build_entries(self.amplitudes(), entries)
        return entries

    def encoder_codes(self) -> NDArray[np.int32]:
        codes = np.empty((CONTEXTS + 1, SYMBOLS + 1), np.int32)
        kernels.native.build_codes(self.amplitudes(), codes)
        return codes

    def write(self, writer: Writer) -> None:
        counts = ((self.changes != 0) * np.arange(1, SYMBOLS + 1)).max(axis=1)
        writer.numbers(counts)
        writer.numbers(self.resolutions[counts > 0])
        writer.signed_numbers(self.changes[np.arange(SYMBOLS) < counts[:, None]])

    @classmethod
    def read(cls, reader: Reader) -> Self:
        tables = cls.built_in()
        counts = reader.numbers(CONTEXTS, SYMBOLS)
        changed = counts > 0
        tables.resolutions[changed] = reader.numbers(np.count_nonzero(changed), MOST_RESOLUTION)
        listed = np.arange(SYMBOLS) < counts[:, None]
        tables.changes[listed] = reader.signed_numbers(np.count_nonzero(listed), bits=12)
        return tables
