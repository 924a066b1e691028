"""A band's and a block's fields, as native/gpu_encoder/cuda/jobs.cuh lays them out."""

from typing import NamedTuple

from ....ir import Value
from ....ir.kernel import KernelBuilder, Space
from ..kernels.tasks import read_record

_MAX_TAPS = 24
SYMBOL_STRIDE = 64
# A symbol's word has its place in the tables, the shift, and in a narrow band the residual's size
# less one. In a wide band that takes a second word.
PLACE_BITS, SHIFT_BITS = 13, 5
SIZE_SHIFT = PLACE_BITS + SHIFT_BITS


class BandRecord(NamedTuple):
    """The weights follow, and a word of padding."""

    values: Value
    values_high: Value
    holes: Value
    holes_high: Value
    z_stride: Value
    y_stride: Value
    low: Value
    high: Value
    cap: Value
    anchored: Value
    precision: Value
    wide: Value
    layout: Value


class BlockRecord(NamedTuple):
    band: Value
    corner: Value
    depth: Value
    height: Value
    width: Value
    symbols: Value
    seed: Value
    varies: Value
    busy: Value
    words: Value
    states: Value


class Records:
    """Those of a workgroup's block, from the kernel's first two buffers."""

    def __init__(self, k: KernelBuilder) -> None:
        bands, blocks = k.buffer("bands", Space.READ), k.buffer("blocks", Space.WRITE)
        self._k, self._own = k, blocks.after(k.group * len(BlockRecord._fields))
        self.block = read_record(BlockRecord, self._own)[0]
        start = self.block.band * (len(BandRecord._fields) + _MAX_TAPS + 1)
        self.band, self.weights = read_record(BandRecord, bands.after(start))
        self.shape = [self.block.depth, self.block.height, self.block.width]

    def report(self, **fields: Value) -> None:
        self._k.barrier()
        with self._k.when(self._k.lane == 0):
            for name, value in fields.items():
                self._own[BlockRecord._fields.index(name)] = value


def lanes_below(lane: Value) -> Value:
    """As bits of a ballot."""
    return ((1 << lane) - 1).unsigned
