"""Finds the symbol that a slot belongs to, under a mixture of two logistic distributions."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ...ir import Builder, Value, bit_length, clamp, minimum, select
from .cell import SLOTS

# A symbol is a bin of values. Those far from the centre are wider, by this many raw bits.
_OUTWARD_BITS = [0] * 14 + [1] * 6 + [2] * 4 + [3, 3, 4, 5, 7, 9, 11, 13]
_BITS = _OUTWARD_BITS[::-1] + _OUTWARD_BITS
_EDGES = list(
    accumulate(
        (1 << bits for bits in _BITS[:-1]), initial=-sum(1 << bits for bits in _OUTWARD_BITS)
    )
)
_MIDDLE = 1024  # of the logistic table, which has 64 entries for each doubling of the odds


class Component(NamedTuple):
    position: Value  # from the prediction, in 64ths
    log_width: Value  # of the eighths in which the odds double; in 256ths


def _bulge(fraction: Value) -> Value:
    """How far log2(1 + f) lies above f, in 256ths."""
    return fraction * (256 - fraction) * 88 >> 16


def logarithm(number: Value) -> Value:
    """To base 2 and in 256ths, of a number from 1 to 2^23 - 1."""
    octave = bit_length(number) - 1
    fraction = number << 8 >> octave & 255
    return _bulge(fraction) + fraction + (octave << 8)


def _power(exponent: Value) -> Value:
    fraction = exponent & 255
    return fraction - _bulge(fraction) + 256 << (exponent >> 8) >> 8


def _logistic_table() -> list[int]:
    # (93 / 92)^64 is nearly 2.
    odds = [(93**i * 92**_MIDDLE, 92**i * 93**_MIDDLE) for i in range(2 * _MIDDLE)]
    return [(2 * (SLOTS - 1) * a + a + b) // (2 * (a + b)) for a, b in odds]


def find_symbol(
    builder: Builder, slot: Value, components: Sequence[Component], odds: Value
) -> tuple[Value, Value, Value, Value]:
    """Its start, end, base and bits. `odds` is log2 of those on the first component, in 256ths."""
    table = builder.table(_logistic_table())

    def logistic(index: Value) -> Value:
        return table(minimum(index, 2 * _MIDDLE - 1))

    first_share = logistic((odds >> 2) + _MIDDLE)
    shares = first_share, SLOTS - 1 - first_share
    # The bins are centred on the heavier component, and about five make its standard deviation.
    heavier = Component(*(select(odds < 0, second, first) for first, second in zip(*components)))
    centre, shift = heavier.position + 32 >> 6, clamp(heavier.log_width - 896 >> 8, 0, 16)
    slopes, offsets = [], []
    for position, log_width in components:
        slopes.append(slope := _power(clamp((shift + 15 << 8) - log_width, 0, 17 * 256 - 1)))
        distance = clamp(position - (centre << 6) + 32 >> shift, -(1 << 18), 1 << 18)
        offsets.append((distance << 12).multiply_high(slope << 14) - (64 * _MIDDLE + 32))

    def slots_before(edge: Value) -> Value:
        first, second = (
            logistic(edge * slope - offset >> 6) * share
            for slope, offset, share in zip(slopes, offsets, shares)
        )
        return (first + second >> 15) + 1

    symbol, start, end = map(builder.constant, (0, 1, SLOTS))
    for half in (32, 16, 8, 4, 2, 1):
        # `symbol` has the bits that are known so far. Short tables are the quicker to read.
        bound = slots_before(builder.table(_EDGES[half :: 2 * half])(symbol))
        earlier = slot < bound
        start, end = select(earlier, start, bound), select(earlier, bound, end)
        symbol = select(earlier, 0, 1) + symbol + symbol
    found = builder.table([edge << 4 | bits for edge, bits in zip(_EDGES, _BITS)])(symbol)
    return start, end, (found >> 4 << shift) + centre, (found & 15) + shift
