"""The range of an array's values, which range_error and psnr are measured against."""

import decimal
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Self

from ..dtypes import Number
from .arithmetic import float_below
from .fills import fill_distance, lies_apart
from .survey import Survey

_MOST_LOOSE = 8  # values that wait for a range to be judged by


@dataclass(frozen=True)
class Extent:
    """Of the finite values that are not kept, masked or a fill. `|` joins those of two parts.

    What looks like a fill in one part may be data beside another's, so it stays in doubt.
    """

    bulk: tuple[Number, ...] = ()  # the ends of what is surely data
    doubtful: tuple[Number, ...] = ()  # sorted

    @classmethod
    def of(cls, survey: Survey) -> Self:
        fills = survey.set_apart_fills(0)
        if survey.empty:
            return cls((), tuple(sorted(fills)))
        ends = survey.lowest, survey.highest
        # Of one or two values, any may be a fill.
        if not survey.has_three_values:
            return cls((), tuple(sorted({*fills, *ends})))
        return cls(ends, tuple(sorted(fills)))

    def __or__(self, other: Self) -> Self:
        bulk, doubtful = self.bulk + other.bulk, sorted({*self.doubtful, *other.doubtful})
        if not bulk and len(doubtful) <= _MOST_LOOSE:
            return type(self)((), tuple(doubtful))
        return type(self)(*_settled(bulk, doubtful))

    @property
    def ends(self) -> tuple[Number, ...]:
        """The lowest and highest value, or nothing."""
        return _settled(self.bulk, list(self.doubtful))[0]

    @property
    def width(self) -> Fraction:
        return Fraction(ends[1]) - Fraction(ends[0]) if (ends := self.ends) else Fraction(0)

    def resolve(self, mode: str, bound: float) -> float:
        """The absolute error that a range_error comes to, or the RMSE of a psnr."""
        share = Fraction(bound) if mode == "range_error" else _amplitude(bound)
        return float_below(share * self.width)


def _settled(
    bulk: tuple[Number, ...], doubtful: list[Number]
) -> tuple[tuple[Number, ...], tuple[Number, ...]]:
    """Widens the range by every doubtful value that does not lie apart from it."""
    bulk = bulk or min(pairwise(doubtful), key=lambda it: it[1] - it[0], default=tuple(doubtful))
    while bulk:
        low, high = min(bulk), max(bulk)
        apart = [it for it in doubtful if lies_apart(it, low, high, fill_distance(it))]
        if len(apart) == len(doubtful):
            return (low, high), tuple(apart)
        bulk, doubtful = (low, high, *(it for it in doubtful if it not in apart)), apart
    return (), ()


def _amplitude(decibels: float) -> Fraction:
    """10^(-decibels / 20), in software, since libm differs between machines."""
    context = decimal.Context(prec=30)
    return Fraction(context.power(10, context.divide(decimal.Decimal(-min(decibels, 2e4)), 20)))
