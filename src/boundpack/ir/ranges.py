"""The range of an operation's exact result, from the ranges of its sources."""

from collections.abc import Callable, Sequence
from operator import add, lshift, mul, rshift, sub
from typing import NamedTuple

from .graph import Op, Type


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def fits(self, kind: Type) -> bool:
        return kind.low <= self.low and self.high <= kind.high


def _corners(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    """For a function that is monotonic in each argument while the other stands still."""

    def spread(a: Range, b: Range) -> Range:
        results = [function(x, y) for x in a for y in b]
        return Range(min(results), max(results))

    return spread


def _shift(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    def spread(value: Range, count: Range) -> Range:
        wraps = count.low >> 5 != count.high >> 5
        counts = Range(0, 31) if wraps else Range(count.low & 31, count.high & 31)
        return _corners(function)(value, counts)

    return spread


def _fraction(a: Range, b: Range) -> Range:
    factor = b if b.low >= 0 and b.high <= 0xFFFF else Range(0, 0xFFFF)
    return _corners(lambda a, b: a * b + 2**14 >> 15)(a, factor)


def _any_bits(a: Range, b: Range) -> Range:
    """All that has no more bits than the widest end."""
    low, high = a | b
    size = 1 << max(high, ~low, 0).bit_length()
    return Range(-size if low < 0 else 0, size - 1)


def _and(a: Range, b: Range) -> Range:
    masks = [side.high for side in (a, b) if side.low >= 0]
    return Range(0, min(masks)) if masks else _any_bits(a, b)


def _absolute(a: Range) -> Range:
    return Range(max(a.low, -a.high, 0), max(a.high, -a.low))


def _bit_length(a: Range) -> Range:
    return Range(0, 32) if a.low < 0 else Range(a.low.bit_length(), a.high.bit_length())


def _select(condition: Range, chosen: Range, other: Range) -> Range:
    return chosen if condition.low else chosen | other if condition.high else other


_RULES: dict[Op, Callable[..., Range]] = {
    Op.ADD: _corners(add),
    Op.SUBTRACT: _corners(sub),
    Op.MULTIPLY: _corners(mul),
    Op.MULTIPLY_HIGH: _corners(lambda a, b: a * b >> 32),
    Op.MULTIPLY_FRACTION: _fraction,
    Op.DIVIDE: _corners(lambda a, b: a // max(b, 1)),
    Op.AND: _and,
    Op.OR: _any_bits,
    Op.XOR: _any_bits,
    Op.SHIFT_LEFT: _shift(lshift),
    Op.SHIFT_RIGHT: _shift(rshift),
    Op.MINIMUM: _corners(min),
    Op.MAXIMUM: _corners(max),
    Op.ABSOLUTE: _absolute,
    Op.BIT_LENGTH: _bit_length,
    Op.BIT_COUNT: lambda a: Range(0, _bit_length(a).high),
    Op.EQUAL: lambda a, b: Range(0, int(a.low <= b.high and b.low <= a.high)),
    Op.LESS: _corners(lambda a, b: int(a < b)),
    Op.SELECT: _select,
    Op.CAST: lambda a: a,
}


def exact_range(op: Op, sources: Sequence[Range]) -> Range:
    """Before any wrapping."""
    return _RULES[op](*sources)
