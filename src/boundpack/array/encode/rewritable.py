"""The lattices of rewritable streams.

The coarsest depends only on the bound and the dtype. Where that would change the total, finer ones
nest in it. They keep its points, and take no value out of its half of a cell, so that however often
a value is moved, it stays within half a coarse step of where it began.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..dtypes import to_pattern
from ..grid import Grid
from .arithmetic import float_below, floor_log2, spacing, truncate
from .front_end import Plan
from .grids import even_grid, span_for, with_substitutes
from .pins import Pin, zero_pin
from .source_grid import SourceGrid
from .survey import Survey

_NESTINGS = 6  # the last leaves no error above 1% of the bound
_NEARLY = Fraction(15, 16)  # a fitted grid may be one of these very lattices
_PLAY = (-0.45, 0.45)  # short of moving what lies on a point, or is dry


def pins(survey: Survey) -> tuple[Pin, ...]:
    """Both ends, since one that stood apart may seem closer once its neighbours are rounded.

    Dry cells need none: zero is a point of every one of these lattices.
    """
    ends = [Pin(end, end, end, lone=True) for end in (survey.lowest, survey.highest)]
    return (*ends, *zero_pin(survey, 0, ends))


def coarsest_grid(survey: Survey, bound: float) -> Grid | None:
    step = _coarsest_step(survey, bound)
    # The margin keeps the ends from deciding a tie that a later round would decide otherwise.
    return even_grid(survey, step, Fraction(0), span_for(survey, step), margins=(1, 1))


def _coarsest_step(survey: Survey, bound: float) -> Fraction:
    if survey.dtype.kind != "f":
        return Fraction(2 * min(math.floor(bound), 2 ** (8 * survey.dtype.itemsize - 2)) + 1)
    reach = min(Fraction(bound), Fraction(float(np.finfo(survey.dtype).max)) / 4)
    # Few bits make most points exact; the slack leaves room for a substitute of zero.
    return truncate(2 * reach * (1 - Fraction(1, 2**12)), 8)


def unclamped(grid: Grid, survey: Survey, bound: float) -> Grid:
    """The grid as any later round might clamp it: to the dtype's own limits."""
    limits = np.finfo(grid.dtype) if grid.dtype.kind == "f" else np.iinfo(grid.dtype)
    lowest, highest = (to_pattern(end, grid.dtype) for end in (limits.min, limits.max))
    return with_substitutes(replace(grid, lowest=lowest, highest=highest), survey.kept, bound)


def nestings(survey: Survey, bound: float, source: SourceGrid | None) -> list[int]:
    """Into how many steps to cut the coarsest, in the order to try them.

    Values that lie on one of these lattices start there, so that a rewrite leaves them alone.
    """
    step = _coarsest_step(survey, bound)
    # Thirds are cheapest, but only rounding to a narrower type makes their coarse points exact.
    first = 3 if survey.dtype.itemsize < 8 else 4
    finest = spacing(abs(survey.sample[len(survey.sample) // 2].item()), survey.dtype)
    nests = [1, *(first << n for n in range(_NESTINGS + 1) if step > (first << n) * finest)]
    # A lattice finer than the values' own grid would cost more than keeping them exact.
    nests = [nest for nest in nests if not source or step / nest > source.step * _NEARLY]
    if not nests:
        return []
    sample = survey.sample[(survey.sample != survey.lowest) & (survey.sample != survey.highest)]
    with np.errstate(all="ignore"):
        steps = np.array([float_below(step / nest) for nest in nests])[:, None]
        points = np.rint(sample[:: len(sample) // 256 | 1] / steps) * steps
        points = points.astype(sample.dtype) if sample.dtype.kind == "f" else np.rint(points)
    holds = (points == sample[:: len(sample) // 256 | 1]).all(axis=1)
    return nests[int(holds.argmax()) :]


def nested_plan(survey: Survey, bound: float, coarsest: Grid, nest: int) -> Plan | None:
    if nest == 1:
        return Plan(with_substitutes(coarsest, survey.kept, bound))
    coarse = _coarsest_step(survey, bound)
    span = span_for(survey, coarse)
    lowest, highest = span or (survey.lowest, survey.highest)
    reach = Fraction(max(-lowest, highest)) + 2 * coarse
    step = truncate(coarse / nest, max(50 - floor_log2(reach * nest / coarse), 1))
    grid = even_grid(survey, step, Fraction(0), span, margins=(1, 1))
    if grid is None or not grid.linear or not coarsest.linear:
        return None
    return Plan(with_substitutes(grid, survey.kept, bound), nest=nest, play=_PLAY)
