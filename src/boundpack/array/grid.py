"""The grid that maps a part's integers to its values."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, Self

from .. import _native
from ..binary import Reader, Writer
from ..errors import expect
from .dtypes import DType, from_pattern

EXACT_LIMIT = 1 << 53  # a linear grid's multiples stay below this
LEAST_EXPONENT, MOST_EXPONENT = -1074, 970
MOST_NARROW = (1 << 31) - 1  # the last point that one word can number
MOST_SUBSTITUTES = 128


@dataclass(frozen=True)
class Grid:
    """Point n, from 0 to `last`, is origin + n * step.

    On a linear grid that is multiplied by 2^exponent and rounded to the dtype. Otherwise it is a
    bit pattern: a float's magnitude, or a 64-bit integer. The result is clamped to the range from
    `lowest` to `highest`, and then kept values are replaced. Values are given as bit patterns.
    """

    dtype: DType
    linear: bool
    origin: int
    step: int
    exponent: int
    last: int
    lowest: int
    highest: int
    low_bits: int = 0  # of n, kept in a second word
    substitutes: tuple[tuple[int, int], ...] = ()
    correction: int = 0  # points per unit of correction

    @property
    def has_signs(self) -> bool:
        return not self.linear and self.dtype.kind == "f"

    @property
    def words(self) -> int:
        """How many integers a cell has: n or its high bits, then its low bits, then the sign."""
        return 1 + (self.low_bits > 0) + self.has_signs

    def native(self) -> Any:
        return _native.Grid(
            self.dtype.kind,
            self.dtype.itemsize,
            self.linear,
            self.origin % 2**64,
            self.step,
            self.exponent,
            self.last,
            self.low_bits,
            self.lowest,
            self.highest,
            self.substitutes,
            self.correction,
        )

    def is_exact(self) -> bool:
        """Whether a linear grid is within the format's limits."""
        end = self.origin + self.last * self.step
        return (
            max(abs(self.origin), abs(end), end - self.origin, self.step) < EXACT_LIMIT
            and LEAST_EXPONENT <= self.exponent <= MOST_EXPONENT
        )

    def write(self, writer: Writer) -> None:
        writer.unsigned(2 * self.low_bits + self.linear, self.step, self.last, self.correction)
        if self.linear:
            writer.signed(self.origin, self.exponent)
        else:
            writer.unsigned(self.origin % 2**64)
        writer.unsigned(len(self.substitutes))
        for pattern in (self.lowest, self.highest, *(p for pair in self.substitutes for p in pair)):
            writer.fixed(pattern, self.dtype.itemsize)

    @classmethod
    def read(cls, reader: Reader, dtype: DType) -> Self:
        low_bits, linear = divmod(reader.unsigned(65), 2)
        step = reader.unsigned(least=1)
        last = reader.unsigned((1 << 32 + low_bits) - 1 if low_bits else MOST_NARROW)
        correction = reader.unsigned(MOST_NARROW)
        origin, exponent = (reader.signed(), reader.signed()) if linear else (reader.unsigned(), 0)
        count, size = reader.unsigned(MOST_SUBSTITUTES), dtype.itemsize
        lowest, highest = reader.fixed(size), reader.fixed(size)
        substitutes = tuple((reader.fixed(size), reader.fixed(size)) for _ in range(count))
        grid = cls(
            dtype, bool(linear), origin, step, exponent, last, lowest, highest,
            low_bits, substitutes, correction,
        )  # fmt: skip
        low, high = from_pattern(lowest, dtype), from_pattern(highest, dtype)
        expect(isfinite(low) and isfinite(high) and low <= high, "a grid has no range")
        if linear:
            expect(grid.is_exact(), "a grid is out of range")
            if dtype.kind == "f":
                expect(1 << 8 * size - 1 not in (lowest, highest), "a grid ends at minus zero")
            else:
                expect(max(-low, high) < EXACT_LIMIT, "a grid is out of range")
        return grid
