"""Samples of what the network sees of a band's cells, and of the values that it should expect."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._util.dtypes import Array
from ...ir import Builder, Input, Value, select, serial
from ...ir.build import Operand
from .bands import ModelBand, PartBands
from .cell import INPUTS, MAX_DIFFERENCE, OUTPUTS, SLOTS, Cell, trace_cells
from .network import surroundings

GROUP = 64  # examples that the kernel takes at a time
_QUIET_SCALE, _QUIET_SHARE = 4, 8  # of the zeros among zeros, only so few are kept
_CELLS_PER_SAMPLE = 12  # the most that are looked at; beyond that, blocks are skipped
_MIN_BLOCKS = 24
_MAX_BATCH_WEIGHT = 127  # in 64ths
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
    program = trace_cells(_observe, Input(-MAX_DIFFERENCE, MAX_DIFFERENCE), Input(1, SLOTS))
    return _native.CompiledProgram(serial.to_bytes(program), len(INPUTS) + 1)


class Examples(NamedTuple):
    features: Array  # a row for each example
    targets: Array  # likewise: its interval's start and end, and how many cells it stands for

    @classmethod
    def joined(cls, some: "Sequence[Examples]") -> "Examples":
        return cls(*map(np.concatenate, zip(*some)))

    def weighted(self, weight: float) -> "Examples":
        return self._replace(targets=self.targets * np.array([1, 1, weight], np.float32))


def ordered_sum(values: Array) -> float:
    """The same on every machine, unlike NumPy's `sum`."""
    return float(values.cumsum()[-1]) if values.size else 0.0


def _sample(part: PartBands, band: ModelBand, wanted: int, seed: int) -> tuple[Array, float]:
    """About `wanted` rows or fewer, and how many cells each stands for."""
    blocks = max(band.blocks * wanted * _CELLS_PER_SAMPLE // band.cells, _MIN_BLOCKS)
    blocks = min(blocks, band.blocks)
    seen = blocks / band.blocks
    rate = min(max(round(SLOTS * wanted / (band.cells * seen)), 4 * _QUIET_SHARE), SLOTS)
    rows = part.observe(band, _observer().load([rate]), blocks, seed * 0x9E3779B1 % 2**32)
    return np.frombuffer(rows, np.int32).reshape(-1, _observer().outputs), SLOTS / (rate * seen)


def take_examples(part: PartBands, band: ModelBand, wanted: int, seed: int) -> Examples:
    rows, weight = _sample(part, band, wanted, seed)
    middle, half = (
        rows[:, _ERROR] / rows[:, _SCALE],
        np.maximum(4 / rows[:, _SCALE], _NARROWEST / 2),
    )
    targets = np.stack([middle - half, middle + half, rows[:, _CELLS] * weight], axis=1)
    return Examples(rows[:, OUTPUTS:].astype(np.int16), targets.astype(np.float32))


def fit_batch_weights(part: PartBands, band: ModelBand) -> tuple[int, int]:
    """The taps along the batch axis, by reweighted least squares."""
    rows = _sample(part, band, 30_000, 0)[0]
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
    most = _MAX_BATCH_WEIGHT
    return min(max(round(64 * first), -most), most), min(max(round(64 * second), -most), most)
