"""Plans the decoding of a layer's bands."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np

from ..band import NARROW_SPAN, STENCILS, Geometry
from ..boxes import Box, X, shape_of, start_of, tile_counts, tiles_touched
from ..dtypes import Array
from ..layer import START, STATES, Layer
from ..pyramid import Quantiser
from .kernels.block import BandJob, BlockRecord, Window
from .kernels.blocks import OTHER_WORKGROUP_BYTES, blocks_kernel
from .kernels.history import HistoryShape
from .kernels.tables import TABLE_GROUPS, TABLE_WORDS, TablesJob, tables_kernel
from .plan import Plan, Stage

_PLAIN = Quantiser(1, 0)


class Placement(NamedTuple):
    """A box of a band, and where in scratch memory it goes. It depends on geometry alone."""

    target: int
    cells: int
    window: int  # its record's address
    tiles: Box
    groups: int
    shapes: tuple[HistoryShape, HistoryShape]  # for a narrow band and a wide one
    taps: int

    @classmethod
    def of(cls, plan: Plan, geometry: Geometry, box: Box, target: int | None = None) -> Self:
        extents, (shape, block, _), layout = shape_of(box), geometry, geometry.layout
        target = plan.reserve(prod(extents)) if target is None else target
        window = Window._make((target, *start_of(box), *extents[1:], *shape[1:], *block[1:]))
        tiles, width = tiles_touched(box, block), min(block[X], shape[X])
        narrow, wide = (HistoryShape.fitting(layout, width, wide) for wide in (False, True))
        groups, taps = prod(shape_of(tiles)), len(STENCILS[layout])
        return cls(target, prod(extents), plan.record(window), tiles, groups, (narrow, wide), taps)


def plan_layer(
    plan: Plan,
    layer: Layer,
    starts: Array,
    placements: Sequence[Placement],
    workgroup_bytes: int,
    quantisers: Sequence[Quantiser] | None = None,
    holes: int | None = None,
) -> None:
    """`starts` are those of the layer's blocks, and `holes` is the address of that record."""
    index = layer.index.copy()
    index[:, START] = starts
    states, rows = index[:, STATES], layer.rows
    if sum([it.groups for it, band in zip(placements, layer.bands) if band.blocks]) < len(index):
        index, rows = _touched_rows(layer, index, placements)
        states = index[:, STATES]
    records, entries = plan.record((), index), _plan_tables(plan, layer) if states.any() else 0
    singles = states == 1 if 1 in states else None
    stage = Stage.BLOCKS if holes is None else Stage.BLOCKS_WITH_HOLES

    for number, (geometry, low, high, precision, weights) in enumerate(layer.bands):
        target, cells, window, _, groups, shapes, taps = placements[number]
        step, bias = quantisers[number] if quantisers else _PLAIN
        if low == high:
            plan.fill(target, cells, low * step + ((low > 0) - (low < 0)) * bias)
            continue
        shape = shapes[high - low >= NARROW_SPAN]
        spilled = 4 * shape.words + OTHER_WORKGROUP_BYTES > workgroup_bytes
        spill = plan.reserve(groups * shape.words) if spilled else 0
        first = records + rows[number].start * len(BlockRecord._fields)
        job = BandJob(
            window, first, entries, holes or 0, spill, low, high,
            int(geometry.anchored), precision, step, bias,
        )  # fmt: skip
        address = plan.record([*job, *(weights or [0] * taps)])
        single = 0 if singles is None else int(singles[rows[number]].sum())
        for kind in [False] * (single < groups) + [True] * (single > 0):
            plan.add(stage, blocks_kernel(shape, holes is not None, spilled, kind), groups, address)


def _touched_rows(
    layer: Layer, index: Array, placements: Sequence[Placement]
) -> tuple[Array, list[slice]]:
    """The index cut down to the blocks that the windows touch, and each band's rows in that."""
    kept, rows, count = [], [], 0
    for band, its_rows, placement in zip(layer.bands, layer.rows, placements):
        rows.append(slice(count, count := count + placement.groups * (band.blocks > 0)))
        if band.blocks:
            blocks = index[its_rows].reshape(*tile_counts(*band.geometry[:2]), -1)
            kept.append(blocks[placement.tiles].reshape(placement.groups, -1))
    return np.concatenate(kept), rows


def _plan_tables(plan: Plan, layer: Layer) -> int:
    entries = plan.reserve(TABLE_WORDS)
    job = plan.record(TablesJob(entries, len(layer.tables.resolutions)), *layer.tables)
    plan.add(Stage.PREPARE, tables_kernel(), TABLE_GROUPS, job)
    return entries
