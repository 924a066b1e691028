"""Applies a sparse list to a box, a workgroup for each tile that the box touches."""

from functools import cache
from typing import Generic, NamedTuple

from ....ir import Value, clamp, minimum
from ....ir.kernel import Kernel
from ....ir.long import Long
from .tasks import Fault, Field, TaskBuilder, below, read_record, unravel


class ScatterJob(NamedTuple, Generic[Field]):
    """Each tile's first entry in the lists follows, and then each one's count of entries."""

    gaps: Field
    low_words: Field
    high_words: Field
    target: Field  # the box, dense
    second: Field  # the size of a correction; for patches, where their high words go
    z: Field  # of the box's corner, within its tile
    y: Field
    x: Field
    depth: Field  # of the box
    height: Field
    width: Field
    tile_depth: Field
    tile_height: Field
    tile_width: Field
    tiles: Field


@cache
def scatter_kernel(patch_words: int) -> Kernel:
    """Adds corrections if `patch_words` is 0, and otherwise stores that many words of patches."""
    k = TaskBuilder("scatter", 128)
    job, tiles = read_record(ScatterJob, k.job)
    corner, extents = (job.z, job.y, job.x), (job.depth, job.height, job.width)
    tile = job.tile_depth, job.tile_height, job.tile_width
    lists = job.gaps, job.low_words, job.high_words
    counts = [(at + n - 1) // size + 1 for at, n, size in zip(corner, extents, tile)]
    batch, *tile_places = unravel(k.item, counts)
    cells = tile[0] * tile[1] * tile[2]

    # A lane takes a run of entries. Their places follow from the gaps of the runs before.
    first, total = tiles[k.item], tiles[job.tiles + k.item]
    per_lane = (total + k.lanes - 1) // k.lanes
    count, first = clamp(total - k.lane * per_lane, 0, per_lane), first + k.lane * per_lane

    def after(place: Value, gap: Value) -> Value:
        """Never far past the tile's end, so that no sum wraps."""
        return minimum(place + minimum(abs(gap).unsigned, cells.unsigned + 1).signed, cells + 1)

    reach, reaches = k.variable(0), k.workgroup_array("reaches", k.lanes)
    with k.repeat(count) as entry:
        reach.value = after(reach.value, k.scratch[job.gaps + first + entry])
    reaches[k.lane] = reach.value
    k.barrier()
    place = k.variable(-1)
    with k.repeat(k.lane) as lane:
        place.value += reaches[lane]

    with k.repeat(count) as entry:
        gap, low, high = (k.scratch[words + first + entry] for words in lists)
        place.value = after(place.value, gap)
        fits = (gap != 0) & (place.value < cells)
        k.report(~fits, Fault.SPARSE)
        cell = batch
        for within, number, size, at, extent in zip(
            unravel(place.value, list(tile[1:])), tile_places, tile, corner, extents
        ):
            index = number * size + within - at
            cell, fits = cell * extent + index, fits & below(index, extent)
        size = Long.of(low, high) + Long.of(k.constant(1))
        amount = (-size).where(gap < 0, size)
        with k.when(fits):
            if patch_words:
                k.scratch[job.target + cell] = amount.low
            else:
                k.scratch[job.target + cell] += (amount.low.signed << 24 >> 24) * job.second
            if patch_words == 2:
                k.scratch[job.second + cell] = amount.high
    return k.kernel()
