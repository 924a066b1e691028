"""Decides which plans a part tries for its goal, and in which order."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...progress import Progress
from ..boxes import Shape
from ..dtypes import Number, to_pattern
from . import grids, rewritable
from .arithmetic import float_below, log2, ordered_sum
from .assembly import Assembler, EncodedPart
from .bias import unbiased
from .choose import Chooser
from .front_end import Cells, Plan, Quantised, Tolerance
from .lattices import absolute_lattices, relative_lattices
from .nudges import ranks
from .pins import Pin, fenced, lone_ends, zero_pin
from .refine import Search, Tuning
from .source_grid import SourceGrid, find_source_grid, pattern_spacing, through_zero

# A model saves more on a lattice than on a wavelet, so these are still worth trying with it.
_LATTICE_SHARE, _WAVELET_SHARE = 1.12, 1.02  # of the smallest without one


class Goal(NamedTuple):
    """A bound of 0 is lossless."""

    measure: str  # "abs_error", "pointwise_error" or "rmse"
    bound: float
    pinned: bool = True  # whether zeros and lone extremes stay, which a size may leave no room for


class Strategy:
    """A lossy plan may turn out biased, so each way of coding ends with one that has no loss."""

    def __init__(self, assembler: Assembler, block_limit: Shape | None, rewritable: bool) -> None:
        self._assembler, self._survey = assembler, assembler.survey
        self._block_limit, self._rewritable = block_limit, rewritable
        self._pins: tuple[Pin, ...] = ()

    def encode(self, goal: Goal) -> EncodedPart:
        survey = self._survey
        if goal.measure == "pointwise_error" and survey.dtype.kind == "f":
            return self._encode_relative(goal.bound)
        if goal.measure == "pointwise_error":
            goal = self._bound_for_integers(goal.bound)
        survey.set_apart_fills(goal.bound)
        if not self._varies():
            return self._encode_constant()
        if goal.bound and goal.pinned:
            self._pin(goal)
        extent = Fraction(survey.highest) - Fraction(survey.lowest)
        if extent <= goal.bound and not self._rewritable and (flat := self._flatten(goal.bound)):
            return flat
        source = find_source_grid(survey)
        attempts = [*self._by_rank(goal.bound, source), self._encode_on(goal, source)]
        if source and 32 * attempts[-1].patched > survey.values.size:
            # The sample promised a grid that much of the part is not on.
            attempts.append(self._encode_on(goal, None))
        return min(attempts, key=attrgetter("size"))

    def _by_rank(self, bound: float, source: SourceGrid | None) -> list[EncodedPart]:
        points = ranks(self._survey, bound, source)
        return [] if points is None else [self._assembler.run_ranks(points, self._cells())]

    def _varies(self) -> bool:
        return not self._survey.empty and self._survey.lowest < self._survey.highest

    def _bound_for_integers(self, share: float) -> Goal:
        """The error that the value nearest zero allows."""
        survey = self._survey
        if survey.may_have_zeros:
            survey.set_apart_fill(0)
        nearest = 0 if survey.empty else max(survey.lowest, -survey.highest, 0)
        return Goal("abs_error", float_below(Fraction(math.floor(Fraction(share) * int(nearest)))))

    def _pin(self, goal: Goal) -> None:
        survey = self._survey
        if self._rewritable:
            self._pins = rewritable.pins(survey)
            return
        lone = lone_ends(survey, goal.bound)
        if goal.measure == "rmse":
            lone = [fenced(survey, pin) for pin in lone]
        self._pins = (*lone, *zero_pin(survey, goal.bound, lone))

    def _flatten(self, bound: float) -> EncodedPart | None:
        """As one value, which the bound allows, unless that is biased."""
        survey, sample = self._survey, self._survey.sample
        mean: Number = ordered_sum(sample.astype(np.float64) / len(sample))
        if survey.dtype.kind != "f":
            mean = round(mean)
        value = self._pins[0].value if self._pins else min(max(mean, survey.lowest), survey.highest)
        if to_pattern(value + 0, survey.dtype) in survey.kept:
            return None
        return self._run(Plan(grids.constant_grid(survey, value)), Tolerance(bound, bound))

    def _encode_on(self, goal: Goal, source: SourceGrid | None) -> EncodedPart:
        encoded, bound = None, goal.bound
        if not self._survey.empty and not self._as_good_as_lossless(goal, source):
            lossy = through_zero(source) if any(pin.value == 0 for pin in self._pins) else source
            if self._rewritable:
                encoded = self._encode_rewritable(bound, source)
            elif goal.measure == "rmse":
                plan = self._chooser().for_rmse(bound, lossy)
                if not plan:
                    return self._encode_on(goal._replace(measure="abs_error"), source)
                encoded = self._run(plan, Tolerance(bound=bound))
            else:
                encoded = self._encode_absolute(bound, lossy)
        return encoded or self._encode_lossless(source)

    def _encode_absolute(self, bound: float, source: SourceGrid | None) -> EncodedPart | None:
        chooser, tolerance = self._chooser(), Tolerance(bound, bound)
        lattices = absolute_lattices(self._survey, self._pins, source, bound)
        if self._assembler.effort.thorough:
            lattices = self._only_unbiased(lattices, tolerance)
        if (lattice := next(lattices, None)) is None:
            return None
        plan = chooser.for_bound(lattice, bound)
        if self._assembler.effort.thorough and lattice.grid.words == 1:
            return self._refine(chooser, chooser.first_tuning(plan, bound), lattice, bound)
        rest = chain([lattice] * bool(plan.axes), lattices)
        return self._run(plan, tolerance) or self._first_unbiased(rest, bound, tolerance)

    def _encode_rewritable(self, bound: float, source: SourceGrid | None) -> EncodedPart | None:
        survey = self._survey
        if (coarsest := rewritable.coarsest_grid(survey, bound)) is None:
            return None
        nests = rewritable.nestings(survey, bound, source)
        plans = (rewritable.nested_plan(survey, bound, coarsest, nest) for nest in nests)
        tolerance = Tolerance(bound, bound, unclamped=rewritable.unclamped(coarsest, survey, bound))
        return self._first_unbiased(filter(None, plans), bound, tolerance)

    def _encode_relative(self, share: float) -> EncodedPart:
        survey = self._survey
        survey.set_apart_fills(0)
        survey.set_apart_zeros()
        if not self._varies():
            return self._encode_constant()
        self._pins = tuple(lone_ends(survey, share, relative=True))
        tolerance = Tolerance(share, share, relative=True)
        encoded = self._first_unbiased(relative_lattices(survey, share), 0, tolerance)
        typical = abs(survey.sample[len(survey.sample) // 2].item())
        attempts = [
            *self._by_rank(share * typical / 16, None),
            encoded or self._encode_lossless(None),
        ]
        return min(attempts, key=attrgetter("size"))

    def _first_unbiased(
        self, lattices: Iterable[Plan], bound: float, tolerance: Tolerance
    ) -> EncodedPart | None:
        chooser = self._chooser()
        attempts = (self._run(chooser.lattice(it, bound), tolerance) for it in lattices)
        return next(filter(None, attempts), None)

    def _only_unbiased(self, lattices: Iterable[Plan], tolerance: Tolerance) -> Iterator[Plan]:
        for plan in lattices:
            quantised = Quantised(plan, self._cells(), self._assembler.workers)
            if result := unbiased(quantised, tolerance, self._survey.ordinary):
                yield result[0].plan

    def _refine(
        self, chooser: Chooser, start: Tuning, lattice: Plan, bound: float
    ) -> EncodedPart | None:
        assembler, cells, tolerance = self._assembler, self._cells(), Tolerance(bound, bound)
        trials, progress = replace(assembler, coder=None, progress=Progress()), assembler.progress
        smallest: dict[float, tuple[int, Plan]] = {}  # by the front end's share
        left = 0.5

        def size_of(tuning: Tuning) -> float:
            nonlocal left
            progress.report(0.5 - (left := left * 0.92))
            plan = chooser.tuned(tuning, lattice, bound)
            if plan is None or (trial := trials.run(plan, cells, tolerance)) is None:
                return math.inf
            share = _WAVELET_SHARE if plan.axes else _LATTICE_SHARE
            if share not in smallest or trial.size < smallest[share][0]:
                smallest[share] = trial.size, plan
            return trial.size

        Search(size_of, assembler.view.shape).run(start)
        least = min(size for size, _ in smallest.values())
        finalists = [plan for share, (size, plan) in smallest.items() if size <= share * least]
        encoded, last_half = [], progress.between(0.5, 1)
        for done, plan in enumerate(finalists):
            stretch = last_half.between(done / len(finalists), (done + 1) / len(finalists))
            encoded.append(replace(assembler, progress=stretch).run(plan, cells, tolerance))
        return min(filter(None, encoded), key=attrgetter("size"))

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
        grid = source and grids.even_grid(survey, source.step, source.phase)
        if grid is None:
            survey.set_apart_zeros()
            if survey.empty:
                return self._encode_constant()
            grid = grids.pattern_grid(survey)
        elif source and not source.slack:  # nudges need a grid of one word
            grid = grids.with_phases_apart(grid, survey)
        plan = Plan(grids.with_substitutes(grid, survey.kept, 0))
        return self._run_exactly(self._chooser(pinned=False).lattice(plan, 0))

    def _encode_constant(self) -> EncodedPart:
        survey = self._survey
        if not survey.empty and survey.lowest == 0 and survey.extremes[0]:
            survey.set_apart_zeros()  # a grid has no minus zero
        value = 0 if survey.empty else survey.lowest
        return self._run_exactly(Plan(grids.constant_grid(survey, value)))

    def _cells(self, pinned: bool = True) -> Cells:
        survey, pins = self._survey, self._pins * pinned
        return Cells(survey.values, survey.classes, self._block_limit, pins, tuple(survey.palette))

    def _chooser(self, pinned: bool = True) -> Chooser:
        assembler = self._assembler
        return Chooser(self._survey, self._cells(pinned), assembler.effort, assembler.workers)

    def _run(self, plan: Plan, tolerance: Tolerance) -> EncodedPart | None:
        return self._assembler.run(plan, self._cells(), tolerance)

    def _run_exactly(self, plan: Plan) -> EncodedPart:
        encoded = self._assembler.run(plan, self._cells(pinned=False), Tolerance(0))
        assert encoded
        return encoded
