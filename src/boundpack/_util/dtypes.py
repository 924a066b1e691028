"""The cell types, and their values as bit patterns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .bfloat16 import bfloat16, is_bfloat16

Array = NDArray[Any]
DType = np.dtype[Any]
Number = int | float

# A type's place in these two lists is its code in a stream. Version 1 has only the first.
TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1")
_ALL_TYPES = (*TYPES, "bfloat16", "c8", "c16", "M8", "m8")
_TIME_BASES = ("generic", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as")


def type_code(dtype: DType) -> int:
    name = "bfloat16" if is_bfloat16(dtype) else f"{dtype.kind}{dtype.itemsize}"
    if name not in _ALL_TYPES:
        raise TypeError(
            f"cannot compress dtype {dtype}: only floats of up to 64 bits, complex numbers of "
            "those, integers, bool and times"
        )
    return _ALL_TYPES.index(name)


def time_unit(dtype: DType) -> tuple[int, int]:
    """As a stream records it."""
    base, count = np.datetime_data(dtype) if dtype.kind in "mM" else ("generic", 0)
    return _TIME_BASES.index(base), count


def type_of(code: int, big_endian: bool, base: int = 0, count: int = 0) -> DType:
    if (name := _ALL_TYPES[code]) == "bfloat16":
        return bfloat16()
    return np.dtype("<>"[big_endian] + name + (f"[{count}{_TIME_BASES[base]}]" if base else ""))


def working_type(dtype: DType) -> DType:
    """One that Python's buffers can carry: in the host's byte order, and integers for the rest."""
    kind = dtype.kind if dtype.kind in "fic" else "i" if dtype.kind in "mM" else "u"
    return np.dtype(f"{kind}{dtype.itemsize}")


def patterns(array: Array) -> Array:
    return array.view(f"u{array.dtype.itemsize}" if array.dtype.itemsize <= 8 else "V16")


def from_pattern(pattern: int, dtype: DType) -> Any:
    """A Python number, or for a time NumPy's scalar."""
    native = dtype.newbyteorder("=") if dtype.kind != "b" else np.dtype("u1")
    value = np.frombuffer(pattern.to_bytes(dtype.itemsize, "little"), native)[0]
    return value if dtype.kind in "mM" else value.item()
