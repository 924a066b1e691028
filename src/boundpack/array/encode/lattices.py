"""The lattices to try under a bound, the cheapest first, until one has no bias."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..dtypes import Number, from_pattern
from ..grid import Grid
from .arithmetic import ordered_sum
from .bias import allowed_bias
from .front_end import Plan
from .grids import common_value, lattice_grid, pattern_grid, with_substitutes
from .pins import Pin, is_frequent
from .placement import placed_lattice
from .source_grid import SourceGrid
from .survey import Survey

_REGION_SHARE = 256  # pinned cells are a region of their own if they are one in so many
_GLANCE, _FIRST_SAMPLE, _LATER_SAMPLES = 1 << 13, 1 << 15, 1 << 18  # cells
_LARGE_PART = 1 << 19  # cells; a wasted pass over so many costs more than a glance
_HALVINGS = 7  # after which no error reaches 1% of the bound
_SHARES = (1, 15 / 16, 3 / 4, *(1 / 2**n for n in range(1, _HALVINGS + 1)))


def anchor_of(survey: Survey, pins: Sequence[Pin]) -> Number | None:
    """The value that the lattice should hold, since many cells have it or are pinned to it.

    A lone extreme needs none: it gets a point of its own, beyond the clamp.
    """
    regions = [pin.value for pin in pins if not pin.lone and is_region(survey, pin)]
    common = common_value(survey)
    if regions or any(pin.lone and pin.value == common for pin in pins):
        return regions[0] if regions else None
    return common


def is_region(survey: Survey, pin: Pin) -> bool:
    return _REGION_SHARE * int(np.count_nonzero(pin.covers(survey.sample))) >= len(survey.sample)


def plain_lattice(
    survey: Survey, pins: Sequence[Pin], source: SourceGrid | None, bound: float
) -> Plan | None:
    """With the widest step, and points in the middle of their cells."""
    anchor = anchor_of(survey, pins)
    if anchor is None and any(pin.value == 0 and is_frequent(survey, pin) for pin in pins):
        anchor = 0
    grid = lattice_grid(survey, bound, source, anchor)
    return Plan(with_substitutes(grid, survey.kept, bound)) if grid else None


def absolute_lattices(
    survey: Survey, pins: Sequence[Pin], source: SourceGrid | None, bound: float
) -> Iterator[Plan]:
    if (plain := plain_lattice(survey, pins, source, bound)) is None:
        return
    if not _is_clearly_biased(plain.grid, survey, pins, bound):
        yield plain
    anchor, bias = anchor_of(survey, pins), allowed_bias(survey.ordinary) * bound
    # The aims leave room for what the sample misses.
    if plan := placed_lattice(survey, pins, anchor, source, bound, 0.4 * bias, _FIRST_SAMPLE):
        yield plan
    for reach in filter(None, (bound / 2**n for n in range(_HALVINGS + 1))):
        if plan := placed_lattice(survey, pins, anchor, source, reach, 0.3 * bias, _LATER_SAMPLES):
            yield plan
        elif plan := plain_lattice(survey, pins, source, reach * 3 / 4):
            yield plan._replace(play=(-1 / 6, 1 / 6))


def _is_clearly_biased(grid: Grid, survey: Survey, pins: Sequence[Pin], bound: float) -> bool:
    """By a rough look at a sample, which only spares trying the grid on the whole part."""
    large = survey.values.size >= _LARGE_PART
    sample, unit = (
        survey.draw_pairs(_GLANCE)[0] if large else survey.sample,
        math.ldexp(1, grid.exponent),
    )
    cells = len(sample) or 1
    for pin in pins:
        sample = sample[~pin.covers(sample)] if pin.lone else sample
    origin, step, values = grid.origin * unit, grid.step * unit, sample.astype(np.float64)
    with np.errstate(all="ignore"):
        points = np.rint((values - origin) / step) * step + origin
        errors = points.clip(float(survey.lowest), float(survey.highest)) - values
        bias = ordered_sum(errors / bound) / cells
    limit = max(0.75 * allowed_bias(cells), allowed_bias(survey.ordinary))
    return grid.linear and abs(bias) > limit


def relative_lattices(survey: Survey, share: float) -> Iterator[Plan]:
    """On floats' bit patterns."""
    smallest = abs(from_pattern(survey.smallest, survey.dtype))
    for part in _SHARES:
        grid = with_substitutes(pattern_grid(survey, share * part), survey.kept, share * smallest)
        slack = min((1 / part - 1) / 2 / (1 + share), 0.5)
        yield Plan(grid, play=(-slack, slack))
