"""Arithmetic on the differences of two arrays, which neither rounds integers nor overflows."""

import math

import numpy as np

from .._util.dtypes import Array

ROUNDING = 1e-12  # of the sums here; the encoder's own are exact


def difference(x: Array, y: Array) -> Array:
    """y - x, as float64. Of complex numbers, its modulus."""
    if "c" in (x.dtype.kind, y.dtype.kind):
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.abs(np.subtract(y, x, dtype=complex)))
    if x.dtype.kind == "f" or x.dtype.itemsize < 8:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.subtract(y, x, dtype=float))
    sizes = (np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)).astype(float)
    return np.where(y < x, -sizes, sizes)


def magnitude(values: Array) -> Array:
    return np.asarray(np.abs(values.astype(complex if values.dtype.kind == "c" else float)))


def largest_size(values: Array) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def norm(values: Array) -> float:
    """The root of the sum of squares, even where the squares are too large or small for floats."""
    largest = largest_size(values)
    if not 0 < largest < math.inf:
        return largest
    with np.errstate(under="ignore"):
        if 1e-100 < largest < 1e100:
            return math.sqrt(np.square(values).sum())
        return largest * math.sqrt(np.square(values / largest).sum())


def total(values: Array) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(values.sum())
