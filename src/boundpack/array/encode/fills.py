"""Tells a fill value that nobody declared from data."""

from collections.abc import Iterable

import numpy as np

from ..dtypes import Array, Number

_FAR, _CUSTOMARY_FAR = 8, 0.5  # times the range of the other values
_MOST_CODES = 8
_INTEGER_ENDS = {2**bits - less for bits in (7, 8, 15, 16, 31, 32) for less in (0, 1)}


def is_customary(value: Number) -> bool:
    """As fills are: all nines, as in -999 or 99.99, or an integer type's end."""
    digits = f"{abs(value):.6g}".replace(".", "")
    return abs(value) >= 9.9 and (set(digits) == {"9"} or abs(value) in _INTEGER_ENDS)


def fill_distance(value: Number) -> float:
    """How many times their range a fill must lie from the other values."""
    return _CUSTOMARY_FAR if is_customary(value) else _FAR


def lies_apart(value: Number, low: Number, high: Number, times: float, floor: float = 0) -> bool:
    """Whether a value is so many times further from a range than that is wide, or `floor`."""
    return max(value - high, low - value) > times * max(high - low, floor) > 0


def fill_codes(pieces: Iterable[Array], end: Number, centre: Number, floor: float) -> list[Number]:
    """A fill at an end of the range, and those beside it, as -9999 with -9998 or -8888.

    They are all that lie over half as far from the centre, if those are few and far from the rest.
    """
    codes, others, reach = {end}, [], abs(end / 2 - centre / 2)
    below, above = np.float64(centre - reach), np.float64(centre + reach)
    for piece in pieces:
        beyond = (piece < below) | (piece > above)
        codes.update(np.unique(piece[beyond])[: _MOST_CODES + 1].tolist())
        if len(codes) > _MOST_CODES:
            return []
        if len(rest := piece[~beyond]):
            others += [rest.min().item(), rest.max().item()]
    low, high = min(others, default=centre), max(others, default=centre)
    apart = all(lies_apart(code, low, high, _FAR, floor) for code in codes)
    return sorted(codes) if apart else []
