"""Encodes one part to a goal."""

import math
from dataclasses import replace
from fractions import Fraction
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...binary import Writer
from ...progress import Progress
from ...workers import Workers
from ..band import Geometry
from ..boxes import TASK_CELLS, ceil_div, cut, whole
from ..dtypes import Array, from_pattern
from ..grid import Grid
from ..header import Header
from ..part import Errors, Part
from ..payload import group_checksums
from ..pyramid import Pyramid
from ..stored import store, stored_size
from ..view import View
from . import grids
from .arithmetic import float_below, log2
from .choose import Chooser
from .extras import code_classes, code_fixes
from .front_end import NO_FINDINGS, Cells, Findings, Plan, Quantised, Tolerance
from .layers import BandInput, CodedLayer, ValueCoder, code_layer
from .layout import choose_block, choose_view, other_views
from .nudges import code_nudges, ranks
from .options import EFFORTS, Options
from .refine import Search, Tuning
from .source_grid import SourceGrid, find_source_grid, pattern_spacing
from .survey import Survey, kept_patterns

_OTHER_VIEW_SHARE = 0.99  # axes out of order decode slower, so they must be clearly smaller
# A model saves more on a lattice than on a wavelet, so these are still worth trying with it.
_LATTICE_SHARE, _WAVELET_SHARE = 1.12, 1.02  # of the smallest without one


class Goal(NamedTuple):
    """A bound of 0 is lossless."""

    measure: str  # "abs_error", "pointwise_error" or "rmse"
    bound: float


class EncodedPart(NamedTuple):
    frame: bytes
    payload: bytes
    patched: int = 0  # cells
    modelled: bool = False

    @property
    def size(self) -> int:
        return len(self.frame) + len(self.payload)


def _in_rows(cells: Array, workers: Workers) -> Array:
    """A copy, made in cubes that stay in the cache whichever way the source runs."""
    copy, tile = np.empty(cells.shape, cells.dtype), list(cells.shape)
    while math.prod(tile) > TASK_CELLS // 4:
        tile[tile.index(max(tile))] = ceil_div(max(tile), 2)
    workers.map(lambda box: np.copyto(copy[box], cells[box]), cut(whole(cells.shape), tile))
    return copy


def survey_part(
    header: Header,
    options: Options,
    values: Array,
    mask: Array | None,
    workers: Workers,
    view: View,
) -> Survey:
    cells = view.arrange(values)
    if cells.strides[-1] != cells.itemsize or not cells.flags.aligned:
        cells = _in_rows(cells, workers)
    hidden = None if mask is None else view.arrange(mask)
    # A cell that decoded to the fill value would look missing once the array is filled.
    fill = () if header.fill is None else (from_pattern(header.fill, cells.dtype),)
    kept = kept_patterns([*options.keep, *fill], cells.dtype)
    return Survey(cells, hidden, header.fill, kept, workers)


def encode_part(
    header: Header,
    number: int,
    values: Array,
    mask: Array | None,
    goal: Goal,
    options: Options,
    coder: ValueCoder | None,
    workers: Workers,
    progress: Progress,
) -> EncodedPart:
    def encode(
        options: Options, coder: ValueCoder | None, view: View, progress: Progress
    ) -> EncodedPart:
        survey = survey_part(header, options, values, mask, workers, view)
        encoder = _PartEncoder(header, number, view, survey, options, coder, workers, progress)
        encoded = encoder.encode(goal)
        # Coded parts allow region reads by block, so they may take a little more than stored ones.
        if encoded.size > stored_size(header, values.size) + values.nbytes // 4000:
            return store_part(header, number, values, mask)
        return encoded

    view = choose_view(values.shape)
    if not options.effort.thorough:
        return encode(options, coder, view, progress)
    usual = replace(options, effort=EFFORTS["default"])
    tried = {it: encode(usual, None, it, Progress()) for it in (view, *other_views(view))}
    progress.report(0.1)
    other = min(tried, key=lambda it: tried[it].size)
    chosen = other if tried[other].size < _OTHER_VIEW_SHARE * tried[view].size else view
    refined = encode(options, coder, chosen, progress.between(0.1, 0.95))
    named = options.model or options.embed_decoder
    rival = encode(usual, coder, view, Progress()) if named else tried[chosen]
    return min(rival, refined, key=attrgetter("size"))


def store_part(header: Header, number: int, values: Array, mask: Array | None) -> EncodedPart:
    writer, payload = store(header, values, mask)
    return EncodedPart(writer.frame(number + 1), payload.tobytes())


