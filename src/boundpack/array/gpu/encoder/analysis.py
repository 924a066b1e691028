"""The first pass over a block: each cell's residual, as a symbol in its context."""

from typing import NamedTuple

from ....ir import Value, clamp, minimum, select
from ....ir.kernel import WARP, Array, Kernel, KernelBuilder, Space
from ..kernels.constants import (
    CONTEXTS,
    DIRECT,
    FRACTION_LEVELS,
    SCALE_WEIGHTS,
    SHIFTED_LEVEL,
    Layout,
)
from ..kernels.diagonals import STRETCH, diagonal
from ..kernels.history import HistoryShape
from ..kernels.order import PredictedBlock, Predictor, Share
from ..kernels.tabled import level_of, magnitude_of, rounded, shift_at
from ..kernels.wavefront import Filter, Place, Wavefront
from .records import PLACE_BITS, SIZE_SHIFT, SYMBOL_STRIDE, Records, lanes_below

_PITCH = STRETCH + 1  # odd, so that rows and columns both fall in different banks
_ESCAPE_LEAD = 2048


class AnalysisKind(NamedTuple):
    history: HistoryShape
    holes: bool
    details: bool


class _Block(PredictedBlock):
    def __init__(self, k: KernelBuilder, records: Records, layout: Layout) -> None:
        band, block = records.band, records.block
        super().__init__(k, layout, records.shape)
        self.predictor = Predictor(
            band.low, band.high, band.anchored, band.precision, records.weights, block.seed
        )
        self.values = k.buffer_at("values", band.values, band.values_high)
        self._holes = k.buffer_at("holes", band.holes, band.holes_high, bits=8)
        self.share = Share(
            [k.constant(0)] * 3, self.shape, block.corner, band.z_stride, band.y_stride
        )

    def classes(self) -> Share:
        return self.share

    def is_hole(self, place: Value) -> Value:
        return self._holes[place] != 0

    def load_stretch(self, first: Value, base: Value, heights: Array) -> None:
        """A row for each step."""
        self.k.barrier()
        for cells in diagonal(self, self.share, first):
            values = [self.values[select(it.wanted, it.place, self.share.corner)] for it in cells]
            for cell, value in zip(cells, values):
                heights[self.k.lane * _PITCH + cell.lane] = value - base
        self.k.barrier()


def _symbol(k: KernelBuilder, residual: Value, shift: Value) -> Value:
    lead = minimum((abs(residual) - 1).unsigned >> shift, _ESCAPE_LEAD).signed
    size = select(lead < DIRECT, lead + 1, k.logarithm(lead, 1) + 9)
    return select(residual == 0, 0, 2 * size - (residual > 0).signed)


def analysis_kernel(kind: AnalysisKind) -> Kernel:
    """Symbols follow one another in the order of the steps, and within one of the lanes."""
    k, layout = KernelBuilder("analyse_blocks", WARP), kind.history.layout
    records = Records(k)
    symbols = k.buffer("symbols", Space.WRITE).after(records.block.symbols)
    heights, cap = k.workgroup_array("heights", STRETCH * _PITCH), records.band.cap
    with k.when(records.block.varies != 0):
        block = _Block(k, records, layout)
        front = Wavefront(block, kind.history, kind.holes, kind.details)
        scales, earlier = Filter(k, SCALE_WEIGHTS[layout]), lanes_below(k.lane)
        written, busy = k.variable(0), k.variable(0)

        def code(place: Place) -> tuple[Value, Value]:
            """A cell's note is its magnitude."""
            height = heights[(place.step & STRETCH - 1) * _PITCH + k.lane]
            scale, (flip, fraction) = scales.step(place.notes), rounded(place)
            residual = select(place.coded, (height - place.floor + flip) * (flip | 1), 0)
            level = level_of(k, scale)
            context = 4 * minimum(level, SHIFTED_LEVEL + (level & 1))
            context += select(level < FRACTION_LEVELS, fraction, 0)
            shift = shift_at(level)
            word = select(place.coded, context, CONTEXTS) * SYMBOL_STRIDE
            word |= _symbol(k, residual, shift) | shift << PLACE_BITS
            votes = k.ballot(place.inside)
            at = written.value + (votes & earlier).bit_count()
            with k.when(place.inside):
                if kind.history.wide:
                    symbols[2 * at], symbols[2 * at + 1] = word, abs(residual) - 1
                else:
                    symbols[at] = word | abs(residual) - 1 << SIZE_SHIFT
            written.value += votes.bit_count()
            busy.value += (residual != 0).signed
            return height, magnitude_of(place, scale, clamp(residual, -cap, cap), fraction)

        with front.stretches() as first:
            block.load_stretch(first, front.base, heights)
            front.run_stretch(first, code)
        for bit in range(5):
            busy.value += k.share(busy.value)(k.lane ^ 1 << bit)
        records.report(busy=busy.value)
    return k.kernel()
