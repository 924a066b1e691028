"""Samples of what the network sees of a band's cells, and of the values that it should expect."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ...ir import Builder, Input, Value, select, serial
from ...ir.build import Operand
from ...workers import Workers
from ..dtypes import Array
from ..learned.cell import INPUTS, MOST_DIFFERENCE, OUTPUTS, SLOTS, Cell, trace_cells
from ..learned.network import surroundings
from ..learned.use import BATCH_WEIGHT_BITS, program_band
from .arithmetic import ordered_sum, spread_places
from .layers import BandInput

GROUP = 64  # examples that the kernel takes at a time
_QUIET_SCALE, _QUIET_SHARE = 4, 8  # of the zeros among zeros, only so few are kept
_CELLS_PER_SAMPLE = 12  # the most that are looked at; beyond that, blocks are skipped
_FEWEST_BLOCKS = 24
_NARROWEST = 1 / 32  # of the scale; floats could not tell the ends of a finer interval apart
# The columns of a sample. The features follow the outputs that any program has.
_CELLS, _SCALE, _ERROR, _NEAR, _, _FAR = range(6)


def _observe(builder: Builder, cell: Cell, more: Sequence[Value]) -> list[Operand]:
    (residual, rate), around = more, surroundings(builder, cell)
    cells = select((around.scale < _QUIET_SCALE) & (residual == 0), _QUIET_SHARE, 1)
    facts = around.scale, 8 * residual - cell.fraction, cell.earlier[0]
    memory = around.lane_scale, cell.earlier[1], 0, 0
    return [select(cell.slot * cells < rate, cells, 0), *facts, *memory, *around.features]


@cache
def _observer() -> Any:
    program = trace_cells(_observe, Input(-MOST_DIFFERENCE, MOST_DIFFERENCE), Input(1, SLOTS))
    return _native.CompiledProgram(serial.to_bytes(program), len(INPUTS) + 1)


class Examples(NamedTuple):
    features: Array  # a row for each example
    targets: Array  # likewise: its interval's start and end, and how many cells it stands for

    @classmethod
    def joined(cls, some: "Sequence[Examples]") -> "Examples":
        return cls(*map(np.concatenate, zip(*some)))

    def weighted(self, weight: float) -> "Examples":
        return self._replace(targets=self.targets * np.array([1, 1, weight], np.float32))


def _sample(
    it: BandInput, batch_weights: tuple[int, int], wanted: int, seed: int, workers: Workers
) -> tuple[Array, float]:
    """About `wanted` rows or fewer, and how many cells each stands for."""
    blocks, cells = it.band.blocks, prod(it.band.geometry.shape)
    count = max(blocks * wanted * _CELLS_PER_SAMPLE // cells, _FEWEST_BLOCKS)
    chosen = spread_places(count, blocks).tolist()
    seen = len(chosen) / blocks
    rate = min(max(round(SLOTS * wanted / (cells * seen)), 4 * _QUIET_SHARE), SLOTS)
    band = program_band(it.band, _observer().load([rate]), batch_weights)

    def observe(number: int) -> bytes:
        its_seed = (seed * 0x9E3779B1 + number) % 2**32
        rows: bytes = _native.observe_block(band, it.values, it.holes, number, its_seed)
        return rows

    words = np.frombuffer(b"".join(workers.map(observe, chosen)), np.int32)
    return words.reshape(-1, _observer().outputs), SLOTS / (rate * seen)


def take_examples(
    it: BandInput, batch_weights: tuple[int, int], wanted: int, seed: int, workers: Workers
) -> Examples:
    rows, weight = _sample(it, batch_weights, wanted, seed, workers)
    middle, half = (
        rows[:, _ERROR] / rows[:, _SCALE],
        np.maximum(4 / rows[:, _SCALE], _NARROWEST / 2),
    )
    targets = np.stack([middle - half, middle + half, rows[:, _CELLS] * weight], axis=1)
    return Examples(rows[:, OUTPUTS:].astype(np.int16), targets.astype(np.float32))


def fit_batch_weights(it: BandInput, workers: Workers) -> tuple[int, int]:
    """The taps along the batch axis, by reweighted least squares."""
    rows = _sample(it, (0, 0), 30_000, 0, workers)[0]
    cells, scale, error, near, far = rows[:, [_CELLS, _SCALE, _ERROR, _NEAR, _FAR]].T.astype(float)
    first = second = 0.0
    for _ in range(3):
        share = cells / (scale * (scale / 4 + np.abs(error - first * near - second * far)))
        nn, nf, ff, ne, fe = (
            ordered_sum(share * a * b)
            for a, b in ((near, near), (near, far), (far, far), (near, error), (far, error))
        )
        # In a block of two batches both taps see the same errors; the ridge then prefers the near.
        nn, ff = nn * 1.0001 + 20, ff * 1.01 + 20
        determinant = nn * ff - nf * nf
        first, second = (ne * ff - fe * nf) / determinant, (fe * nn - ne * nf) / determinant
    most = (1 << BATCH_WEIGHT_BITS - 1) - 1
    return min(max(round(64 * first), -most), most), min(max(round(64 * second), -most), most)