class _PartEncoder:
    def __init__(
        self,
        header: Header,
        number: int,
        view: View,
        survey: Survey,
        options: Options,
        coder: ValueCoder | None,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._header, self._number, self._view, self._survey = header, number, view, survey
        self._options, self._coder = options, coder
        self._workers, self._progress = workers, progress
        self._block_limit = options.block_shape and view.merged(
            tuple(map(min, options.block_shape, view.part_shape))
        )

    def encode(self, goal: Goal) -> EncodedPart:
        survey = self._survey
        if goal.measure == "pointwise_error" and survey.dtype.kind == "f":
            survey.set_apart_fills(0)
            return self._encode_patterns(goal.bound)
        if goal.measure == "pointwise_error":
            goal = self._bound_for_integers(goal.bound)
        survey.set_apart_fills(goal.bound)
        if survey.empty or survey.lowest == survey.highest:
            return self._encode_constant()
        extent = Fraction(survey.highest) - Fraction(survey.lowest)
        if extent <= goal.bound and not self._options.rewritable:
            middle = survey.sample[len(survey.sample) // 2].item()
            return self._run(Plan(grids.constant_grid(survey, middle)), Tolerance(goal.bound))
        source = find_source_grid(survey)
        points = ranks(survey, goal.bound, source)
        attempts = [] if points is None else [self._encode_ranks(points)]
        del points
        attempts.append(self._encode_on(goal, source))
        if source and 32 * attempts[-1].patched > survey.values.size:
            # The sample promised a grid that much of the part is not on.
            attempts.append(self._encode_on(goal, None))
        return min(attempts, key=lambda it: it.size)

    def _encode_ranks(self, points: Array) -> EncodedPart:
        survey, effort, workers = self._survey, self._options.effort, self._workers
        geometry = Geometry(points.shape, choose_block(points.shape, self._block_limit), True)
        band = BandInput.of(geometry, points, survey.classes)
        grid = replace(grids.constant_grid(survey, 0), last=band.band.high)
        nudges = code_nudges(grid, points, survey, effort, workers)
        assert nudges
        return self._assemble(grid, None, self._code_values([band]), NO_FINDINGS, nudges)

    def _bound_for_integers(self, share: float) -> Goal:
        """The error that the value nearest zero allows."""
        survey = self._survey
        survey.set_apart_zeros()
        nearest = 0 if survey.empty else max(survey.lowest, -survey.highest, 0)
        return Goal("abs_error", float_below(Fraction(math.floor(Fraction(share) * int(nearest)))))

    def _encode_on(self, goal: Goal, source: SourceGrid | None) -> EncodedPart:
        survey, bound = self._survey, goal.bound
        if survey.empty or self._as_good_as_lossless(goal, source):
            return self._encode_lossless(source)
        if goal.measure == "rmse":
            plan = self._chooser().for_rmse(bound, source)
            return self._run(plan, Tolerance()) if plan else self._encode_lossless(source)
        if self._options.rewritable:
            if (grid := grids.rewritable_grid(survey, bound)) is None:
                return self._encode_lossless(source)
            later = grids.with_substitutes(grids.unclamped(grid), survey.kept, bound)
            plan = self._chooser().lattice(self._avoiding_kept(grid, bound), bound)
            return self._run(plan, Tolerance(bound, unclamped=later))
        if (grid := grids.lattice_grid(survey, bound, source)) is None:
            return self._encode_lossless(source)
        chooser, grid = self._chooser(), self._avoiding_kept(grid, bound)
        plan = chooser.for_bound(grid, bound)
        if self._options.effort.thorough and grid.last and grid.words == 1:
            return self._refine(chooser, chooser.first_tuning(plan, bound), grid, bound)
        return self._run(plan, Tolerance(bound))

    def _refine(self, chooser: Chooser, start: Tuning, lattice: Grid, bound: float) -> EncodedPart:
        progress, coder = self._progress, self._coder
        self._progress, self._coder = Progress(), None
        smallest: dict[float, tuple[int, Plan]] = {}  # by the front end's share
        left = 0.5

        def size_of(tuning: Tuning) -> float:
            nonlocal left
            progress.report(0.5 - (left := left * 0.92))
            if (plan := chooser.tuned(tuning, lattice, bound)) is None:
                return math.inf
            size, share = (
                self._run(plan, Tolerance(bound)).size,
                _WAVELET_SHARE if plan.axes else _LATTICE_SHARE,
            )
            if share not in smallest or size < smallest[share][0]:
                smallest[share] = size, plan
            return size

        Search(size_of, self._view.shape).run(start)
        least = min(size for size, _ in smallest.values())
        finalists = [plan for share, (size, plan) in smallest.items() if size <= share * least]
        encoded, self._coder, last_half = [], coder, progress.between(0.5, 1)
        for done, plan in enumerate(finalists):
            self._progress = last_half.between(done / len(finalists), (done + 1) / len(finalists))
            encoded.append(self._run(plan, Tolerance(bound)))
        self._progress = progress
        return min(encoded, key=attrgetter("size"))

    def _as_good_as_lossless(self, goal: Goal, source: SourceGrid | None) -> bool:
        """Whether the bound allows no coarser step than the values have anyway."""
        if not goal.bound:
            return True
        reach = Fraction(goal.bound) * (2 if goal.measure == "abs_error" else 4)
        if source:
            return reach < source.step and not 0 < 2 * source.slack <= reach
        floats = self._survey.dtype.kind == "f"
        return bool(log2(goal.bound) + 1 <= (pattern_spacing(self._survey) if floats else 0))

    def _encode_lossless(self, source: SourceGrid | None) -> EncodedPart:
        survey = self._survey
        if survey.dtype.kind != "f":
            source = source or SourceGrid(Fraction(1), Fraction(0))
        if source and (grid := grids.even_grid(survey, source.step, source.phase)):
            plan = self._chooser().lattice(self._avoiding_kept(grid, 0), 0)
            return self._run(plan, Tolerance(0))
        return self._encode_patterns(0)

    def _encode_patterns(self, share: float) -> EncodedPart:
        survey = self._survey
        survey.set_apart_zeros()
        if survey.empty:
            return self._encode_constant()
        smallest = abs(from_pattern(survey.smallest, survey.dtype))
        grid = self._avoiding_kept(grids.pattern_grid(survey, share), share * smallest)
        return self._run(self._chooser().lattice(grid, 0), Tolerance(share, relative=share > 0))

    def _encode_constant(self) -> EncodedPart:
        survey = self._survey
        if not survey.empty and survey.lowest == 0 and survey.extremes[0]:
            survey.set_apart_zeros()  # a grid has no minus zero
        value = 0 if survey.empty else survey.lowest
        return self._run(Plan(grids.constant_grid(survey, value)), Tolerance(0))

    def _avoiding_kept(self, grid: Grid, bound: float) -> Grid:
        return grids.with_substitutes(grid, self._survey.kept, bound)

    def _cells(self) -> Cells:
        return Cells(self._survey.values, self._survey.classes, self._block_limit)

    def _chooser(self) -> Chooser:
        return Chooser(self._survey, self._cells(), self._options.effort, self._workers)

    def _run(self, plan: Plan, tolerance: Tolerance) -> EncodedPart:
        survey, effort, workers = self._survey, self._options.effort, self._workers
        quantised = Quantised(plan, self._cells(), workers)
        values = self._code_values(quantised.bands)
        points = None if tolerance.limit else quantised.bands[0].values
        found, nudges = quantised.check(tolerance), None
        if points is not None and 4 * len(found.patches) > plan.grid.last + 256:
            nudges = code_nudges(plan.grid, points, survey, effort, workers)
        if nudges:
            found = found._replace(patches=found.patches[:0])
        return self._assemble(plan.grid, quantised.pyramid, values, found, nudges)

    def _code_values(self, bands: list[BandInput]) -> CodedLayer:
        effort, workers, progress = self._options.effort, self._workers, self._progress
        if self._coder is None:
            progress.report(0.25)
            return code_layer(bands, effort, workers, progress.between(0.5, 0.85))
        tabled = code_layer(bands, effort, workers, progress.between(0.05, 0.1))
        stretch = progress.between(0.1, 0.95)
        return self._coder(bands, tabled, self._block_limit, effort, workers, stretch)

    def _assemble(
        self,
        grid: Grid,
        pyramid: Pyramid | None,
        values: CodedLayer,
        found: Findings,
        nudges: CodedLayer | None,
    ) -> EncodedPart:
        survey, effort, workers = self._survey, self._options.effort, self._workers
        classes, class_blocks = code_classes(survey, self._block_limit, effort, workers)
        corrections, patches, fix_blocks = code_fixes(found, self._view.shape, effort, workers)
        rms = float_below(found.root_squares / Fraction(math.sqrt(survey.counted or 1)))
        largest = min(found.largest, float(np.finfo(float).max))
        errors = Errors(int(survey.counted), largest, min(rms, largest), found.largest_share)
        part = Part(
            errors,
            self._view,
            grid,
            pyramid,
            values.layer,
            classes,
            corrections,
            patches,
            nudges.layer if nudges else None,
        )
        payload = b"".join(
            values.payload + class_blocks + fix_blocks + (nudges.payload if nudges else [])
        )
        writer = Writer()
        part.write(writer, self._header)
        writer.words(group_checksums(payload, part.block_sizes()))
        return EncodedPart(
            writer.frame(self._number + 1), payload, len(found.patches), bool(values.layer.use)
        )
