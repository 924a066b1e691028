"""Plans the decoding of a layer's bands."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import repeat
from math import prod
from typing import NamedTuple, Self

import numpy as np

from ..band import NARROW_CAP, NARROW_SPAN, STENCILS, WIDE_CAP, Geometry
from ..boxes import BATCH, Box, X, shape_of, start_of, tile_counts, tiles_touched
from ..dtypes import Array
from ..layer import START, STATES, Layer
from ..pyramid import Quantiser
from .kernels.block import BandJob, BlockRecord, Window
from .kernels.blocks import OTHER_WORKGROUP_BYTES, blocks_kernel
from .kernels.history import HistoryShape
from .kernels.tabled import BlockKind
from .kernels.tables import TABLE_GROUPS, TABLE_WORDS, TablesJob, tables_kernel
from .kernels.wavefront import NARROW_REACH
from .plan import Plan, Stage, packed, step_number
from .programs import Programs

_JOB_WORDS, _RECORD_WORDS = len(BandJob._fields), len(BlockRecord._fields)
_SLOWER = 8  # about, for a cell that a program decodes
_PLAIN = Quantiser(1, 0)
_NO_WEIGHTS = [0] * max(map(len, STENCILS.values()))


class Placement(NamedTuple):
    """A box of a band, and where in scratch memory it goes. It depends on geometry alone."""

    target: int
    cells: int
    window: int  # its record's address
    tiles: Box
    groups: int
    block_cells: int
    history: HistoryShape  # if the band is narrow

    @classmethod
    def of(cls, plan: Plan, geometry: Geometry, box: Box, target: int | None = None) -> Self:
        extents, (shape, block, _) = shape_of(box), geometry
        block = (1, *block[1:])
        cells, tiles, largest = prod(extents), tiles_touched(box, block), [*map(min, block, shape)]
        target = plan.reserve(cells) if target is None else target
        window = plan.record(Window(target, *start_of(box), *extents[1:], *shape[1:], *block[1:]))
        history = HistoryShape.fitting(geometry.layout, largest[X])
        return cls(target, cells, window, tiles, prod(shape_of(tiles)), prod(largest), history)

    def spanning(self, batches: int) -> Self:
        """For blocks of that many batches."""
        tiles = tiles_touched(self.tiles, (batches, 1, 1, 1))
        return self._replace(tiles=tiles, groups=prod(shape_of(tiles)))

    def another(self, plan: Plan) -> Self:
        """For a second band of the same geometry."""
        target, start = plan.reserve(self.cells), 4 * self.window
        window = plan.record([target])
        plan.records += plan.records[start + 4 : start + 4 * len(Window._fields)]
        return self._replace(target=target, window=window)


def place_alike(plan: Plan, layer: Layer, box: Box) -> list[Placement]:
    """One box of each band, where all have the same geometry. They lie evenly apart."""
    first = Placement.of(plan, layer.bands[0].geometry, box)
    return [first, *(first.another(plan) for _ in layer.bands[1:])]


@cache
def _block_steps(
    history: HistoryShape,
    wide: bool,
    stage: int,
    workgroup_bytes: int,
    holes: bool,
) -> tuple[int, Callable[[bool], int]]:
    """The scratch words for each block, and the step for blocks with or without a single state."""
    history = history._replace(wide=wide)
    spilled = 4 * history.words + OTHER_WORKGROUP_BYTES > workgroup_bytes

    @cache
    def step(single: bool) -> int:
        kind = BlockKind(history, spilled, holes, single)
        return step_number(stage, blocks_kernel(kind))

    return history.words * spilled, step


def plan_layer(
    plan: Plan,
    layer: Layer,
    starts: Array,
    placements: Sequence[Placement],
    workgroup_bytes: int,
    quantisers: Sequence[Quantiser] | None = None,
    holes: int | None = None,
    stage: Stage = Stage.BLOCKS,
) -> None:
    """`starts` are those of the layer's blocks, and `holes` is the address of that record."""
    index, rows = layer.index.copy(), layer.rows
    index[:, START] = starts
    if use := layer.runnable_use:
        programs = Programs(plan, use, shape_of(placements[0].tiles)[BATCH])
        placements = [
            it.spanning(use.batches if n in use else 1) for n, it in enumerate(placements)
        ]
    if sum([it.groups for it, its in zip(placements, rows) if its.start < its.stop]) < len(index):
        index, rows = _touched_rows(layer, index, placements)
    states = index[:, STATES].tolist()
    records, entries = plan.record((), index), _plan_tables(plan, layer) if any(states) else 0
    some_single, features = (
        1 in states,
        (stage, workgroup_bytes, holes is not None),
    )
    # One list for all the jobs, after zeros for the bands that have no weights.
    first, words, tasks = len(plan.records) // 4, list(_NO_WEIGHTS), list[int]()
    fills = []
    for number, (band, place, (step, bias), its_rows) in enumerate(
        zip(layer.bands, placements, quantisers or repeat(_PLAIN), rows)
    ):
        geometry, low, high, precision, weights = band
        target, cells, window, _, groups, block_cells, history = place
        if low == high:
            fills.append((target, cells, low * step + ((low > 0) - (low < 0)) * bias))
            continue
        narrow, address = high - low < NARROW_SPAN, first + len(words)
        if use and number in use:
            spill, more = history._replace(wide=True).words, programs.job(number, geometry, groups)
            tasks += (
                programs.step(history, holes is not None),
                groups,
                address,
                _SLOWER * block_cells,
            )
        else:
            spill, steps = _block_steps(history, not narrow or abs(low) >= NARROW_REACH, *features)
            singles, more = states[its_rows].count(1) if some_single else 0, ()
            if singles < groups:
                tasks += steps(False), groups, address, block_cells
            if singles:
                tasks += steps(True), groups, address, block_cells
        words += BandJob(
            window,
            address + _JOB_WORDS + len(more) if precision else first,
            records + its_rows.start * _RECORD_WORDS,
            entries,
            holes or 0,
            spill and plan.reserve(groups * spill),
            low,
            high,
            NARROW_CAP if narrow else WIDE_CAP,
            geometry.anchored,
            precision,
            step,
            bias,
        )
        words += more
        words += weights
    plan.record(words)
    plan.tasks += packed(tasks)
    for fill in fills:
        plan.fill(*fill)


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
    plan.add(step_number(Stage.PREPARE, tables_kernel()), TABLE_GROUPS, job)
    return entries
