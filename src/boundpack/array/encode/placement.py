"""Places a lattice where its mean error is zero and it costs least.

Skewed values sit to one side of their cells. A step under twice the bound leaves slack, so that
the points can lie off their cells' centres. The search runs on a sample, in whole units: for each
step, it weighs every place of the cells' edges, and finds the offset of the points that suits it.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..dtypes import Array, Number
from .arithmetic import float_below, floor_log2, power_of_two, spacing
from .front_end import Plan
from .grids import even_grid, source_reach, span_for, with_substitutes
from .pins import Pin
from .source_grid import SourceGrid
from .survey import Survey

_FINEST = 9  # a bound has about two to this power of units
_FURTHEST = 2.0**39  # units
_TIE = 2.0**-20  # units; puts a value at an edge in the cell above, as the search does


class _Scale(NamedTuple):
    """Values are counted in units from `base`. An error may be `reach` of them."""

    base: Fraction
    unit: Fraction
    reach: int
    whole: bool  # whether values lie on the units, and not between them


def placed_lattice(
    survey: Survey,
    pins: Sequence[Pin],
    anchor: Number | None,
    source: SourceGrid | None,
    bound: float,
    bias: float,
    cells: int,
) -> Plan | None:
    """One whose mean error on a sample of `cells` is at most `bias`, and that holds `anchor`."""
    pairs, best = survey.draw_pairs(cells), None
    for scale in _scales(survey, source, bound) if pairs.size else ():
        choice = _search(survey, pins, anchor, pairs, scale, bias)
        if choice and (best is None or choice.cost < best[1].cost):
            best = scale, choice
    if best is None:
        return None
    (base, unit, reach, whole), choice = best
    width, edge, offset = choice.step, choice.edge, choice.offset
    step = width * unit
    grid = even_grid(survey, step, base + (edge + offset) * unit, span_for(survey, step), (1, 1))
    if grid is None:
        return None
    # Rounding may go on to wherever the error at one edge of a cell reaches the bound.
    play = (max(width - whole - reach, 0) - offset, min(reach, width - whole) - offset)
    return Plan(
        with_substitutes(grid, survey.kept, bound),
        up=min((offset + (0.5 if whole else _TIE)) / width, 1),
        play=(play[0] / width, play[1] / width),
    )


def _scales(survey: Survey, source: SourceGrid | None, bound: float) -> Iterator[_Scale]:
    reach, middle = Fraction(bound), Fraction(survey.sample[len(survey.sample) // 2].item())
    if survey.dtype.kind != "f":
        source = source or SourceGrid(Fraction(1), Fraction(0))
    if source and 0 < (steps := source_reach(survey, source, reach)) <= 2 << _FINEST:
        yield _Scale(middle - (middle - source.phase) % source.step, source.step, steps, True)
        if survey.dtype.kind != "f":
            return
    magnitude = max(map(abs, survey.sample[[0, -1]].tolist()))
    unit = max(spacing(magnitude, survey.dtype), power_of_two(floor_log2(reach) - _FINEST))
    if unit <= reach:
        yield _Scale(middle // unit * unit, unit, reach // unit, False)


def _search(
    survey: Survey,
    pins: Sequence[Pin],
    anchor: Number | None,
    pairs: Array,
    scale: _Scale,
    bias: float,
) -> Any:
    base, unit, reach, whole = scale
    lowest, highest, free = survey.lowest, survey.highest, np.ones(pairs.shape[1], bool)
    for pin in pins:
        # Pinned cells get a point of their own, unless they share the anchor's.
        if pin.value != anchor:
            free &= ~pin.covers(pairs[0])
        lowest = pin.value if pin.lowest <= lowest else lowest
        highest = pin.value if pin.highest >= highest else highest

    def height(value: Number) -> float:
        units = min(max((Fraction(value) - base) / unit, Fraction(-_FURTHEST)), Fraction(_FURTHEST))
        return float(round(units) if whole else units)

    with np.errstate(all="ignore"):
        if pairs.dtype.kind == "f":
            heights = np.subtract(pairs, float(base), dtype=np.float64)
        else:
            heights = (pairs.astype(np.uint64) - np.uint64(int(base) % 2**64)).view(np.int64) * 1.0
        heights /= float_below(unit)
    return _native.place_lattice(
        heights.clip(-_FURTHEST, _FURTHEST, out=heights),
        free.view(np.uint8),
        height(lowest),
        max(height(lowest), height(highest)),
        None if anchor is None else height(anchor),
        reach,
        whole,
        float(min(Fraction(bias) / unit, Fraction(_FURTHEST))) * len(free),
    )
