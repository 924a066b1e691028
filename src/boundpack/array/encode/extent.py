"""The range of an array's values, which range_error and psnr are measured against."""

import decimal
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from ..dtypes import Number
from .arithmetic import float_below
from .survey import Survey, lies_apart


def _ends(values: tuple[Number, ...]) -> tuple[Number, ...]:
    return (min(values), max(values)) if values else ()


@dataclass(frozen=True)
class Extent:
    """Of the finite values that are neither kept nor masked. `|` joins those of two parts."""

    ends: tuple[Number, ...] = ()
    usual: tuple[Number, ...] = ()  # the same, without what look like undeclared fill values

    @classmethod
    def of(cls, survey: Survey, find_fills: bool) -> Self:
        if survey.empty:
            return cls()
        ends = survey.lowest, survey.highest
        if find_fills:
            survey.set_apart_fills(0)
        varied = find_fills and not survey.empty and survey.lowest < survey.highest
        return cls(ends, (survey.lowest, survey.highest) if varied else ())

    def __or__(self, other: Self) -> Self:
        return type(self)(_ends(self.ends + other.ends), _ends(self.usual + other.usual))

    @property
    def width(self) -> Fraction:
        return Fraction(self.ends[1]) - Fraction(self.ends[0]) if self.ends else Fraction(0)

    def doubts(self, mode: str) -> list[str]:
        return [
            f"{value:g} looks like a fill value, yet it counts in the range that "
            f"{mode} is measured against; name it in keep= to leave it out"
            for value in reversed(self.ends)
            if self.usual and lies_apart(value, self.usual[0], self.usual[1], 100)
        ]

    def resolve(self, mode: str, bound: float) -> float:
        """The absolute error that a range_error comes to, or the RMSE of a psnr."""
        share = Fraction(bound) if mode == "range_error" else _amplitude(bound)
        return float_below(share * self.width)


def _amplitude(decibels: float) -> Fraction:
    """10^(-decibels / 20), in software, since libm differs between machines."""
    context = decimal.Context(prec=30)
    return Fraction(context.power(10, context.divide(decimal.Decimal(-min(decibels, 2e4)), 20)))
