"""Chooses a part's plan, by trying plans on a sample."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, cached_property, partial
from operator import itemgetter

from ...workers import Workers
from ..boxes import Shape, X, Y, Z
from ..grid import Grid
from .arithmetic import floor_log2, power_of_two, spacing
from .extras import estimate_fixes
from .front_end import Cells, Plan, Quantised, Tolerance
from .grids import lattice_grid, shifted, wavelet_grid, with_substitutes
from .layers import estimate_layer
from .options import Effort
from .refine import THRIFT, Tuning
from .sample import persists, resembles, take_sample
from .search import OCTAVE, largest_within, setting_of, size_of
from .source_grid import SourceGrid
from .survey import Survey

_HOPELESS = 1.15  # after a wavelet this much larger than the lattice, no other is tried
_TILE_BIAS = 0.96  # a sample's tiles have more edges than the part, which costs a wavelet more
_STEP_LIMITS = (1.5, 3.0)  # of the coefficients, in bounds
_BEST_FIX_SHARE = 0.11  # of the bits
_SMOOTH_BITS = 1.0  # per cell; below that, a pyramid may be worth more levels
_DENSE_BITS = 7  # per cell; beyond that, rounding noise is small and the lattice always wins
_SMALL_CELLS = 1 << 19  # up to here, a trial's time goes by its bands, so it gets a level less
_THRIFTY_ROUNDING = 0.46  # with thrift, most of the dead zone goes by the neighbours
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
        self._wavelet_grid = cache(partial(wavelet_grid, survey))

    @cached_property
    def _persistent(self) -> bool:
        return persists(self._cells)

    def lattice(self, grid: Grid, bound: float) -> Plan:
        """The plan for a grid that is already settled."""
        plans = self._lattice_plans(grid)
        if len(plans) == 1 or not self._effort.search:
            return plans[0]
        return min(plans, key=partial(self._bits, take_sample(self._cells, bound or 1.0)))

    def for_bound(self, grid: Grid, bound: float) -> Plan:
        """The lattice on `grid`, or a wavelet plan that meets the same bound in fewer bits."""
        if not self._effort.search or not grid.last or grid.words > 1:
            return self.lattice(grid, bound)
        sample, cells = take_sample(self._cells, bound, self._persistent), self._cells.values.size
        ranked = [(self._bits(sample, plan), plan) for plan in self._lattice_plans(grid)]
        lattice_bits, lattice = min(ranked, key=itemgetter(0))
        reach = _reach(grid, bound)
        # In bounds; a first guess, which the trial refines.
        step = 2.0 if lattice_bits < 1.5 * cells else 1.7
        small = cells <= _SMALL_CELLS and sample is not self._cells
        best_bits, best, fix_share = lattice_bits, None, 0.0
        for axes, depth in _transforms(self._shape) if lattice_bits < _DENSE_BITS * cells else ():
            if (plan := self._wavelet(axes, depth - small, reach, step * reach)) is None:
                break
            values, fixes = self._bits_and_fixes(sample, plan, Tolerance(bound))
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

    def tuned(self, tuning: Tuning, lattice: Grid, bound: float) -> Plan | None:
        """None if a wavelet has no headroom."""
        if not tuning.axes:
            if tuning.shift:
                if (moved := shifted(self._survey, lattice, tuning.shift)) is None:
                    return None
                lattice = with_substitutes(moved, self._survey.kept, bound)
            return Plan(lattice, flat=tuning.flat, large=tuning.large)
        reach = _reach(lattice, bound)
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
        """The plan that just meets the error; None if nothing short of lossless does."""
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
                setting = self._calibrate(candidate, sample, rmse, start, 0.985, 5)
                if setting is not None and (plan := candidate(size_of(setting))):
                    ranked.append((self._bits(sample, plan), number, setting))
            if ranked:
                _, number, start = min(ranked)
                family = families[number]

        def deepening(step: float) -> Plan | None:
            plan = family(step)
            return plan and plan._replace(deepen=self._effort)

        setting = self._calibrate(deepening, self._cells, rmse, start, 0.997, 7)
        return None if setting is None else deepening(size_of(setting))

    def _calibrate(
        self, family: Family, cells: Cells, rmse: float, start: int, enough: float, trials: int
    ) -> int | None:
        survey, whole = self._survey, cells is self._cells
        counted = cells.values.size - (0 if cells.holes is None else int((cells.holes > 0).sum()))
        # The margin covers the rounding in anyone's sum of squares.
        allowed = Fraction(rmse) * Fraction(math.sqrt(survey.counted if whole else counted or 1))
        allowed *= 1 - Fraction(1, 10**9)
        workers = self._workers if whole else Workers()
        loads: dict[Plan, float] = {}

        def load(setting: int) -> float:
            if (plan := family(size_of(setting))) is None:
                return math.inf
            if plan not in loads:
                findings = Quantised(plan, cells, workers).check(Tolerance())
                loads[plan] = float(min(findings.root_squares / allowed, Fraction(2**30)))
            return loads[plan]

        extent = Fraction(survey.highest) - Fraction(survey.lowest)
        limits = (setting_of(rmse) - OCTAVE, max((floor_log2(extent) + 7) * OCTAVE, start))
        return largest_within(load, start, limits, enough, trials)

    def _lattice_plans(self, grid: Grid) -> list[Plan]:
        plan = Plan(grid, large=self._effort.thorough)
        return [plan, *[plan._replace(flat=True)] * (1 < self._shape[Z] <= _SHALLOW)]

    def _lattice_at(self, source: SourceGrid | None, step: float) -> Plan | None:
        bound = step / 2
        grid = lattice_grid(self._survey, bound, source) if bound else None
        if grid is None:
            return None
        return self._lattice_plans(with_substitutes(grid, self._survey.kept, bound))[0]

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
        if self._effort.thorough:
            return plan._replace(rounding=_THRIFTY_ROUNDING, thrift=THRIFT, large=True)
        return plan

    def _bits(self, sample: Cells, plan: Plan) -> float:
        return self._bits_and_fixes(sample, plan, None)[0]

    def _bits_and_fixes(
        self, sample: Cells, plan: Plan, tolerance: Tolerance | None
    ) -> tuple[float, float]:
        """What the part's values would take by this plan, and what meeting the tolerance would."""
        scale = self._cells.values.size / sample.values.size
        quantised = Quantised(plan, sample, Workers())
        values = estimate_layer(quantised.bands, self._effort, scale)
        fixes = estimate_fixes(quantised.check(tolerance), sample.values.size) if tolerance else 0
        return values * (_TILE_BIAS if plan.axes and scale > 1 else 1), fixes * scale
