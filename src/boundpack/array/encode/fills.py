"""Tells a fill value that nobody declared from data."""

from ..dtypes import Number

_INTEGER_ENDS = {2**bits - less for bits in (7, 8, 15, 16, 31, 32) for less in (0, 1)}


def fill_distance(value: Number) -> float:
    """How many times their range a fill must lie from the other values.

    Less for those that people choose: all nines, as in -999 or 99.99, or an integer type's end.
    """
    digits = f"{abs(value):.6g}".replace(".", "")
    customary = abs(value) >= 9.9 and (set(digits) == {"9"} or abs(value) in _INTEGER_ENDS)
    return 0.5 if customary else 8


def lies_apart(value: Number, low: Number, high: Number, times: float, floor: float = 0) -> bool:
    """Whether a value is so many times further from a range than that is wide, or `floor`."""
    return max(value - high, low - value) > times * max(high - low, floor) > 0
