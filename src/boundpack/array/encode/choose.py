"""Chooses a part's plan, by trying plans on a sample."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from operator import itemgetter

from ...workers import Workers
from ..boxes import Shape, X, Y, Z
from ..grid import Grid
from .arithmetic import floor_log2, log2, spacing
from .extras import estimate_fixes
from .front_end import Cells, Plan, Quantised, Tolerance
from .grids import lattice_grid, wavelet_grid, with_substitutes
from .layers import estimate_layer
from .options import Effort
from .sample import take_sample
from .search import OCTAVE, largest_within, setting_of, size_of
from .source_grid import SourceGrid
from .survey import Survey

_HOPELESS = 1.15  # after a wavelet this much larger than the lattice, no other is tried
_AXIS_PREMIUM = 0.01  # the share of bits that each transformed axis must save, for its time
_DENSE_BITS = 7  # per cell; beyond that, rounding noise is small and the lattice always wins
_SHALLOW = 8  # planes; so few may well be unrelated channels

Family = Callable[[float], Plan | None]  # plans by step


def _wavelet_step(bits_per_cell: float) -> float:
    """In bounds. Where most coefficients vanish anyway, a coarser step causes few corrections."""
    return min(max(1.85 - 0.19 * log2(bits_per_cell + 1e-6), 1.55), 2.6)


def _transforms(shape: Shape) -> list[tuple[tuple[int, ...], int]]:
    """The axes and depths worth trying."""
    if shape[Y] < 8:
        return [((X,), 6)] if shape[X] >= 64 else []
    return [((Z, Y, X), 3)] * (shape[Z] >= 8) + [((Y, X), 3)]


class Chooser:
    def __init__(self, survey: Survey, cells: Cells, effort: Effort, workers: Workers) -> None:
        self._survey, self._cells, self._effort, self._workers = survey, cells, effort, workers
        self._shape = cells.values.shape

    def lattice(self, grid: Grid, bound: float) -> Plan:
        """The plan for a grid that is already settled."""
        plans = self._lattice_plans(grid)
        if len(plans) == 1 or not self._effort.search:
            return plans[0]
        return min(plans, key=partial(self._bits, take_sample(self._cells, bound or 1.0), None))

    def for_bound(self, grid: Grid, bound: float) -> Plan:
        """The lattice on `grid`, or a wavelet plan that meets the same bound in fewer bits."""
        if not self._effort.search or not grid.last or grid.words > 1:
            return self.lattice(grid, bound)
        sample, cells = take_sample(self._cells, bound), self._cells.values.size
        ranked = [(self._bits(sample, None, plan), plan) for plan in self._lattice_plans(grid)]
        lattice_bits, lattice = min(ranked, key=itemgetter(0))
        # Rounding to an integer forgives up to half a unit more.
        reach = bound if grid.dtype.kind == "f" else math.floor(bound) + 0.49
        step = _wavelet_step(0.7 * lattice_bits / cells) * reach
        best_bits, best = lattice_bits, None
        for axes, depth in _transforms(self._shape) if lattice_bits < _DENSE_BITS * cells else ():
            if (plan := self._wavelet(axes, depth, reach, step)) is None:
                break
            bits = self._bits(sample, Tolerance(bound), plan) * (1 + _AXIS_PREMIUM * len(axes))
            if bits < best_bits:
                best_bits, best = bits, plan
            if bits > _HOPELESS * lattice_bits:
                break
        if best is None:
            return lattice
        step = _wavelet_step(best_bits / cells) * reach
        return self._wavelet(best.axes, best.depth, reach, step) or best

    def for_rmse(self, rmse: float, source: SourceGrid | None) -> Plan | None:
        """The plan that just meets the error; None if nothing short of lossless does."""
        families: list[Family] = [partial(self._lattice_at, source)]
        if self._effort.search:
            families += [partial(self._lattice_at, None)] * (source is not None)
            families += [
                partial(self._wavelet, axes, depth, None) for axes, depth in _transforms(self._shape)
            ]
        family, start = families[0], setting_of(rmse) + OCTAVE * 7 // 4
        if len(families) > 1:
            sample, ranked = take_sample(self._cells, rmse), []
            for number, candidate in enumerate(families):
                setting = self._calibrate(candidate, sample, rmse, start, 0.985, 5)
                if setting is not None and (plan := candidate(size_of(setting))):
                    ranked.append((self._bits(sample, None, plan), number, setting))
            if ranked:
                _, number, start = min(ranked)
                family = families[number]
        setting = self._calibrate(family, self._cells, rmse, start, 0.997, 7)
        return None if setting is None else family(size_of(setting))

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
                loads[plan] = float(min(findings.root_squares / allowed, 2**30))
            return loads[plan]

        extent = Fraction(survey.highest) - Fraction(survey.lowest)
        limits = (setting_of(rmse) - OCTAVE, max((floor_log2(extent) + 7) * OCTAVE, start))
        return largest_within(load, start, limits, enough, trials)

    def _lattice_plans(self, grid: Grid) -> list[Plan]:
        return [Plan(grid), *[Plan(grid, flat=True)] * (1 < self._shape[Z] <= _SHALLOW)]

    def _lattice_at(self, source: SourceGrid | None, step: float) -> Plan | None:
        bound = step / 2
        grid = lattice_grid(self._survey, bound, source) if bound else None
        return grid and Plan(with_substitutes(grid, self._survey.kept, bound))

    def _wavelet(
        self, axes: tuple[int, ...], depth: int, bound: float | None, step: float
    ) -> Plan | None:
        survey = self._survey
        magnitude = max(-survey.lowest, survey.highest)
        if not math.isfinite(step):
            return None
        if survey.dtype.kind == "f" and step < 4 * spacing(magnitude, survey.dtype):
            return None
        if (found := wavelet_grid(survey, Fraction(step), bound)) is None:
            return None
        grid = with_substitutes(found[0], survey.kept, step / 4)
        return Plan(grid, axes, depth, found[1])

    def _bits(self, sample: Cells, tolerance: Tolerance | None, plan: Plan) -> float:
        """The part's size by this plan; with a tolerance, its fixes too."""
        scale = self._cells.values.size / sample.values.size
        quantised = Quantised(plan, sample, Workers())
        bits = estimate_layer(quantised.bands, self._effort, scale)
        if tolerance:
            bits += scale * estimate_fixes(quantised.check(tolerance), sample.values.size)
        return bits
