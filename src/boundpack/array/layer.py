"""A layer: bands that share probability tables, and the index of their blocks."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from operator import add, mul
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..binary import Reader, Writer
from ..errors import expect
from ..sources import Bytes
from .band import LEAST_PRECISION, MOST_PRECISION, WEIGHT_BITS, Band, Geometry
from .boxes import Box, Shape, start_of, tile_counts, tiles_touched
from .dtypes import Array
from .learned.use import MOST_SPAN, TABLES, ModelName, ModelUse
from .tables import Tables

# The columns of an index. A block with no words is constant; one with no states is bit-packed.
START, WORDS, STATES, SEED = range(4)

# A count of rANS states is stored as its place in this list.
_STATE_COUNTS = np.array([32, 8, 1, 16, 0])
_STATE_CODES = np.zeros(33, np.int64)
_STATE_CODES[_STATE_COUNTS] = range(len(_STATE_COUNTS))
_MOST_WORDS = 1 << 21


class _Facts(NamedTuple):
    """For each band of a layer, what follows from its geometry."""

    blocks: list[int]
    taps: list[int]


@lru_cache(64)
def _facts(geometries: tuple[Geometry, ...]) -> _Facts:
    return _Facts([it.blocks for it in geometries], [len(it.stencil) for it in geometries])


class Layer:
    def __init__(
        self,
        bands: Sequence[Band],
        tables: Tables,
        index: NDArray[np.int64] | None = None,
        counts: Sequence[int] | None = None,
        use: ModelUse | None = None,
    ) -> None:
        """`index` has a row for each block of each band in turn; by default, of zeros.

        `counts` are the bands' blocks, where they are at hand. `use` says which bands a model
        codes instead of the tables.
        """
        self.bands, self.tables, self.use = bands, tables, use
        bounds = [0, *accumulate(counts or [band.blocks for band in bands])]
        self.rows = list(map(slice, bounds, bounds[1:]))
        self.index = np.zeros((bounds[-1], 4), np.int64) if index is None else index

    @cached_property
    def entries(self) -> NDArray[np.int32]:
        return self.tables.decoder_entries()

    @property
    def payload_size(self) -> int:
        return 2 * int(self.index[:, WORDS].sum())

    @property
    def model_name(self) -> ModelName:
        return self.use.name if self.use else TABLES

    @property
    def block(self) -> Shape:
        """The first band's block shape, with as many batches as any band's has."""
        return (self.use.batches if self.use else 1, *self.bands[0].geometry.block[1:])

    @cached_property
    def runnable_use(self) -> ModelUse | None:
        """Once its model has been found, and held to the limits on work."""
        if self.use:
            for number in self.use.batch_weights:
                index = self.index[self.rows[number]]
                self.use.hold_to_work(self.bands[number], index[:, WORDS], index[:, STATES])
        return self.use

    def mark(self, wanted: NDArray[np.bool_], number: int, box: Box) -> None:
        """Flags the rows of the blocks that a box of one band needs."""
        if self.bands[number].blocks:
            shape, block, _ = self.bands[number].geometry
            blocks = wanted[self.rows[number]].reshape(tile_counts(shape, block))
            blocks[tiles_touched(box, block)] = True

    def write(self, writer: Writer) -> None:
        if self.use:
            self.use.write(writer, self.bands)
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
    def read(
        cls, reader: Reader, geometries: Sequence[Geometry], use: ModelUse | None = None
    ) -> Self:
        """Reads on from just after `use`."""
        bands, counts = _read_bands(reader, tuple(use.applied(geometries) if use else geometries))
        if not (blocks := sum(counts)):
            return cls(bands, Tables.built_in(), use=use)
        tables, words = Tables.read(reader), reader.numbers(blocks, _MOST_WORDS)
        layer, coded = cls(bands, tables, None, counts, use), words.nonzero()[0]
        index = layer.index
        index[:, WORDS] = words
        index[:, STATES][coded] = _STATE_COUNTS[reader.numbers(len(coded), len(_STATE_COUNTS) - 1)]
        for (geometry, low, high, _, _), rows in zip(bands, layer.rows):
            if geometry.anchored:
                index[rows, SEED] = low + reader.numbers(rows.stop - rows.start, high - low)
            elif not low <= 0 <= high:
                index[rows, SEED] = min(max(0, low), high)
        for number in use.batch_weights if use else ():
            band, (_, words, states, _) = bands[number], index[layer.rows[number]].T
            expect(band.high - band.low <= MOST_SPAN, "a band is too wide for a model")
            expect(states[words > 0].all(), "a model's block has no states")
        return layer


def _read_bands(reader: Reader, geometries: tuple[Geometry, ...]) -> tuple[list[Band], list[int]]:
    """And how many blocks each has."""
    facts = _facts(geometries)
    lows = reader.signed_numbers(len(geometries), bits=32).tolist()
    spans = reader.numbers(len(geometries), 2**32 - 1).tolist()
    highs = list(map(add, lows, spans))
    expect(max(highs) < 2**31, "a band's range is too wide")
    listed = iter(reader.numbers(len(spans) - spans.count(0), MOST_PRECISION).tolist())
    precisions = [next(listed) if span else 0 for span in spans]
    least = min(filter(None, precisions), default=LEAST_PRECISION)
    expect(least >= LEAST_PRECISION, "a precision is too low")
    bounds = [0, *accumulate(map(mul, facts.taps, map(bool, precisions)))]
    weights = reader.signed_numbers(bounds[-1], WEIGHT_BITS).tolist()
    shares = map(weights.__getitem__, map(slice, bounds, bounds[1:]))
    bands = list(map(Band, geometries, lows, highs, precisions, shares))
    return bands, list(map(mul, facts.blocks, map(bool, spans)))


class LoadedLayer:
    """A layer with the verified bytes of some of its blocks."""

    def __init__(self, layer: Layer, payload: Bytes, index: NDArray[np.int64]) -> None:
        self.layer, self._payload, self._index = layer, payload, index
        self._use = layer.runnable_use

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
        band = self.layer.bands[number]
        if band.low == band.high:
            out[...] = band.low
            if step != 1 or bias:
                _native.restore_coefficients(out, step, bias)
            return
        index = self._index[self.layer.rows[number]]
        arguments = self._payload, index, start_of(box), out, step, bias, holes
        if self._use and number in self._use:
            _native.decode_program_blocks(self._use.native(number, band), *arguments)
        else:
            _native.decode_blocks(band.native(), self.layer.entries, *arguments)
