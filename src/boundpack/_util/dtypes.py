"""The cell types, and their values as bit patterns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Number = int | float

# A type's place in this list is its code in a stream.
TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")


def type_code(dtype: DType) -> int:
    name = f"{dtype.kind}{dtype.itemsize}"
    if name not in TYPES:
        hint = "; compress the real and imaginary parts apart" if dtype.kind == "c" else ""
        raise TypeError(
            f"cannot compress dtype {dtype}: only float16 to float64, integers and bool{hint}"
        )
    return TYPES.index(name)


def working_type(dtype: DType) -> DType:
    """The type that the kernels see: in the host's byte order, and bytes for bool."""
    return np.dtype(f"{dtype.kind.replace('b', 'u')}{dtype.itemsize}")


def patterns(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}")


def from_pattern(pattern: int, dtype: DType) -> Number:
    value: Number = np.array(pattern, f"u{dtype.itemsize}").view(dtype).item()
    return value
