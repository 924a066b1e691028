"""Plans a box of a part, up to the point where its cells are ready to be written out."""

from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from ...gpu.device import Limits
from ..boxes import Box, Shape, X, shape_of, start_of, tile_counts, tiles_touched, whole
from ..dtypes import Array
from ..footprint import Footprint
from ..payload import Payload
from ..sparse import Sparse
from ..stored import BLOCK_CELLS, StoredPart
from ..stream import CodedPart
from .bands import place_alike, plan_layer
from .kernels.block import Holes
from .kernels.finish import Coded, CodedSource, Listed, ListedSource, Mask, Source, Stored
from .kernels.grid import GridKind, grid_words, word_pairs
from .kernels.patterns import PATTERN_LANES, PatternsJob, patterns_kernel
from .kernels.scatter import ScatterJob, scatter_kernel
from .plan import Plan, Stage, aligned, step_number
from .synthesis import plan_synthesis

# Looking a pattern up beats working it out, while the list stays in cache and is soon made.
_MOST_LISTED, _CELLS_PER_LISTED = 1 << 14, 64


class Frame(NamedTuple):
    """A cell's place is `origin` plus its four coordinates times `strides`."""

    origin: int
    strides: Shape

    @classmethod
    def dense(cls, box: Box, address: int = 0) -> "Frame":
        """One batch or plane has no stride, so that it serves for all that share it."""
        batches, depth, height, width = shape_of(box)
        strides = depth * height * width * (batches > 1), height * width * (depth > 1), width, 1
        return cls(address - sum(map(mul, strides, start_of(box))), strides)


_NOWHERE = Frame(0, (0, 0, 0, 0))


class Cells(NamedTuple):
    """A planned box."""

    plan: Plan
    source: int  # the address of the record that `values` and `mask` read
    values: Source
    mask: Source
    frame: Frame
    class_frame: Frame


class Setting(NamedTuple):
    limits: Limits
    room: int  # bytes of any buffer that a plan should keep to
    verified: bool  # as an uploaded stream is


