"""Holds a part's mean error near zero, by shifting its plan as far as that allows."""

import math
from fractions import Fraction

from .front_end import Findings, Quantised, Tolerance

_SHARE = 0.00999  # of the bound; the rest of 1% covers the rounding in anyone's sum
_CHANCE = 1.998  # bounds, over the root of the number of cells
_MOST_TRIALS = 7


def allowed_bias(cells: int) -> float:
    """The mean error over so many cells, in bounds."""
    return max(_SHARE, _CHANCE / math.sqrt(cells or 1))


def measure_bias(found: Findings, tolerance: Tolerance, cells: int) -> tuple[float, float]:
    """The mean error and the most that it may be, in bounds."""
    if not found.error_sum:
        return 0.0, 1.0
    if tolerance.unclamped:
        # Only what this round moves counts, or a chunk that is filled in steps would drift.
        cells = found.moved
    bounds = Fraction(tolerance.bound) * (found.magnitudes if tolerance.relative else cells)
    if not bounds:
        return math.inf, 0.0
    allowed = allowed_bias(cells)
    if tolerance.unclamped:
        allowed = max(allowed, _SHARE * float(min(found.magnitudes / bounds, Fraction(2**30))))
    return float(min(max(found.error_sum / bounds, Fraction(-(2**30))), Fraction(2**30))), allowed


def unbiased(
    quantised: Quantised, tolerance: Tolerance, cells: int
) -> tuple[Quantised, Findings] | None:
    """Checks the values, and if need be again with other shifts. None if none will do."""
    low, high = quantised.plan.play
    tried: dict[float, float] = {}
    while True:
        found, shift = quantised.check(tolerance), quantised.plan.shift
        if not tolerance.bound:
            return quantised, found
        bias, allowed = measure_bias(found, tolerance, cells)
        if abs(bias) <= allowed:
            return quantised, found
        low, high = (low, shift) if bias > 0 else (shift, high)
        if low >= high or len(tried) + 1 == _MOST_TRIALS:
            return None
        slope = 2.0  # a step is about two bounds
        if tried:
            before, earlier = next(reversed(tried.items()))
            slope = max((bias - earlier) / (shift - before), 0.01)
        tried[shift] = bias
        shift = min(max(shift - bias / slope, low), high)
        if shift in tried and (shift := (low + high) / 2) in tried:
            return None
        quantised = quantised.shifted(shift)
