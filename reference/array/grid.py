"""Section "Grid", in Python's unbounded integers."""

from typing import Any

import numpy as np

from .fields import Fields, Ints

_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def _shift_to_even(number: int, shift: int) -> int:
    """number / 2^shift, rounded to nearest, ties to even."""
    if shift <= 0:
        return number << -shift
    return number + (1 << shift - 1) - 1 + (number >> shift & 1) >> shift


class Grid:
    """Values are handled as keys: integers that sort as the values do."""

    def __init__(self, fields: Fields, dtype: np.dtype[Any]) -> None:
        self._mantissa, self._size = _MANTISSA_BITS.get(dtype.name, 0), dtype.itemsize
        self.is_float = self._mantissa > 0
        self._kind = "f" if self._mantissa else dtype.kind
        self._sign = 1 << 8 * self._size - 1
        self._low_bits, self._linear = divmod(fields.unsigned(), 2)
        self._step, self.last, self.correction = (fields.unsigned() for _ in range(3))
        self._origin = fields.signed() if self._linear else fields.unsigned()
        self._exponent = fields.signed() if self._linear else 0
        count = fields.unsigned()
        self._lowest, self._highest = (self._key(fields.fixed(self._size)) for _ in range(2))
        self._substitutes = [[fields.fixed(self._size) for _ in range(2)] for _ in range(count)]
        self._has_signs = self._kind == "f" and not self._linear
        self.words = 1 + (self._low_bits > 0) + self._has_signs

    def patterns(self, words: list[Ints]) -> Ints:
        cells = zip(*(word.ravel().tolist() for word in words))
        return np.array([self._pattern(*cell) for cell in cells], np.uint64).reshape(words[0].shape)

    def _pattern(self, high: int, *others: int) -> int:
        point = max(high, 0)
        if self._low_bits:
            point = ((high % 2**32 << self._low_bits) + others[0] % 2**32) % 2**64
        number = self._origin + min(point, self.last) * self._step
        if not self._linear:
            flip = self._sign if self._has_signs and others[-1] % 2 else 0
            key = self._key(number % (2 * self._sign) ^ flip)
        elif self._kind == "f":
            key = self._float_key(number, self._exponent)
        else:
            key = _shift_to_even(number, -self._exponent)
        key = min(max(key, self._lowest), self._highest)
        pattern = self._sign - 1 - key if self._kind == "f" and key < 0 else key % (2 * self._sign)
        for old, new in self._substitutes:
            pattern = new if pattern == old else pattern
        return pattern

    def nearest(self, value: float) -> int:
        """The pattern of a float type's nearest value."""
        number, denominator = abs(value).as_integer_ratio()
        infinity = self._sign - (1 << self._mantissa)
        magnitude = self._float_key(number, 1 - denominator.bit_length())
        return min(magnitude, infinity) + self._sign * (value < 0)

    def _key(self, pattern: int) -> int:
        if pattern < self._sign or self._kind == "u":
            return pattern
        return self._sign - 1 - pattern if self._kind == "f" else pattern - 2 * self._sign

    def _float_key(self, number: int, exponent: int) -> int:
        """An overflow gives a key beyond the finite ones, which the clamp takes care of."""
        if number == 0:
            return 0
        mantissa = self._mantissa
        finest = 2 - (1 << 8 * self._size - mantissa - 2) - mantissa  # the subnormals' exponent
        unit = max(abs(number).bit_length() + exponent - mantissa - 1, finest)
        magnitude = (unit - finest << mantissa) + _shift_to_even(abs(number), unit - exponent)
        return magnitude if number > 0 else -1 - magnitude
