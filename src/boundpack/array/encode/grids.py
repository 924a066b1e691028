"""Builds the grid for a bound. Whatever a grid misses is found and fixed later, by the check."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ..dtypes import DType, Number, from_pattern, patterns, to_pattern
from ..grid import MOST_NARROW, Grid
from .arithmetic import float_below, floor_log2, power_of_two, spacing, truncate
from .pins import Pin
from .source_grid import SourceGrid, unused_bits
from .survey import Survey

_HALF = Fraction(1, 2)
_PHASES = 8
_PHASE_PAIRS = 1024  # of neighbours, to look at
_MOST_REACH = 1 << 62  # of an integer lattice, whose step must fit 64 bits
_MOST_LINEAR_INTEGER = 1 << 50  # below it, the quantiser's doubles find the right cell

# Lifting needs seven bits of headroom in a word, and a coefficient's step some finer points.
_MOST_WAVELET_POINTS = 1 << 24
_POINTS_PER_STEP = (64, 32, 16)
_PUSH = Fraction(3, 8)  # steps beyond an end of the range
_SHIFT_BITS = 10  # of a step, to which a shift is exact


def constant_grid(survey: Survey, value: Number) -> Grid:
    """One point: clamping alone makes the value."""
    pattern = to_pattern(value + 0, survey.dtype)
    linear = survey.dtype.kind == "f" or abs(value) < _MOST_LINEAR_INTEGER
    return Grid(survey.dtype, linear, 0, 1, 0, 0, pattern, pattern)


def even_grid(
    survey: Survey,
    step: Fraction,
    phase: Fraction,
    span: tuple[Number, Number] | None = None,
    margins: tuple[int, int] = (0, 0),
) -> Grid | None:
    """The points phase + n * step that `span` needs, and if it is linear, more at each end.

    None if the format cannot hold them. Both numbers are binary fractions.
    """
    dtype, (lowest, highest) = survey.dtype, span or (survey.lowest, survey.highest)
    linear = dtype.kind == "f" or not _needs_patterns(lowest, highest, step)
    first = math.floor((Fraction(lowest) - phase) / step + _HALF) - margins[0] * linear
    last = math.floor((Fraction(highest) - phase) / step + _HALF) + margins[1] * linear - first
    origin = phase + first * step
    ends = to_pattern(lowest + 0, dtype), to_pattern(highest + 0, dtype)
    if not linear:
        if origin.denominator > 1 or step.denominator > 1 or max(int(step), last) >= 2**64:
            return None
        grid = Grid(dtype, False, int(origin), int(step), 0, last, *ends)
    else:
        exponent = min(_lowest_bit(number) for number in (step, origin) if number)
        unit = power_of_two(exponent := min(exponent, 900))
        grid = Grid(dtype, True, int(origin / unit), int(step / unit), exponent, last, *ends)
        if not grid.is_exact():
            return None
    return _split(grid, survey, step)


def _needs_patterns(lowest: Number, highest: Number, step: Fraction) -> bool:
    """Whether integers are too long for a linear grid."""
    magnitude: Number = max(-lowest, highest)
    return Fraction(magnitude) + step >= _MOST_LINEAR_INTEGER


def _lowest_bit(number: Fraction) -> int:
    return (number.numerator & -number.numerator).bit_length() - number.denominator.bit_length()


def _split(grid: Grid, survey: Survey, step: Fraction) -> Grid:
    """Gives a long grid two words, the high one with differences that a predictor can sum."""
    if grid.last <= MOST_NARROW:
        return grid
    if grid.linear:
        changes = np.abs(np.diff(survey.pairs.astype(np.float64) / 2, axis=0))[0]
    else:
        bits = patterns(survey.pairs).astype(np.uint64) << np.uint64(grid.has_signs)
        changes = (bits.max(axis=0) - bits.min(axis=0)) >> np.uint64(1 + grid.has_signs)
    typical = 2 * Fraction(np.sort(changes)[len(changes) // 2].item() if len(changes) else 0) / step
    low_bits = max(grid.last.bit_length() - 31, int(typical).bit_length() - 16)
    return replace(grid, low_bits=min(low_bits, 32))


def with_phases_apart(grid: Grid, survey: Survey) -> Grid:
    """Planes that were rounded from origins of their own, as in GRIB, share only a fine grid.

    Its points' low bits are then constant along a row, and cost nothing in a word of their own.
    """
    if (
        not grid.linear
        or survey.dtype.kind != "f"
        or survey.values.size == math.prod(survey.values.shape[-2:])
    ):
        return grid
    pairs = survey.pairs[:, :: 1 + survey.pairs.shape[1] // _PHASE_PAIRS].astype(np.float64)
    rises = np.rint(np.ldexp(pairs[1] - pairs[0], -grid.exponent) / grid.step).astype(np.int64)
    if np.count_nonzero(rises) < _PHASE_PAIRS // 16:
        return grid
    bits = int(np.bitwise_or.reduce(rises))
    shared = min((bits & -bits).bit_length() - 1, 32)
    return replace(grid, low_bits=shared) if shared > grid.low_bits else grid


def pattern_grid(survey: Survey, share: float = 0.0) -> Grid:
    """Floats' magnitudes in even steps of their bit patterns, within `share` of each value."""
    limits, magnitude = np.finfo(survey.dtype), (1 << 8 * survey.dtype.itemsize - 1) - 1
    unit = 1 << unused_bits(survey)
    # A step up may cross into the next binade, whose patterns lie twice as far apart.
    safe = Fraction(share) * (1 - Fraction(1, 2**40))
    reach = max(safe / (1 + safe), safe / 2) * 2 ** int(limits.nmant) // unit
    step = (2 * reach + 1) * unit
    largest = max(pattern & magnitude for pattern in survey.extremes)
    last = (largest - survey.smallest + step // 2) // step
    grid = Grid(survey.dtype, False, survey.smallest, step, 0, last, *survey.extremes)
    return _split(grid, survey, Fraction(step))


def source_reach(survey: Survey, source: SourceGrid, bound: Fraction) -> int:
    """How many of the source's steps a value may move. Negative if rounding alone is too much."""
    # Points finer than the largest values' spacing get rounded.
    rounding = spacing(max(-survey.lowest, survey.highest), survey.dtype)
    return (bound - (source.slack or rounding / 2 * (source.step < rounding))) // source.step


def lattice_grid(
    survey: Survey, bound: float, source: SourceGrid | None, anchor: Number | None
) -> Grid | None:
    """The widest step for the bound whose points the dtype holds exactly, with one at `anchor`.

    A point beyond each end of the range, which the clamp draws in, gives that end exactly.
    """
    reach, magnitude = Fraction(bound), max(-survey.lowest, survey.highest)
    if survey.dtype.kind != "f":
        reach = min(reach, Fraction(min(survey.highest - survey.lowest, _MOST_REACH)))
        source = source or SourceGrid(Fraction(1), Fraction(0))
        step, unit = Fraction(2 * math.floor(reach) + 1), Fraction(1)
    else:
        coarse = power_of_two(floor_log2(2 * reach))
        unit = min(max(spacing(magnitude, survey.dtype), coarse / 2**10), coarse)
        step = 2 * reach // unit * unit
    base = Fraction(0)
    if source and (steps := source_reach(survey, source, reach)) >= 0:
        # An odd multiple gives each cell as many source values, which is worth a shorter step.
        odd = (2 * steps + 1) * source.step
        if odd > step * Fraction(15, 16) or survey.dtype.kind != "f":
            step, unit, base = odd, source.step, source.phase
    phase = _quietest_phase(survey, step) if anchor is None else Fraction(anchor)
    phase = base + (phase - base) // unit * unit
    return even_grid(survey, step, phase, span_for(survey, step), margins=(1, 1))


def span_for(survey: Survey, step: Fraction) -> tuple[Number, Number] | None:
    """The bulk of the values, if a few far ones would make the grid long. Those get patched."""
    if Fraction(survey.highest) - Fraction(survey.lowest) < step * MOST_NARROW:
        return None
    sample = survey.sample
    low, high = sample[[len(sample) // 200, -1 - len(sample) // 200]].tolist()
    if Fraction(high) - Fraction(low) > step * 2**20:
        return None
    low = max(Fraction(low) - step * 2**20, Fraction(survey.lowest))
    high = min(Fraction(high) + step * 2**20, Fraction(survey.highest))
    number = float if survey.dtype.kind == "f" else int
    lowest, highest = np.array([number(low), number(high)], survey.dtype).tolist()
    return lowest, highest


def common_value(survey: Survey) -> Number | None:
    """A value that many cells share, such as a background, should stay as it is."""
    sample, share = survey.sample, max(len(survey.sample) // 8, 1)
    common = sample[share:][sample[share:] == sample[:-share]]
    return common[0].item() if len(common) else None


def shifted(grid: Grid, points: Fraction) -> Grid | None:
    """A linear grid with its origin moved by about so many points, if the format holds that."""
    finer = max(_SHIFT_BITS - grid.step.bit_length(), 0)
    step, origin = grid.step << finer, grid.origin << finer
    origin += round(points * step)
    moved = replace(grid, origin=origin, step=step, exponent=grid.exponent - finer)
    return moved if grid.linear and moved.is_exact() else None


def _quietest_phase(survey: Survey, step: Fraction) -> Fraction:
    """A point of the lattice that makes neighbours differ least often."""
    first = survey.sample[0].item()
    phase = Fraction(first)
    if Fraction(survey.highest) - Fraction(survey.lowest) < step * 2**14:
        with np.errstate(all="ignore"):
            heights = (survey.pairs.astype(np.float64) - first) / float_below(step)
        if np.isfinite(heights).all():
            cells = np.floor(heights + np.arange(_PHASES)[:, None, None] / _PHASES + 2.0**-10)
            crossings = np.minimum(np.abs(cells[:, 0] - cells[:, 1]), 2).astype(int).sum(axis=1)
            phase += step * (_HALF - Fraction(int(crossings.argmin()), _PHASES))
    return phase


def wavelet_grid(
    survey: Survey, pins: Sequence[Pin], step: Fraction, bound: float | None
) -> tuple[Grid, int] | None:
    """A fine grid, and how many of its points make up `step`; None without headroom."""
    extent = Fraction(survey.highest) - Fraction(survey.lowest)
    # Pinned cells go beyond the ends, so that the clamp takes most of their ringing away.
    below = any(pin.lowest <= survey.lowest for pin in pins)
    above = any(pin.highest >= survey.highest for pin in pins)
    for points in _POINTS_PER_STEP:
        # A power of two converts fastest, but a search for an RMSE needs finer control.
        unit = truncate(step / points, 1 if bound else 11)
        margin = round(step * _PUSH / unit)
        if extent / unit < _MOST_WAVELET_POINTS - 2 - 2 * margin:
            grid = even_grid(survey, unit, Fraction(0), margins=(margin * below, margin * above))
            if grid is None or not grid.linear:
                return None
            # Anything up to twice the bound would do; less leaves a smaller error behind.
            correction = int(
                (Fraction(bound) * Fraction(7, 4) if bound else step * bool(pins)) / unit
            )
            return replace(grid, correction=correction), round(step / unit)
    return None


def with_substitutes(grid: Grid, kept: Sequence[int], bound: float) -> Grid:
    """Names a neighbour for each kept value that the grid could produce."""
    dtype = grid.dtype
    lowest, highest = from_pattern(grid.lowest, dtype), from_pattern(grid.highest, dtype)
    values = [from_pattern(pattern, dtype) for pattern in kept]
    substitutes = []
    for pattern, value in zip(kept, values):
        if not lowest <= value <= highest:
            continue
        # Upwards, unless the values from there to the end of the range are all kept.
        for direction in (1, -1):
            neighbour, room = value, min(bound / 2**13, highest if direction > 0 else 0)
            while neighbour in values:
                neighbour = _neighbour(neighbour, direction, dtype, room)
            if lowest <= neighbour <= highest:
                substitutes.append((pattern, to_pattern(neighbour, dtype)))
                break
    return replace(grid, substitutes=tuple(substitutes))


def _neighbour(value: Number, direction: int, dtype: DType, room: float) -> Number:
    if dtype.kind != "f":
        return value + direction
    # Hardware that flushes subnormals would take the very next float for zero.
    if value == 0 and (normal := float(np.finfo(dtype).smallest_normal)) <= room:
        return normal
    with np.errstate(all="ignore"):
        return float(np.nextafter(dtype.type(value), dtype.type(direction * np.inf)))
