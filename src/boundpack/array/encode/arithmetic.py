"""Arithmetic that gives the same result on every machine, for whatever decides bytes.

It uses only integers and single IEEE operations: no libm, and no sums in an unspecified order.
"""

import math
import sys
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from ..dtypes import Array, DType

_LARGEST_FLOAT = Fraction(sys.float_info.max)


def log2(values: Any) -> Any:
    """Of a positive number or an array of them, to about five decimals."""
    mantissa, exponent = np.frexp(values) if isinstance(values, np.ndarray) else math.frexp(values)
    ratio = (mantissa - 0.7071067811865476) / (mantissa + 0.7071067811865476)
    square = ratio * ratio
    return exponent - 0.5 + ratio * (2.885390082 + square * (0.961796694 + square * 0.589))


def ordered_sum(values: Array) -> float:
    return float(values.cumsum()[-1]) if values.size else 0.0


def floor_log2(value: Fraction) -> int:
    top, bottom = value.as_integer_ratio()
    guess = top.bit_length() - bottom.bit_length()
    return guess - (top << max(-guess, 0) < bottom << max(guess, 0))


@cache
def power_of_two(exponent: int) -> Fraction:
    return Fraction(1 << exponent) if exponent >= 0 else Fraction(1, 1 << -exponent)


def truncate(value: Fraction, bits: int) -> Fraction:
    """A positive value, rounded down to so many significant bits."""
    unit = power_of_two(floor_log2(value) + 1 - bits)
    return value // unit * unit


def float_below(value: Fraction) -> float:
    """The largest finite float that is no more than a non-negative value."""
    nearest = float(min(value, _LARGEST_FLOAT))
    return math.nextafter(nearest, 0) if Fraction(nearest) > value else nearest


def spacing(magnitude: float, dtype: DType) -> Fraction:
    """The distance between a dtype's values at this magnitude."""
    if dtype.kind != "f":
        return Fraction(1)
    limits = np.finfo(dtype)
    exponent = math.frexp(magnitude)[1] - 1 if magnitude else limits.minexp
    return power_of_two(int(max(exponent, limits.minexp)) - int(limits.nmant))


def spread_places(count: int, total: int) -> Array:
    """Places below `total`, spread evenly but in step with no period; all, if there are few."""
    if total <= count:
        return np.arange(total)
    return np.sort(np.arange(1, count + 1) * 0x9E3779B9 % 2**32 * total >> 32)
