"""Plans a box of a part, up to the point where its cells are ready to be written out."""

from collections.abc import Sequence
from math import prod
from operator import mul
from typing import Any, NamedTuple, Self

from ... import _native
from ..._util.boxes import Box, Shape, X, shape_of, start_of
from ...gpu.device import Limits
from ..stream import Stream
from .bands import plan_bands
from .kernels.block import Holes
from .kernels.finish import Coded, CodedSource, Listed, ListedSource, Mask, Source, Stored
from .kernels.grid import Grid, GridKind, grid_words, word_pairs
from .kernels.patterns import PATTERN_LANES, PatternsJob, patterns_kernel
from .kernels.progression import Progression
from .kernels.repeats import Repeat
from .kernels.scatter import ScatterJob, scatter_kernel
from .plan import BoxPlan, Plan, Stage, aligned, step_number, table_of
from .synthesis import plan_synthesis

# Looking a pattern up beats working it out, while the list stays in cache and is soon made.
_MAX_LISTED, _CELLS_PER_LISTED = 1 << 14, 64


class Frame(NamedTuple):
    """A cell's place is `origin` plus its four coordinates times `strides`."""

    origin: int
    strides: Shape

    @classmethod
    def dense(cls, start: Sequence[int], shape: Sequence[int], address: int = 0) -> "Frame":
        """One batch or plane has no stride, so that it serves for all that share it."""
        batches, depth, height, width = shape
        strides = depth * height * width * (batches > 1), height * width * (depth > 1), width, 1
        return cls(address - sum(map(mul, strides, start)), strides)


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


class Part(NamedTuple):
    stream: Stream
    native: Any
    shape: list[int]
    roles: list[int]  # for each of its axes, the one of batch, z, y and x that it is merged into
    reach: list[int]  # about how many more cells than its own a box costs, along those four
    payload_size: int
    repeats: list[Repeat]  # for each axis, or none; `shape` is then that of the distinct cells
    transparent: int  # the class of the cells that it leaves as they are, or 0
    component: int
    overlay: int

    @classmethod
    def of(cls, stream: Stream, number: int) -> Self | None:
        """None if it is empty."""
        native, header = stream.part(number), stream.header
        if not (outline := _native.outline_part(native)):
            return None
        shape, roles, reach, size, repeats, transparent = outline
        place = divmod(number % header.parts_per_tile, 1 + header.overlays)
        repeats = list(map(Repeat._make, repeats))
        return cls(stream, native, shape, roles, reach, size, repeats, transparent, *place)


def plan_box(part: Part, box: Box, setting: Setting) -> Cells:
    # An uploaded payload that is taken whole can be used where it lies.
    whole_payload = setting.verified and part.payload_size <= setting.room // 2
    start, stop = start_of(box), [side.stop for side in box]
    source = _native.BoxPlan(part.stream.native, part.native, start, stop, whole_payload)
    if grid := source.grid:
        return _CodedPlanner(source, Grid(**grid), start, shape_of(box), setting).cells()
    plan, header = Plan(), part.stream.header
    plan.take(source, verify=not setting.verified)
    size, masked = header.dtype.itemsize // header.components, header.fill is not None
    values = Stored(size + masked, 0, size, False)
    mask = Stored(size + 1, size, 1, True) if masked else Mask(False)
    starts = plan.record((), source.blocks["start"])
    return Cells(plan, starts, values, mask, Frame(0, (0, 0, 0, 1)), _NOWHERE)


class _CodedPlanner:
    def __init__(
        self, source: BoxPlan, grid: Grid, start: Shape, shape: Shape, setting: Setting
    ) -> None:
        self._source, self._grid, self._start, self._shape = source, grid, start, shape
        self._setting, self._bands = setting, source.bands
        self._layers = {layer.name: layer for layer in source.layers}
        self._stride = aligned(prod(shape))  # from each of a cell's words to the next
        self._is_lattice = not len(tree := source.tree)
        # A lattice's words take the start of scratch memory.
        self._plan, self._targets, self._words = (
            (Plan(), list[int](), 0) if self._is_lattice else plan_synthesis(tree)
        )
        others = self._bands["cells"][len(self._targets) :]
        self._targets += map(self._plan.reserve, others.tolist())

    def cells(self) -> Cells:
        source, plan, layers, classes = self._source, self._plan, self._layers, self._classes()
        plan.take(source, verify=not self._setting.verified)
        holes = None
        if self._is_lattice and "classes" in layers:
            holes = plan.record(Holes(classes.origin, *classes.strides[:X]))
        plan_bands(
            plan, source, self._bands, [*layers.values()], self._targets, holes,
            self._setting.limits.workgroup,
        )  # fmt: skip
        if "corrections" in layers:
            self._scatter("corrections", 0, self._words, self._grid.correction)
        address, values = self._patterns()
        frame = Frame.dense(self._start, self._shape)
        return Cells(plan, address, values, Mask(source.first_is_mask), frame, classes)

    def _patterns(self) -> tuple[int, Source]:
        """How the box's words become bit patterns."""
        plan, last, stride = self._plan, self._grid.last, self._stride
        palette, kind = self._source.palette, GridKind.of(self._grid)
        grid = plan.record(grid_words(self._grid, kind))
        special = plan.record(word_pairs(0, *palette))
        patches = self._patches() if "patches" in self._layers else None
        has_offsets = "nudges" in self._layers
        formula = self._source.progression and Progression(*self._source.progression)
        plain = kind.words == 1 and kind.size <= 4 and patches is None
        plain = plain and not (has_offsets or formula)
        if plain and last < min(_MAX_LISTED, stride // _CELLS_PER_LISTED):
            length = last + 1 + len(palette)
            job = PatternsJob(grid, special, last, length, plan.reserve(length))
            step = step_number(Stage.PREPARE, patterns_kernel(kind))
            plan.add(step, -(-length // PATTERN_LANES), plan.record(job))
            listed = ListedSource(self._words, job.target, last, len(palette))
            return plan.record(listed), Listed(kind.size, bool(palette))
        first, second = self._targets_of("nudges") if has_offsets else [0, 0]
        terms = plan.record(formula.words(kind, self._start, self._shape)) if formula else 0
        source = CodedSource(
            grid, self._words, stride, special, len(palette), patches or 0, first, second, terms
        )
        sides = bool(palette), patches is not None, has_offsets
        return plan.record(source), Coded(kind, *sides, formula and formula.kind)

    def _targets_of(self, name: str) -> list[int]:
        layer = self._layers[name]
        return self._targets[layer.first_band : layer.end_band]

    def _classes(self) -> Frame:
        if "classes" not in self._layers:
            return _NOWHERE
        band = self._bands[number := self._layers["classes"].first_band]
        return Frame.dense(band["start"].tolist(), band["extent"].tolist(), self._targets[number])

    def _patches(self) -> int:
        """Spreads them out over the box."""
        words, stride = 1 + (self._grid.size == 8), self._stride
        target = self._plan.reserve(words * stride)
        self._plan.fill(target, words * stride, 0)
        self._scatter("patches", words, target, target + stride)
        return target

    def _scatter(self, name: str, words: int, target: int, second: int) -> None:
        tile, entries = self._layers[name].tile[1:], self._layers[name].entries
        corner = [at % size for at, size in zip(self._start[1:], tile)]
        shapes = (*corner, *self._shape[1:], *tile)
        job = ScatterJob._make((*self._targets_of(name), target, second, *shapes, len(entries)))
        address = self._plan.record(job, table_of(entries).T)
        self._plan.add(step_number(Stage.SCATTER, scatter_kernel(words)), len(entries), address)
