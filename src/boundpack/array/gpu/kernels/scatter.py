"""Applies a sparse list to a box, a workgroup for each tile that the box touches."""

from typing import NamedTuple

from ....ir import Value, maximum, minimum, select
from ....ir.kernel import Array, Kernel, Space
from ....ir.long import Long
from .tasks import Fault, TaskBuilder, below, read_record, unravel


class ScatterJob(NamedTuple):
    """For each tile, its first entry in the lists and its count of entries follow."""

    target: Value  # where the box's first cell is
    batch_stride: Value
    z_stride: Value
    y_stride: Value
    gaps: Value
    low_words: Value
    high_words: Value
    second: Value  # the size of a correction; for patches, where their high words go
    z: Value  # of the box's corner, within its tile
    y: Value
    x: Value
    depth: Value  # of the box
    height: Value
    width: Value
    tile_depth: Value
    tile_height: Value
    tile_width: Value


def _running_sum(k: TaskBuilder, sums: Array, own: Value) -> tuple[Value, Value]:
    """Of the lanes up to this one, and of them all. The array's halves take turns."""
    for doubling in range(k.lanes.bit_length()):
        half, back = sums.after(doubling % 2 * k.lanes), 1 << doubling
        half[k.lane] = own
        k.barrier()
        if back < k.lanes:
            own += select(k.lane >= back, half[maximum(k.lane - back, 0)], 0)
    whole = half[k.lanes - 1]
    k.barrier()
    return own, whole


def scatter_kernel(patch_words: int, direct: bool) -> Kernel:
    """Adds corrections if `patch_words` is 0, and otherwise stores that many words of patches.

    A direct one adds patches to the output, which the blocks have written.
    """
    k = TaskBuilder("scatter", 256)
    results = k.buffer("results", Space.WRITE) if direct else None
    job, tiles = read_record(ScatterJob, k.job)
    corner, extents = (job.z, job.y, job.x), (job.depth, job.height, job.width)
    tile = job.tile_depth, job.tile_height, job.tile_width
    lists = job.gaps, job.low_words, job.high_words
    counts = [(at + n - 1) // size + 1 for at, n, size in zip(corner, extents, tile)]
    batch, *tile_places = unravel(k.item, counts)
    cells = tile[0] * tile[1] * tile[2]

    first, total, last = tiles[2 * k.item], tiles[2 * k.item + 1], k.variable(-1)
    sums = k.workgroup_array("sums", 2 * k.lanes)
    with k.repeat((total + k.lanes - 1) // k.lanes) as trip:
        listed = (entry := trip * k.lanes + k.lane) < total
        gap, low, high = (k.scratch[it + first + minimum(entry, total - 1)] for it in lists)
        # Never far past the tile's end, so that no sum wraps.
        reach, whole = _running_sum(k, sums, minimum(abs(gap).unsigned, cells.unsigned + 1).signed)
        place = last.value + reach
        last.value = minimum(last.value + whole, cells)
        fits = (gap != 0) & (place < cells)
        k.report(listed & ~fits, Fault.SPARSE)
        cell, strides = batch * job.batch_stride, (job.z_stride, job.y_stride, k.constant(1))
        for within, number, size, at, extent, stride in zip(
            unravel(place, list(tile[1:])), tile_places, tile, corner, extents, strides
        ):
            index = number * size + within - at
            cell, fits = cell + index * stride, fits & below(index, extent)
        amount = Long.of(low, high) + Long.of(k.constant(1))
        amount = (-amount).where(gap < 0, amount)
        with k.when(listed & fits):
            if results:
                results[job.target + cell] += amount.low.signed
            elif patch_words:
                k.scratch[job.target + cell] = amount.low
            else:
                k.scratch[job.target + cell] += (amount.low.signed << 24 >> 24) * job.second
            if patch_words == 2:
                k.scratch[job.second + cell] = amount.high
    return k.kernel()
