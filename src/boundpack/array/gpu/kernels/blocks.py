"""Decodes a band's blocks, a workgroup of 32 lanes for each."""

from functools import cache

from ....ir import bit_length
from ....ir.kernel import WARP, Kernel
from .block import Block
from .tabled import BlockKind, decode_with_tables
from .tasks import Fault, TaskBuilder, below, unravel

OTHER_WORKGROUP_BYTES = 1536  # at most, beside the history


def unpack(block: Block) -> None:
    """For a block that is packed, or that has no words at all."""
    k, record, bits = block.k, block.record, bit_length(block.span)
    packed = record.words > 0
    k.report(packed & (record.words != block.cells * bits + 15 >> 4), Fault.BLOCK_SIZE)
    with k.spread(block.cells) as cell:
        value = k.variable(record.seed)
        with k.when(packed):
            first, shift = cell * bits >> 4, cell * bits & 15
            low = (block.word(first) | block.word(first + 1) << 16).unsigned >> shift
            field = low | block.word(first + 2).unsigned << 16 << 16 - shift
            height = field << 32 - bits >> 32 - bits
            k.report(height > block.span, Fault.RANGE)
            value.value = block.job.low + height.signed
        z, y, x = places = unravel(cell, block.shape[1:])
        start, shape, corner, z_stride, y_stride = block.wanted
        inside = [below(place - at, length) for place, at, length in zip(places, start, shape)]
        with k.when(inside[0] & inside[1] & inside[2]):
            k.scratch[corner + z * z_stride + y * y_stride + x] = block.restored(value.value)


def check_loops_still_run(block: Block) -> None:
    """Mesa's llvmpipe leaves every loop, without a word, once a shader has made 65,535 trips."""
    k, trips = block.k, block.k.variable(0)
    # Twice, by a count that no compiler can know.
    with k.repeat((block.job.anchored | 1) + 1):
        trips.value += 1
    k.report(trips.value != 2, Fault.CUT_SHORT)


@cache
def blocks_kernel(kind: BlockKind) -> Kernel:
    k = TaskBuilder(f"decode_{kind.history.layout.name.lower()}s", WARP)
    block = Block(k, kind.history.layout)
    start, words, states, _ = block.record
    with k.when((start >= 0) & ((states == 1) if kind.single else (states != 1))):
        with k.when(states > 0):
            k.report(words < 2 * states, Fault.BLOCK_SIZE)
            decode_with_tables(block, kind)
        if not kind.single:
            with k.otherwise():
                unpack(block)
        check_loops_still_run(block)
    return k.kernel()
