"""Unsigned 64-bit arithmetic on pairs of words, since WGSL has none."""

from dataclasses import dataclass

from .build import Operand, Value, bit_length, select
from .graph import Type


@dataclass(frozen=True, eq=False)
class Long:
    """Sums and products wrap. A shift's count must be from 0 to 63."""

    low: Value
    high: Value

    @staticmethod
    def of(low: Value, high: Operand = 0) -> "Long":
        upper = high if isinstance(high, Value) else low.builder.constant(high, Type.UINT)
        return Long(low.unsigned, upper.unsigned)

    def constant(self, number: int) -> "Long":
        """Another number of the same program."""
        return Long.of(self.low.builder.constant(number % 2**32, Type.UINT), number % 2**64 >> 32)

    def __add__(self, other: "Long") -> "Long":
        low = self.low + other.low
        return Long(low, self.high + other.high + (low < other.low).unsigned)

    def __sub__(self, other: "Long") -> "Long":
        return Long(self.low - other.low, self.high - other.high - (self.low < other.low).unsigned)

    def __neg__(self) -> "Long":
        return self.constant(0) - self

    def __mul__(self, other: "Long") -> "Long":
        crossed = self.low * other.high + self.high * other.low
        return Long(self.low * other.low, self.low.multiply_high(other.low) + crossed)

    def __xor__(self, other: "Long") -> "Long":
        return Long(self.low ^ other.low, self.high ^ other.high)

    def __lshift__(self, count: Value) -> "Long":
        low = self.low << count
        near = Long(low, self.high << count | self.low >> 1 >> 31 - count)
        return near.where(count < 32, Long(self.constant(0).low, low))

    def __rshift__(self, count: Value) -> "Long":
        high = self.high >> count
        near = Long(self.low >> count | self.high << 1 << 31 - count, high)
        return near.where(count < 32, Long.of(high))

    def __lt__(self, other: "Long") -> Value:
        return select(self.high == other.high, self.low < other.low, self.high < other.high)

    def equals(self, other: "Long") -> Value:
        return (self.low == other.low) & (self.high == other.high)

    def where(self, condition: Value, other: "Long") -> "Long":
        """This where the condition holds, and `other` elsewhere."""
        return Long(
            select(condition, self.low, other.low), select(condition, self.high, other.high)
        )

    def at_most(self, other: "Long") -> "Long":
        return other.where(other < self, self)

    def at_least(self, other: "Long") -> "Long":
        return other.where(self < other, self)

    def bit_length(self) -> Value:
        short = self.high == 0
        return bit_length(select(short, self.low, self.high)) + select(short, 0, 32)
