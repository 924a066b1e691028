"""Finds the grid that data were rounded to before they came here: integers, decimals, packing."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from .arithmetic import floor_log2, ordered_sum, power_of_two, spacing, truncate
from .survey import Survey

_FEWEST_VALUES = 8  # to believe in a grid that the values only come close to


class SourceGrid(NamedTuple):
    """A sample's values lie within `slack` of phase + n * step."""

    step: Fraction
    phase: Fraction
    slack: Fraction = Fraction(0)


def pattern_spacing(survey: Survey) -> float:
    """The mean log2 of the distance between the bit patterns that a float part uses."""
    exponents = np.frexp(survey.sample[survey.sample != 0].astype(np.float64))[1]
    limits = np.finfo(survey.dtype)
    total = int(np.maximum(exponents, limits.minexp + 1).sum(dtype=np.int64))
    mean = total / len(exponents) if len(exponents) else limits.minexp + 1
    return float(mean - 1 - limits.nmant + unused_bits(survey))


def unused_bits(survey: Survey) -> int:
    """How many low mantissa bits are zero in every ordinary cell."""
    bits = survey.all_bits | 1 << int(np.finfo(survey.dtype).nmant)
    return (bits & -bits).bit_length() - 1


def find_source_grid(survey: Survey) -> SourceGrid | None:
    """Only a grid that is about as coarse as the floats themselves, or coarser, counts."""
    ends = np.array([survey.lowest, survey.highest], survey.dtype)
    values = np.unique(np.concatenate([survey.sample, ends]))
    if survey.dtype.kind != "f":
        steps = np.diff(values.astype(np.uint64))
        divisor = int(np.gcd.reduce(steps)) if len(values) >= _FEWEST_VALUES else 1
        return SourceGrid(Fraction(divisor), Fraction(survey.lowest))
    if len(values) < 2 or max(-survey.lowest, survey.highest) > 2.0**1000:
        return None
    values, floats = values.astype(np.float64), pattern_spacing(survey)
    exact, near = _exact_grid(values), _near_grid(values, survey)
    if (
        near
        and floor_log2(near.step) > max(floats, floor_log2(exact.step) if exact else floats) + 3
    ):
        return near
    return exact if exact and floor_log2(exact.step) >= floats - 0.3 else None


def through_zero(source: SourceGrid | None) -> SourceGrid | None:
    """With a point exactly at zero, if one is that close to it."""
    if source and min(source.phase % source.step, -source.phase % source.step) <= source.slack:
        return source._replace(phase=Fraction(0))
    return source


def _exact_grid(values: Array) -> SourceGrid | None:
    mantissas, exponents = np.frexp(values[values != 0])
    whole = (mantissas * 2.0**53).astype(np.int64)
    unit = int((np.frexp(whole & -whole)[1] + exponents).min()) - 54
    if int(exponents.max()) - unit > 52:
        return None
    steps = np.diff(np.ldexp(values, -unit).astype(np.int64))
    divisor = int(np.gcd.reduce(steps)) if len(values) >= _FEWEST_VALUES else 1
    return SourceGrid(divisor * power_of_two(unit), Fraction(values[0]))


def _near_grid(values: Array, survey: Survey) -> SourceGrid | None:
    if len(values) < _FEWEST_VALUES:
        return None
    magnitude = float(max(-values[0], values[-1]))
    noise = float(spacing(magnitude, survey.dtype) * 2 ** unused_bits(survey))
    gaps = np.diff(values)
    shortest = np.sort(gaps)[:2]
    # Data that were packed twice, or sampled thinly, have no gap of a single step.
    for steps in range(1, 17):
        step = float(shortest[0]) / steps
        if step < max(6 * noise, 2.0**-900) or values[-1] - values[0] > 2.0**40 * step:
            break
        if steps > 1 and shortest[1] > shortest[0] + 2 * noise:
            break  # on such a grid, the shortest gap would come up again
        if grid := _fit_grid(values, gaps, step, steps, magnitude, noise):
            return grid
    return None


def _fit_grid(
    values: Array, gaps: Array, step: float, steps: int, magnitude: float, noise: float
) -> SourceGrid | None:
    """`step` is the shortest gap over `steps`."""
    # The step is known only roughly at first, so each round admits longer gaps.
    reach = steps + 0.4
    for _ in range(12):
        short = gaps[gaps < reach * step]
        step = ordered_sum(short) / ordered_sum(np.rint(short / step))
        if np.abs(short / step - np.rint(short / step)).max() > 0.4:
            return None
        if len(short) == len(gaps):
            break
        reach *= 3
    counts = np.concatenate([[0], np.rint(gaps / step).cumsum()])
    if counts[-1] > 2**31 or step * counts[-1] < (values[-1] - values[0]) / 2:
        return None
    centred, heights = counts - ordered_sum(counts) / len(counts), (values - values[0]) / step
    step *= ordered_sum(centred * heights) / ordered_sum(centred * centred)
    misfit = values - values[0] - counts * step
    offset = ordered_sum(misfit) / len(misfit)
    worst = float(np.abs(misfit - offset).max())
    # The fit's own doubles add some noise.
    if worst > min(4 * noise + magnitude * 2.0**-44, step / 4):
        return None
    # The finest unit that keeps every point below 2^53 of it, with room for the end cells.
    unit = power_of_two(math.frexp(magnitude)[1] - 51)
    return SourceGrid(
        round(Fraction(step) / unit) * unit,
        round((Fraction(values[0]) + Fraction(offset)) / unit) * unit,
        truncate(Fraction(2 * worst + noise) + unit * int(counts[-1]), 8),
    )
