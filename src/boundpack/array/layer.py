"""A layer: bands that share probability tables, and the index of their blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from ..binary import Reader, Writer
from ..errors import expect
from ..sources import Bytes
from .band import LEAST_PRECISION, MOST_PRECISION, WEIGHT_BITS, Band, Geometry
from .boxes import Box, split, start_of, tile_counts, tiles_touched, within
from .dtypes import Array
from .tables import Tables

# The columns of an index. A block with no words is constant; one with no states is bit-packed.
START, WORDS, STATES, SEED = range(4)

# A count of rANS states is stored as its place in this list.
_STATE_COUNTS = np.array([32, 8, 1, 16, 0])
_STATE_CODES = np.zeros(33, np.int64)
_STATE_CODES[_STATE_COUNTS] = range(len(_STATE_COUNTS))
_MOST_WORDS = 1 << 21


@dataclass(frozen=True)
class Layer:
    bands: Sequence[Band]
    tables: Tables
    index: NDArray[np.int64]  # a row for each block of each band in turn

    @cached_property
    def rows(self) -> list[slice]:
        """Each band's rows of the index."""
        bounds = [0, *accumulate(band.blocks for band in self.bands)]
        return [slice(start, stop) for start, stop in zip(bounds, bounds[1:])]

    @cached_property
    def entries(self) -> NDArray[np.int32]:
        return self.tables.decoder_entries()

    @property
    def payload_size(self) -> int:
        return 2 * int(self.index[:, WORDS].sum())

    def mark(self, wanted: NDArray[np.bool_], number: int, box: Box) -> None:
        """Flags the rows of the blocks that a box of one band needs."""
        if self.bands[number].blocks:
            shape, block, _ = self.bands[number].geometry
            blocks = wanted[self.rows[number]].reshape(tile_counts(shape, block))
            blocks[tiles_touched(box, block)] = True

    def write(self, writer: Writer) -> None:
        writer.signed_numbers([band.low for band in self.bands])
        writer.numbers([band.high - band.low for band in self.bands])
        varying = [(band, rows) for band, rows in zip(self.bands, self.rows) if band.blocks]
        if not varying:
            return
        writer.numbers([band.precision for band, _ in varying])
        writer.signed_numbers([weight for band, _ in varying for weight in band.weights])
        self.tables.write(writer)
        writer.numbers(self.index[:, WORDS])
        writer.numbers(_STATE_CODES[self.index[self.index[:, WORDS] > 0, STATES]])
        for band, rows in varying:
            if band.geometry.anchored:
                writer.numbers(self.index[rows, SEED] - band.low)

    @classmethod
    def read(cls, reader: Reader, geometries: Sequence[Geometry]) -> Self:
        bands = _read_bands(reader, geometries)
        count = sum(band.blocks for band in bands)
        if not count:
            return cls(bands, Tables.built_in(), np.zeros((0, 4), np.int64))
        tables = Tables.read(reader)
        words = reader.numbers(count, _MOST_WORDS)
        index = np.zeros((count, 4), np.int64)
        index[:, WORDS] = words
        codes = reader.numbers(np.count_nonzero(words), len(_STATE_COUNTS) - 1)
        index[words > 0, STATES] = _STATE_COUNTS[codes]
        layer = cls(bands, tables, index)
        for band, rows in zip(bands, layer.rows):
            if band.geometry.anchored:
                seeds = reader.numbers(rows.stop - rows.start, band.high - band.low)
                index[rows, SEED] = band.low + seeds
            elif not band.low <= 0 <= band.high:
                index[rows, SEED] = min(max(0, band.low), band.high)
        return layer


def _read_bands(reader: Reader, geometries: Sequence[Geometry]) -> list[Band]:
    lows = reader.signed_numbers(len(geometries), bits=32).tolist()
    spans = reader.numbers(len(geometries), 2**32 - 1).tolist()
    expect(all(low + span < 2**31 for low, span in zip(lows, spans)), "a band's range is too wide")
    listed = iter(reader.numbers(sum(span > 0 for span in spans), MOST_PRECISION).tolist())
    precisions = [next(listed) if span else 0 for span in spans]
    expect(not any(0 < bits < LEAST_PRECISION for bits in precisions), "a precision is too low")
    bounds = [0, *accumulate(len(g.stencil) * (p > 0) for g, p in zip(geometries, precisions))]
    weights = reader.signed_numbers(bounds[-1], WEIGHT_BITS).tolist()
    return [
        Band(geometry, low, low + span, precision, weights[start:stop])
        for geometry, low, span, precision, start, stop in zip(
            geometries, lows, spans, precisions, bounds, bounds[1:]
        )
    ]


class LoadedLayer:
    """A layer with the verified bytes of some of its blocks."""

    def __init__(self, layer: Layer, payload: Bytes, index: NDArray[np.int64]) -> None:
        self.layer, self._payload, self._index = layer, payload, index
        self._entries = layer.entries if len(index) else None
        self._native = [band.native() if band.low < band.high else None for band in layer.bands]

    def decode(
        self,
        number: int,
        box: Box,
        out: Array,
        step: int = 1,
        bias: int = 0,
        holes: Array | None = None,
    ) -> None:
        """Fills `out` with a box of one band. With `holes`, the box must be whole blocks."""
        if (band := self._native[number]) is None:
            out[...] = self.layer.bands[number].low
            if step != 1 or bias:
                kernels.native.restore_coefficients(out, step, bias)
            return
        index = self._index[self.layer.rows[number]]
        kernels.native.decode_blocks(
            band, self._entries, self._payload, index, start_of(box), out, step, bias, holes
        )

    def jobs(
        self, number: int, box: Box, out: Array, step: int = 1, bias: int = 0
    ) -> list[Callable[[], None]]:
        """The same, in pieces for threads."""
        return [
            partial(self.decode, number, piece, out[within(piece, box)], step, bias)
            for piece in split(box, self.layer.bands[number].geometry.block)
        ]
