"""What `out` must be, on any device."""

from collections.abc import Sequence
from typing import Any


def require_pair(out: tuple[Any, ...]) -> None:
    if len(out) != 2:
        raise ValueError(f"a tuple for out must be (values, mask), not of length {len(out)}")


def require_flags(mask: Any) -> None:
    if mask is not None and mask.dtype != bool:
        raise TypeError("a tuple for out is (values, mask); give several outputs as a list")


def require_rows(shape: tuple[int, ...], count: int) -> None:
    if shape[:1] != (count,):
        raise ValueError(f"out must have a row for each of {count} streams, not shape {shape}")


def is_broadcast(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return all(shape) and any(n > 1 and not stride for n, stride in zip(shape, strides))


def require_writable(shape: Sequence[int], strides: Sequence[int], read_only: bool) -> None:
    if is_broadcast(shape, strides):
        raise ValueError("out is broadcast: some of its cells share their memory")
    if read_only:
        raise ValueError("out is read-only")
