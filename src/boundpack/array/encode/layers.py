"""Codes a layer's bands, or estimates what that would take."""

from collections.abc import Sequence
from math import fsum, prod
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ...progress import Progress
from ...workers import Workers
from ..band import Band, Geometry
from ..boxes import TASK_CELLS, Shape, ceil_div
from ..dtypes import Array
from ..layer import Layer
from ..tables import CONTEXTS, SYMBOLS, Tables
from .options import Effort
from .predictor import fit_predictor
from .table_fit import estimate_bits, fit_tables


class _StateRule(NamedTuple):
    """A state costs three bytes, and more states decode faster. Counts are non-zero residuals."""

    sixteen_from: int = 800
    thirty_two_from: int = 2500
    single_cells: int = 4096
    single_until: int = 1200


_BAND_BITS, _BLOCK_BITS, _SYMBOL_BITS = 100, 160, 2  # typical costs in a descriptor


class BandInput(NamedTuple):
    band: Band  # without a predictor yet
    values: Array
    holes: Array | None = None
    noise: bool = False  # whether to pack the blocks without trying to model them

    @classmethod
    def of(cls, geometry: Geometry, values: Array, holes: Array | None = None) -> "BandInput":
        extremes = _native.find_extremes("i", values, holes)
        ends = [extremes.lowest, extremes.highest] if extremes else [0, 0]
        low, high = (end - (end >> 31 << 32) for end in ends)
        return cls(Band(geometry, low, high), values, holes)


class CodedLayer(NamedTuple):
    layer: Layer
    payload: list[bytes]


class ValueCoder(Protocol):
    """Improves on `tabled`, which is the same bands coded with tables."""

    def __call__(
        self,
        inputs: Sequence[BandInput],
        tabled: CodedLayer,
        block_limit: Shape | None,
        effort: Effort,
        workers: Workers,
        progress: Progress,
    ) -> CodedLayer: ...


class _Run(NamedTuple):
    """Blocks of one band."""

    band: int
    blocks: range


def _runs(bands: Sequence[Band], stride: int = 1) -> list[_Run]:
    runs = []
    for number, band in enumerate(bands):
        count = ceil_div(TASK_CELLS, prod(band.geometry.block))
        blocks = range(min(stride, band.blocks) // 2, band.blocks, stride)
        runs += [_Run(number, blocks[at : at + count]) for at in range(0, len(blocks), count)]
    return runs


def _fit(inputs: Sequence[BandInput], effort: Effort, workers: Workers) -> list[Band]:
    def fit(it: BandInput) -> Band:
        modelled = it.band.blocks and not it.noise
        return fit_predictor(it.band, it.values, it.holes, effort) if modelled else it.band

    return workers.map(fit, inputs)


def _count(
    inputs: Sequence[BandInput], bands: Sequence[Band], stride: int, workers: Workers
) -> tuple[NDArray[np.int64], int]:
    """The symbols of every `stride`th block, and their raw bits."""

    def count(runs: list[_Run]) -> tuple[NDArray[np.int64], int]:
        histogram, raw_bits = np.zeros((CONTEXTS, SYMBOLS + 1), np.int64), 0
        for number, blocks in runs:
            _, values, holes, _ = inputs[number]
            raw_bits += _native.count_symbols(
                bands[number].native(), values, holes, blocks[0], blocks[-1] + 1, stride, histogram
            )
        return histogram, raw_bits

    runs = [run for run in _runs(bands, stride) if not inputs[run.band].noise]
    shares = max(min(workers.count, len(runs)), 1)
    histograms, raw_bits = zip(*workers.map(count, [runs[i::shares] for i in range(shares)]))
    return sum(histograms[1:], histograms[0]), sum(raw_bits)


def estimate_layer(inputs: Sequence[BandInput], effort: Effort, scale: float) -> float:
    """The bits of a layer that is `scale` times as large as this sample of it."""
    workers = Workers()
    bands = _fit(inputs, effort._replace(rounds=2), workers)
    histogram, raw_bits = _count(inputs, bands, 1, workers)
    entropy, symbols = estimate_bits(histogram)
    varying = [it.values.size * scale for it in inputs if it.band.blocks]
    blocks = fsum(1 + cells / 2**16 for cells in varying)
    # A sample's entropy falls short by about 0.7 bits for each kind of symbol in it.
    sampled = (entropy + raw_bits) * scale + 0.7 * symbols * (scale - 1)
    return sampled + _SYMBOL_BITS * symbols + _BAND_BITS * len(varying) + _BLOCK_BITS * blocks


def code_layer(
    inputs: Sequence[BandInput], effort: Effort, workers: Workers, progress: Progress | None = None
) -> CodedLayer:
    bands = _fit(inputs, effort, workers)
    layer = Layer(bands, Tables.built_in())
    if not len(layer.index):
        return CodedLayer(layer, [])
    cells = sum(it.values.size for it in inputs if it.band.blocks and not it.noise)
    # A stride with no small factor does not fall in step with the rows of blocks.
    stride = next(
        s for s in (1, 3, 7, 13, 29, 61, 127, 509) if cells <= s * effort.counted_cells * 2
    )
    tables = fit_tables(_count(inputs, bands, stride, workers)[0], stride)
    codes = tables.encoder_codes()

    def encode(run: _Run) -> bytes:
        it, blocks = inputs[run.band], run.blocks
        payload: bytes = _native.encode_blocks(
            bands[run.band].native(),
            None if it.noise else codes,
            _StateRule(),
            it.values,
            it.holes,
            blocks[0],
            blocks[-1] + 1,
            layer.index[layer.rows[run.band]],
        )
        return payload

    return CodedLayer(
        Layer(bands, tables, layer.index), workers.map(encode, _runs(bands), progress)
    )
