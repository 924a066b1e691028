"""Copies many boxes of cells from one buffer to another, with any strides."""

from functools import cache

from ....ir import bit_length, minimum, select
from ....ir.kernel import Kernel, KernelBuilder, Space

GATHER_LANES = 256
HEAD_WORDS, AXIS_WORDS = 3, 3


@cache
def gather_kernel(cell_size: int) -> Kernel:
    """Its arguments count the boxes, their axes and all their cells.

    A box's record has the cells before it, and its first cell's place in the source and the target.
    Then each axis, innermost first, has its length and its strides in those two.
    """
    k, bits = KernelBuilder("gather", GATHER_LANES), min(8 * cell_size, 32)
    records, source = k.buffer("records", Space.READ), k.buffer("source", Space.READ, bits)
    target = k.buffer("results", Space.WRITE, bits)
    boxes, axes, cells = k.argument(), k.argument(), k.argument()
    size, cell = HEAD_WORDS + AXIS_WORDS * axes, k.group * k.lanes + k.lane
    with k.when(cell < cells):
        found, trips = k.variable(0), bit_length(boxes - 1)
        with k.repeat(trips) as trip:
            probe = minimum(found.value + (1 << trips - 1 - trip), boxes - 1)
            found.value = select(records[probe * size] <= cell, probe, found.value)
        record = records.after(found.value * size)
        rest, taken, placed = map(k.variable, (cell - record[0], record[1], record[2]))
        with k.repeat(axes) as number:
            axis = record.after(HEAD_WORDS + AXIS_WORDS * number)
            rest.value, index = divmod(rest.value, axis[0])
            taken.value += index * axis[1]
            placed.value += index * axis[2]
        words = 8 * cell_size // bits
        for word in range(words):
            target[placed.value * words + word] = source[taken.value * words + word]
    return k.kernel()
