"""The meaning of the arithmetic operations, on values held as 64-bit NumPy integers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .graph import Op, Type

Lanes = NDArray[np.int64]
_WORD = 2**32 - 1


def _multiply_high(a: Lanes, b: Lanes) -> Lanes:
    # An unsigned product may wrap 64 bits into the sign, but keeps its bits.
    return a * b >> 32


_MEANINGS: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.MULTIPLY_HIGH: _multiply_high,
    Op.MULTIPLY_FRACTION: lambda a, b: a * (b & 0xFFFF) + 2**14 >> 15,
    Op.DIVIDE: lambda a, b: a // np.maximum(b, 1),
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHIFT_LEFT: lambda a, b: a << (b & 31),
    Op.SHIFT_RIGHT: lambda a, b: a >> (b & 31),
    Op.MINIMUM: np.minimum,
    Op.MAXIMUM: np.maximum,
    Op.ABSOLUTE: np.abs,
    Op.BIT_LENGTH: lambda a: np.frexp(a & _WORD)[1],
    Op.BIT_COUNT: lambda a: np.bitwise_count(a & _WORD),
    Op.EQUAL: np.equal,
    Op.LESS: np.less,
    Op.SELECT: np.where,
    Op.CAST: lambda a: a,
}


def wrap(values: Lanes, kind: Type) -> Lanes:
    return (values - kind.low & kind.high - kind.low) + kind.low


def apply(op: Op, kind: Type, sources: Sequence[Lanes]) -> Lanes:
    return wrap(_MEANINGS[op](*sources).astype(np.int64), kind)


def fold(op: Op, kind: Type, sources: Sequence[int]) -> int:
    return int(apply(op, kind, [np.array([source], np.int64) for source in sources])[0])