def plan_box(part: CodedPart | StoredPart, box: Box, setting: Setting) -> Cells:
    if isinstance(part, CodedPart):
        return _CodedPlanner(part, box, setting).cells()
    plan, wanted = Plan(), np.zeros(len(part.payload.sizes), bool)
    wanted[box[X].start // BLOCK_CELLS : (box[X].stop - 1) // BLOCK_CELLS + 1] = True
    starts = _take(plan, part.payload, wanted, setting)
    cell_size, size = part.cell_type.itemsize, part.cell_type["value"].itemsize
    values = Stored(cell_size, 0, size, False)
    mask = Stored(cell_size, size, 1, True) if cell_size > size else Mask(False)
    return Cells(plan, plan.record((), starts), values, mask, Frame(0, (0, 0, 0, 1)), _NOWHERE)


def _take(plan: Plan, payload: Payload, wanted: Array | None, setting: Setting) -> Array:
    if wanted is None or not setting.verified or payload.size > setting.room // 2:
        return plan.take(payload.locate(wanted), verify=not setting.verified)
    # Then the whole payload can be used where it lies.
    return np.where(wanted, plan.take(payload.locate(), verify=False), -1)


class _CodedPlanner:
    def __init__(self, coded: CodedPart, box: Box, setting: Setting) -> None:
        self._part, self._box, self._workgroup_bytes = coded.part, box, setting.limits.workgroup
        part, self._footprint = coded.part, Footprint(coded.part, box)
        if part.pyramid:
            self._plan, self._placements, self._words = plan_synthesis(part.pyramid, box)
        else:
            self._plan = Plan()
            self._placements = place_alike(self._plan, part.values, box)
            self._words = self._placements[0].target
        starts = _take(self._plan, coded.payload, self._footprint.blocks(), setting)
        self._starts = {}
        for name, layer in part.layers.items():
            self._starts[name], starts = starts[: len(layer.index)], starts[len(layer.index) :]

    def cells(self) -> Cells:
        part, plan = self._part, self._plan
        classes, stride = self._classes(), aligned(self._placements[0].cells)
        holes, quantisers = None, None
        if part.pyramid:
            stride = aligned(prod(shape_of(self._box)))
            quantisers = part.pyramid.quantisers
        elif part.classes:
            holes = plan.record(Holes(classes.origin, *classes.strides[:X]))
        plan_layer(
            plan, part.values, self._starts["values"], self._placements,
            self._workgroup_bytes, quantisers, holes,
        )  # fmt: skip
        if part.corrections:
            self._scatter("corrections", part.corrections, 0, self._words, part.grid.correction)
        source, values = self._source(stride)
        mask = Mask(bool(part.classes and part.classes.first_is_mask))
        return Cells(plan, source, values, mask, Frame.dense(self._box), classes)

    def _source(self, stride: int) -> tuple[int, Source]:
        """How the box's words become bit patterns."""
        part, plan, last = self._part, self._plan, self._part.grid.last
        palette, kind = part.classes.palette if part.classes else (), GridKind.of(part.grid)
        grid = plan.record(grid_words(part.grid, kind))
        special = plan.record(word_pairs(0, *palette))
        patches = self._patches(part.patches, stride) if part.patches else None
        plain = kind.words == 1 and kind.size <= 4 and patches is None and not part.nudges
        if plain and last < min(_MOST_LISTED, stride // _CELLS_PER_LISTED):
            length = last + 1 + len(palette)
            job = PatternsJob(grid, special, last, length, plan.reserve(length))
            step = step_number(Stage.PREPARE, patterns_kernel(kind))
            plan.add(step, -(-length // PATTERN_LANES), plan.record(job))
            listed = ListedSource(self._words, job.target, last, len(palette))
            return plan.record(listed), Listed(kind.size, bool(palette))
        nudges = self._bands("nudges", whole((1, 1, 1, last + 1))) if part.nudges else [0, 0]
        source = CodedSource(
            grid, self._words, stride, special, len(palette), patches or 0, *nudges
        )
        return plan.record(source), Coded(
            kind, bool(palette), patches is not None, bool(part.nudges)
        )

    def _bands(self, name: str, window: Box, stage: Stage = Stage.BLOCKS) -> list[int]:
        """Decodes one window of each of a layer's bands, and returns their addresses."""
        layer = self._part.layers[name]
        placements = place_alike(self._plan, layer, window)
        plan_layer(
            self._plan, layer, self._starts[name], placements, self._workgroup_bytes, stage=stage
        )
        return [placement.target for placement in placements]

    def _classes(self) -> Frame:
        if not self._part.classes:
            return _NOWHERE
        window = self._footprint.class_window(self._part.classes)
        stage = Stage.BLOCKS if self._part.pyramid else Stage.HOLES
        return Frame.dense(window, *self._bands("classes", window, stage))

    def _patches(self, sparse: Sparse, stride: int) -> int | None:
        """Spreads them out over the box, unless it has none."""
        if not sparse.pieces(self._box):
            return None
        words = 1 + (self._part.grid.dtype.itemsize == 8)
        target = self._plan.reserve(words * stride)
        self._plan.fill(target, words * stride, 0)
        self._scatter("patches", sparse, words, target, target + stride)
        return target

    def _scatter(self, name: str, sparse: Sparse, words: int, target: int, second: int) -> None:
        box, counts = self._box, tile_counts(sparse.shape, sparse.tile)
        firsts, ends = sparse.bounds[:-1], sparse.bounds[1:]
        if not self._footprint.is_whole:
            tiles = tiles_touched(box, sparse.tile)
            firsts, ends = (it.reshape(counts)[tiles].ravel() for it in (firsts, ends))
        first, end = int(firsts[0]), int(ends[-1])
        if first == end:
            return
        lists = self._bands(name, (*whole((1, 1, 1)), slice(first, end)))
        corner = [at % size for at, size in zip(start_of(box)[1:], sparse.tile[1:])]
        shapes = (*corner, *shape_of(box)[1:], *sparse.tile[1:])
        job = ScatterJob._make((*lists, target, second, *shapes, len(firsts)))
        address = self._plan.record(job, firsts - first, ends - firsts)
        self._plan.add(step_number(Stage.SCATTER, scatter_kernel(words)), len(firsts), address)
