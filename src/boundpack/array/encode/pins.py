"""The cells that an error bound alone would not protect: zeros, dry cells and lone extremes."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..dtypes import Array, DType, Number, from_pattern, to_pattern
from ..grid import Grid
from .survey import Survey

_DRY = 256  # a cell within the bound over this of zero is dry
_FEW_CELLS, _FEW_SHARE = 32, 8192  # up to either, patches cost less than a class would


class Pin(NamedTuple):
    """The cells from `lowest` to `highest` decode to `value`, or to themselves."""

    lowest: Number
    highest: Number
    value: Number
    lone: bool = False  # whether the value is an end of the range that stands apart
    fence: Number | None = None  # where the clamp keeps all other cells from such an end

    def covers(self, values: Array) -> Array:
        covered: Array = (values >= self.lowest) & (values <= self.highest)
        return covered

    def native(self, dtype: DType) -> Any:
        lowest = self.lowest or (-0.0 if dtype.kind == "f" else 0)
        numbers = lowest, self.highest + 0, self.value + 0
        return _native.Pin(*(to_pattern(number, dtype) for number in numbers))

    def point_on(self, grid: Grid) -> int | None:
        """The nearest point that decodes to the value, if only by the clamp."""
        lowest, highest = _ends(grid)
        if grid.words > 1 or not lowest <= self.value <= highest:
            return None
        if lowest == highest or not grid.linear:
            return 0 if lowest == highest else None
        top, bottom = self.value.as_integer_ratio()
        top, bottom = top << max(-grid.exponent, 0), bottom << max(grid.exponent, 0)
        point, rest = divmod(top - grid.origin * bottom, grid.step * bottom)
        if rest and self.value != lowest:
            point = point + 1 if self.value == highest else -1
        return point if 0 <= point <= grid.last else None


def _ends(grid: Grid) -> tuple[Number, Number]:
    return from_pattern(grid.lowest, grid.dtype), from_pattern(grid.highest, grid.dtype)


def lone_ends(survey: Survey, bound: float, relative: bool = False) -> list[Pin]:
    """The lowest and highest value, where they stand apart from the rest by more than the bound."""

    def stands_apart(end: Number, other: Number) -> bool:
        reach = Fraction(bound) * (Fraction(min(abs(end), abs(other))) if relative else 1)
        return abs(Fraction(end) - Fraction(other)) > reach

    pins, sample = [], survey.sample
    above = np.searchsorted(sample, survey.lowest, "right")
    below = np.searchsorted(sample, survey.highest)
    for end, seen in ((survey.lowest, sample[above:][:1]), (survey.highest, sample[:below][-1:])):
        # The sample may show a close neighbour, and spare the search for the closest.
        close = len(seen) and not stands_apart(end, seen.item())
        if not close and stands_apart(end, survey.nearest_other(end)):
            pins.append(Pin(end, end, end, lone=True))
    return pins


def fenced(survey: Survey, pin: Pin) -> Pin:
    """For an RMSE, which would let other cells stray to a lone end. That may well be a fill."""
    other = survey.nearest_other(pin.value)
    alone = other in (survey.lowest, survey.highest)
    return pin if alone or pin.value == 0 else pin._replace(fence=other)


def zero_pin(survey: Survey, bound: float, lone: Sequence[Pin]) -> list[Pin]:
    """For zeros. Where the values end at zero, as rain does, also for those that are next to it."""
    lowest, highest = survey.lowest, survey.highest
    dry = min(bound / _DRY, max(-lowest, highest))
    dry = float(survey.dtype.type(dry)) if survey.dtype.kind == "f" else int(dry)
    end = next((it for it in (lowest, highest) if abs(it) <= dry), None)
    if any(pin.value in (0, end) for pin in lone):
        return []
    if end is None or not dry:
        return [Pin(0, 0, 0)] * survey.may_have_zeros
    floor = end if 0 in survey.kept else min(max(0, lowest), highest)
    return [Pin(max(lowest, -dry), min(highest, dry), floor)]


def is_frequent(survey: Survey, pin: Pin) -> bool:
    """Whether too many cells have the pin's value to patch them one by one."""
    return survey.count(pin.value) > max(_FEW_CELLS, survey.values.size // _FEW_SHARE)


def clamped(grid: Grid, pins: Sequence[Pin]) -> Grid:
    """With its ends drawn in: to a fence, or from just beyond zero so that dry cells reach it."""
    lowest, highest = ends = _ends(grid)
    for pin in pins:
        end = pin.value if pin.fence is None else pin.fence
        if pin.lowest <= lowest < end <= highest:
            lowest = end
        elif lowest <= end < highest <= pin.highest:
            highest = end
    if (lowest, highest) == ends:
        return grid
    lowest, highest = (to_pattern(end + 0, grid.dtype) for end in (lowest, highest))
    return replace(grid, lowest=lowest, highest=highest)
