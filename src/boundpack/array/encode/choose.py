"""Chooses a part's plan, by trying plans on a sample."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, cached_property, partial
from operator import itemgetter

import numpy as np

from ...workers import Workers
from ..boxes import Shape, X, Y, Z
from ..grid import Grid
from .arithmetic import floor_log2, power_of_two, spacing
from .bias import unbiased
from .extras import estimate_classes, estimate_fixes
from .front_end import Cells, Plan, Quantised, Tolerance
from .grids import shifted, wavelet_grid, with_substitutes
from .lattices import anchor_of, is_region, plain_lattice
from .layers import estimate_layer
from .options import Effort
from .pins import clamped, is_frequent
from .refine import THRIFT, Tuning
from .sample import persists, resembles, take_sample
from .search import OCTAVE, largest_within, setting_of, size_of
from .source_grid import SourceGrid
from .survey import Survey

_HOPELESS = 1.15  # after a wavelet this much larger than the lattice, no other is tried
_DRY_SHARE = 0.9  # a wavelet rings beside dry regions, so there it must be clearly smaller
_TILE_BIAS = 0.96  # a sample's tiles have more edges than the part, which costs a wavelet more
_STEP_LIMITS = (1.5, 3.0)  # of the coefficients, in bounds
_BEST_FIX_SHARE = 0.11  # of the bits
_SMOOTH_BITS = 1.0  # per cell; below that, a pyramid may be worth more levels
_DENSE_BITS = 7  # per cell; beyond that, rounding noise is small and the lattice always wins
_SMALL_CELLS = 1 << 19  # up to here, a trial's time goes by its bands, so it gets a level less
_THRIFTY_ROUNDING = 0.46  # with thrift, most of the dead zone goes by the neighbours
_WAVELET_PLAY = (-0.3, 0.3)  # steps; at most a bound
_BIASED_LOAD = 1.25  # sends the search for an RMSE on to a somewhat finer step
_SHALLOW = 8  # planes; so few may well be unrelated channels

Family = Callable[[float], Plan | None]  # plans by step


def _transforms(shape: Shape) -> list[tuple[tuple[int, ...], int]]:
    """The axes and depths worth trying."""
    if shape[Y] < 8:
        return [((X,), 3)] if shape[X] >= 64 else []
    return [((Z, Y, X), 2)] * (shape[Z] >= 8) + [((Y, X), 2)]


def _reach(grid: Grid, bound: float) -> float:
    """Rounding to an integer forgives up to half a unit more."""
    return bound if grid.dtype.kind == "f" else math.floor(bound) + 0.49


class Chooser:
    def __init__(self, survey: Survey, cells: Cells, effort: Effort, workers: Workers) -> None:
        self._survey, self._cells, self._effort, self._workers = survey, cells, effort, workers
        self._shape = cells.values.shape
        self._wavelet_grid = cache(partial(wavelet_grid, survey, cells.pins))

    @cached_property
    def _persistent(self) -> bool:
        return persists(self._cells)

    def lattice(self, plan: Plan, bound: float) -> Plan:
        """Chooses the blocks for a lattice that is already settled."""
        plans = self._lattice_plans(plan)
        if len(plans) == 1 or not self._effort.search:
            return plans[0]
        return min(plans, key=partial(self._bits, take_sample(self._cells, bound or 1.0)))

    def for_bound(self, lattice: Plan, bound: float) -> Plan:
        """The lattice, or a wavelet plan that meets the same bound in fewer bits."""
        if not self._effort.search or (grid := lattice.grid).words > 1:
            return self.lattice(lattice, bound)
        sample, cells = take_sample(self._cells, bound, self._persistent), self._cells.values.size
        ranked = [(self._bits(sample, plan), plan) for plan in self._lattice_plans(lattice)]
        lattice_bits, lattice = min(ranked, key=itemgetter(0))
        reach = _reach(grid, bound)
        # In bounds; a first guess, which the trial refines.
        step = 2.0 if lattice_bits < 1.5 * cells else 1.7
        small = cells <= _SMALL_CELLS and sample is not self._cells
        dry = any(it.lowest < it.highest and is_region(self._survey, it) for it in self._cells.pins)
        best_bits, best, fix_share = lattice_bits * (_DRY_SHARE if dry else 1), None, 0.0
        for axes, depth in _transforms(self._shape) if lattice_bits < _DENSE_BITS * cells else ():
            if (plan := self._wavelet(axes, depth - small, reach, step * reach)) is None:
                break
            values, fixes = self._bits_and_fixes(sample, plan, Tolerance(bound, bound))
            if values + fixes < best_bits:
                best_bits, best, fix_share = values + fixes, plan, fixes / (values + fixes or 1)
            # Planes that are alike gain from a transform across them, so no other need be tried.
            if values + fixes > _HOPELESS * lattice_bits or (
                Z in axes and resembles(self._cells, 1)
            ):
                break
        if best is None:
            return lattice
        # The corrections' share of the bits grows with about the fourth power of the step.
        step *= math.sqrt(math.sqrt(_BEST_FIX_SHARE / max(fix_share, 1e-3)))
        step = min(max(step, _STEP_LIMITS[0]), _STEP_LIMITS[1])
        plan = self._wavelet(best.axes, best.depth + small, reach, step * reach) or best
        deepen = self._effort if best_bits < _SMOOTH_BITS * cells else None
        return plan._replace(rounding=0.37 if step < 1.8 else 0.41, deepen=deepen)

    def tuned(self, tuning: Tuning, lattice: Plan, bound: float) -> Plan | None:
        """None if a lattice may not move, or a wavelet has no headroom."""
        if not tuning.axes:
            grid: Grid | None = lattice.grid
            if tuning.shift:
                free = lattice.grid.step >= 16 and anchor_of(self._survey, self._cells.pins) is None
                grid = shifted(lattice.grid, Fraction(tuning.shift % 16 - 16, 16)) if free else None
            if grid is None:
                return None
            moved = lattice._replace(grid=grid, flat=tuning.flat, large=tuning.large)
            return self._with_holes(moved)
        reach = _reach(lattice.grid, bound)
        plan = self._wavelet(tuning.axes, tuning.depth, reach, tuning.step * reach)
        return plan and plan._replace(
            persistent=tuning.persistent, thrift=tuning.thrift, tilt=tuning.tilt, large=tuning.large
        )

    def first_tuning(self, plan: Plan, bound: float) -> Tuning:
        """For a wavelet, near the plan that the sample gave."""
        if not plan.axes:
            return Tuning(depth=2, persistent=self._persistent, step=1.8)
        step = plan.step * plan.grid.step * power_of_two(plan.grid.exponent)
        in_bounds = float(step / Fraction(_reach(plan.grid, bound)))
        return Tuning(plan.axes, plan.depth + bool(plan.deepen), plan.persistent, in_bounds)

    def for_rmse(self, rmse: float, source: SourceGrid | None) -> Plan | None:
        """The plan that just meets the error; None if none does without bias."""
        families: list[Family] = [partial(self._lattice_at, source)]
        if self._effort.search:
            families += [partial(self._lattice_at, None)] * (source is not None)
            families += [
                partial(self._wavelet, axes, depth, None)
                for axes, depth in _transforms(self._shape)
            ]
        family, start = families[0], setting_of(rmse) + OCTAVE * 7 // 4
        if len(families) > 1:
            sample, ranked = take_sample(self._cells, rmse, self._persistent), []
            for number, candidate in enumerate(families):
                if found := self._calibrate(candidate, sample, rmse, start, 0.985, 5):
                    setting, plan = found
                    ranked.append((self._bits(sample, plan, Tolerance()), number, setting))
            if ranked:
                _, number, start = min(ranked)
                family = families[number]

        def deepening(step: float) -> Plan | None:
            plan = family(step)
            return plan and plan._replace(deepen=self._effort)

        found = self._calibrate(deepening, self._cells, rmse, start, 0.997, 7)
        return found and found[1]

    def _calibrate(
        self, family: Family, cells: Cells, rmse: float, start: int, enough: float, trials: int
    ) -> tuple[int, Plan] | None:
        """The largest setting that meets the error without bias, and its plan."""
        survey, whole = self._survey, cells is self._cells
        counted = self._ordinary(cells)
        # The margin covers the rounding in anyone's sum of squares.
        allowed = Fraction(rmse) * Fraction(math.sqrt(counted)) * (1 - Fraction(1, 10**9))
        workers, tolerance = self._workers if whole else Workers(), Tolerance(bound=rmse)
        loads: dict[Plan, tuple[float, Plan]] = {}
        shift = 0.0  # the last that served, and likely near the next

        def load(setting: int) -> float:
            nonlocal shift
            if (plan := family(size_of(setting))) is None:
                return math.inf
            if plan not in loads:
                quantised = Quantised(plan._replace(shift=shift), cells, workers)
                loads[plan] = _BIASED_LOAD, plan
                if result := unbiased(quantised, tolerance, counted):
                    shift, share = result[0].plan.shift, result[1].root_squares / allowed
                    loads[plan] = float(min(share, Fraction(2**30))), result[0].plan
            return loads[plan][0]

        extent = Fraction(survey.highest) - Fraction(survey.lowest)
        limits = (setting_of(rmse) - OCTAVE, max((floor_log2(extent) + 7) * OCTAVE, start))
        setting = largest_within(load, start, limits, enough, trials)
        if setting is None or (plan := family(size_of(setting))) is None:
            return None
        return setting, loads[plan][1]

    def _ordinary(self, cells: Cells) -> int:
        if cells is self._cells:
            return self._survey.ordinary
        holes = 0 if cells.holes is None else int(np.count_nonzero(cells.holes))
        return cells.values.size - holes or 1

    def _with_holes(self, plan: Plan) -> Plan:
        """Pinned values become classes where they are many, and the plan would not give them."""
        survey, pins = self._survey, self._cells.pins
        if plan.axes:
            # Where the values run out at the pin, the clamp costs less than an exact outline.
            inner = [it for it in pins if survey.lowest < it.lowest <= it.highest < survey.highest]
            missed = inner + [it for it in pins if it.lone]
        else:
            missed = [it for it in pins if it.point_on(clamped(plan.grid, pins)) is None]
        return plan._replace(holes=tuple(it.value for it in missed if is_frequent(survey, it)))

    def _lattice_plans(self, plan: Plan) -> list[Plan]:
        plan = self._with_holes(plan._replace(large=self._effort.thorough))
        return [plan, *[plan._replace(flat=True)] * (1 < self._shape[Z] <= _SHALLOW)]

    def _lattice_at(self, source: SourceGrid | None, step: float) -> Plan | None:
        """With no bound on single values, points and rounding may move by half a step."""
        survey, pins = self._survey, self._cells.pins
        if not step / 2 or (plan := plain_lattice(survey, pins, source, step / 2)) is None:
            return None
        anchored = any(is_region(survey, pin) or is_frequent(survey, pin) for pin in pins)
        slides = plan.grid.linear and not anchored
        return self._lattice_plans(plan._replace(play=(-0.5, 0.5), slides=slides))[0]

    def _wavelet(
        self, axes: tuple[int, ...], depth: int, bound: float | None, step: float
    ) -> Plan | None:
        survey = self._survey
        magnitude = max(-survey.lowest, survey.highest)
        if not math.isfinite(step):
            return None
        if survey.dtype.kind == "f" and step < 4 * spacing(magnitude, survey.dtype):
            return None
        if (found := self._wavelet_grid(Fraction(step), bound)) is None:
            return None
        grid = with_substitutes(found[0], survey.kept, step / 4)
        plan = Plan(grid, axes, depth, self._persistent and Z in axes, step=found[1])
        plan = self._with_holes(plan._replace(play=_WAVELET_PLAY, slides=True))
        if self._effort.thorough:
            return plan._replace(rounding=_THRIFTY_ROUNDING, thrift=THRIFT, large=True)
        return plan

    def _bits(self, sample: Cells, plan: Plan, tolerance: Tolerance | None = None) -> float:
        return sum(self._bits_and_fixes(sample, plan, tolerance))

    def _bits_and_fixes(
        self, sample: Cells, plan: Plan, tolerance: Tolerance | None
    ) -> tuple[float, float]:
        """What the part's values would take by this plan, and what meeting the tolerance would."""
        scale = self._cells.values.size / sample.values.size
        quantised = Quantised(plan, sample, Workers())
        values = estimate_layer(quantised.bands, self._effort, scale)
        values *= _TILE_BIAS if plan.axes and scale > 1 else 1
        if plan.holes:
            classes = sample._replace(holes=None).without(plan.holes).holes
            assert classes is not None
            values += estimate_classes(classes, self._effort, scale)
        if tolerance is None:
            return values, 0
        if (result := unbiased(quantised, tolerance, self._ordinary(sample))) is None:
            return math.inf, 0
        return values, estimate_fixes(result[1], sample.values.size) * scale
