"""What `out` must be, on any device."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np


def require_pair(out: tuple[Any, ...]) -> None:
    if len(out) != 2:
        raise ValueError(f"a tuple for out must be (values, mask), not of length {len(out)}")


def require_flags(mask: Any) -> None:
    if mask is not None and mask.dtype != bool:
        raise TypeError("a tuple for out is (values, mask); give several outputs as a list")


def require_rows(shape: tuple[int, ...], count: int) -> None:
    if shape[:1] != (count,):
        raise ValueError(f"out must have a row for each of {count} streams, not shape {shape}")


def overlaps_itself(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """As a broadcast array or a sliding window does."""
    axes = sorted((abs(stride), n) for n, stride in zip(shape, strides) if n > 1 and all(shape))
    reach = 0
    for stride, n in axes:
        if not stride:
            return True
        if stride <= reach:  # no slice of a dense array interleaves its axes like this
            places = sum(np.ix_(*(stride * np.arange(n) for stride, n in axes)))
            return bool(np.unique(places).size < prod(shape))
        reach += stride * (n - 1)
    return False


def require_writable(shape: Sequence[int], strides: Sequence[int], read_only: bool) -> None:
    if overlaps_itself(shape, strides):
        raise ValueError(
            "out is broadcast or overlaps itself: some of its cells share their memory"
        )
    if read_only:
        raise ValueError("out is read-only")
