"""Plans the decoding of a box's bands: their records, and the kernels that run them."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import _native
from ..._util.dtypes import Array
from ..learned.verified_program import verified_program
from .kernels.block import BandJob, BlockRecord, Window
from .kernels.blocks import OTHER_WORKGROUP_BYTES, blocks_kernel
from .kernels.constants import NARROW_SPAN, STENCILS, Layout
from .kernels.history import HistoryShape
from .kernels.programmed import ProgramJob
from .kernels.tabled import BlockKind
from .kernels.tables import TABLE_GROUPS, TABLE_WORDS, TablesJob, tables_kernel
from .kernels.wavefront import NARROW_REACH
from .plan import BoxPlan, Plan, Stage, packed, step_number, table_of
from .programs import plan_program

_SLOWER = 8  # about, for a cell that a program decodes
_TAPS = max(map(len, STENCILS.values()))

# Each band has one row of records: its window, its job, a program's job, and its weights.
_FIELDS = *Window._fields, *BandJob._fields, *ProgramJob._fields
_ROW = np.dtype([*[(name, "i8") for name in _FIELDS], ("taps", "i8", _TAPS)])
_ROW_WORDS, _JOB_START = len(_FIELDS) + _TAPS, len(Window._fields)

# The column of the core's bands that each word of a row is taken from. Addresses are set later.
_AT = SimpleNamespace(**{name: it[1] // 8 for name, it in _native.PLANNED_BAND.fields.items()})
_LATER = 0
_ROW_COLUMNS = np.array(
    [
        *Window(
            _LATER,
            *range(_AT.start, _AT.start + 4),
            *[first + axis for first in (_AT.extent, _AT.shape, _AT.block) for axis in (1, 2, 3)],
        ),
        *BandJob(
            window=_LATER, weights=_LATER, records=_LATER, entries=_LATER, holes=_LATER,
            spill=_LATER, low=_AT.low, high=_AT.high, cap=_AT.cap, anchored=_AT.anchored,
            precision=_AT.precision, step=_AT.step, bias=_AT.bias,
        ),
        *ProgramJob(
            parameters=_AT.first_parameter, block_batches=_AT.block, band_batches=_AT.shape,
            window_batches=_AT.extent, near_weight=_AT.batch_weights,
            far_weight=_AT.batch_weights + 1, earlier=_LATER, earlier_words=_LATER,
        ),
        *range(_AT.weights, _AT.weights + _TAPS),
    ]
)  # fmt: skip
# And those by which a band's kernel is chosen.
_TRAIT_COLUMNS = np.array(
    [
        *(_AT.layer, _AT.low, _AT.high, _AT.layout, _AT.block_width, _AT.block_cells),
        *(_AT.blocks, _AT.single_states, _AT.first_parameter),
    ]
)


def plan_bands(
    plan: Plan,
    source: BoxPlan,
    bands: Array,
    layers: Sequence[Any],
    targets: Sequence[int],
    holes: int | None,
    workgroup_bytes: int,
) -> None:
    """`holes` is the address of that record, for a lattice's values with special cells."""
    table = table_of(bands)
    words = table.take(_ROW_COLUMNS, 1)
    rows: Array = np.ndarray(len(words), _ROW, words)
    records = plan.record((), table_of(source.blocks))
    rows["target"], rows["holes"] = targets, holes or 0
    rows["records"] = records + len(BlockRecord._fields) * bands["first_block"]
    for layer in layers:
        rows["entries"][layer.first_band : layer.end_band] = _plan_tables(plan, layer)
    if program := source.program:
        rule = verified_program(program)
        rows["parameters"] += plan.record((), source.parameters)
    first = len(plan.records) // 4
    rows["window"] = windows = np.arange(first, first + len(rows) * _ROW_WORDS, _ROW_WORDS)
    rows["weights"] = windows + len(_FIELDS)

    # The special cells must be known before the values that they are holes in.
    lattice = holes is not None
    stages = [Stage.HOLES if lattice and it.name == "classes" else Stage.BLOCKS for it in layers]
    tasks, constant = list[int](), []
    for number, traits in enumerate(table.take(_TRAIT_COLUMNS, 1).tolist()):
        place, low, high, layout, width, block_cells, blocks, singles, parameter = traits
        job, has_holes = first + number * _ROW_WORDS + _JOB_START, lattice and not place
        if low == high:
            constant.append(number)
        elif parameter >= 0:
            step = plan_program(plan, rule, bands[number], rows[number], has_holes)
            tasks += step, blocks, job, _SLOWER * block_cells
        else:
            wide = high - low >= NARROW_SPAN or abs(low) >= NARROW_REACH
            spill, steps = _steps(layout, width, wide, stages[place], workgroup_bytes, has_holes)
            if spill:
                rows["spill"][number] = plan.reserve(blocks * spill)
            if singles < blocks:
                tasks += steps(False), blocks, job, block_cells
            if singles:
                tasks += steps(True), blocks, job, block_cells
    plan.record((), words)
    plan.tasks += packed(tasks)
    for number in constant:
        band = table[number].tolist()
        low, step, bias = band[_AT.low], band[_AT.step], band[_AT.bias]
        plan.fill(targets[number], band[_AT.cells], low * step + ((low > 0) - (low < 0)) * bias)


@lru_cache(1024)
def _steps(
    layout: int, width: int, wide: bool, stage: int, workgroup_bytes: int, holes: bool
) -> tuple[int, Callable[[bool], int]]:
    """The scratch words for each block, and the step for blocks with or without a single state."""
    history = HistoryShape.fitting(Layout(layout), width)._replace(wide=wide)
    spilled = 4 * history.words + OTHER_WORKGROUP_BYTES > workgroup_bytes

    @cache
    def step(single: bool) -> int:
        return step_number(stage, blocks_kernel(BlockKind(history, spilled, holes, single)))

    return history.words * spilled, step


def _plan_tables(plan: Plan, layer: Any) -> int:
    if not len(tables := layer.tables):
        return 0
    entries = plan.reserve(TABLE_WORDS)
    job = plan.record(TablesJob(entries, layer.resolutions), tables)
    plan.add(step_number(Stage.PREPARE, tables_kernel()), TABLE_GROUPS, job)
    return entries
