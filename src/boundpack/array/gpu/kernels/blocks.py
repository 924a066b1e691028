"""Decodes a band's blocks, a workgroup for each."""

from ....ir import bit_length
from ....ir.kernel import WARP, Kernel
from .block import Block
from .constants import Layout
from .tabled import BlockKind, decode_with_tables
from .tasks import Fault, TaskBuilder, below


def unpack(block: Block) -> None:
    """For a block that is packed, or that has no words at all."""
    k, record, bits = block.k, block.record, bit_length(block.span)
    packed, (depth, height, width) = record.words > 0, block.shape
    k.report(packed & (record.words != block.cells * bits + 15 >> 4), Fault.BLOCK_SIZE)
    (start, shape, corner, z_stride, y_stride), (seed,) = (
        block.wanted,
        block.restored([record.seed]),
    )
    with k.spread(height * width) as in_plane:
        y, x = divmod(in_plane, width)
        inside = below(y - start[1], shape[1]) & below(x - start[2], shape[2])
        with k.repeat(depth) as z:
            restored = k.variable(seed)
            with k.when(packed):
                cell = z * height * width + in_plane
                first, shift = cell * bits >> 4, cell * bits & 15
                low = (block.word(first) | block.word(first + 1) << 16).unsigned >> shift
                field = low | block.word(first + 2).unsigned << 16 << 16 - shift
                above_low = field << 32 - bits >> 32 - bits
                k.report(above_low > block.span, Fault.RANGE)
                (restored.value,) = block.restored([block.job.low + above_low.signed])
            place = corner + z * z_stride + y * y_stride + x
            block.store(inside & below(z - start[0], shape[0]), place, restored.value)


def check_loops_still_run(block: Block) -> None:
    """Mesa's llvmpipe leaves every loop, without a word, once a shader has made 65,535 trips."""
    k, trips = block.k, block.k.variable(0)
    # Twice, by a count that no compiler can know.
    with k.repeat((block.job.anchored | 1) + 1):
        trips.value += 1
    k.report(trips.value != 2, Fault.CUT_SHORT)


def unpack_kernel(direct: bool) -> Kernel:
    k = TaskBuilder("unpack", 256)
    unpack(Block(k, Layout.VOLUME, direct))  # any layout will do
    return k.kernel()


def blocks_kernel(kind: BlockKind) -> Kernel:
    noun = "detail" if kind.details else kind.history.layout.name.lower()
    k = TaskBuilder(f"decode_{noun}s", WARP)
    block = Block(k, kind.history.layout, kind.direct)
    k.report(block.record.words < 2 * block.record.states, Fault.BLOCK_SIZE)
    decode_with_tables(block, kind)
    check_loops_still_run(block)
    return k.kernel()
