"""PyTorch's rules for resizing an axis. They are in float32, as its own are."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .prediction import Floats

Indices = NDArray[np.int32]


class Resizing(NamedTuple):
    """For each place: the two sources that it blends, the second's weight, and the nearest."""

    low: Indices
    high: Indices
    weight: Floats
    nearest: Indices

    @classmethod
    def of(cls, sources: int, size: int, blend: bool = True) -> Self:
        places, ratio = np.arange(size, dtype=np.float32), np.float32(sources) / np.float32(size)
        nearest = np.minimum((places * ratio).astype(np.int32), sources - 1)
        if not blend:
            return cls(nearest, nearest, np.zeros(size, np.float32), nearest)
        centres = np.maximum(ratio * (places + 0.5) - 0.5, 0)
        low = np.minimum(centres.astype(np.int32), sources - 1)
        weight = (centres - low).astype(np.float32)
        # A neighbour without weight is not read, since it may be infinite.
        return cls(low, np.minimum(low + (weight > 0), sources - 1), weight, nearest)


def rays(size: int, focal: float, centre: float) -> Floats:
    """Each pixel's coordinate at a depth of 1, by the intrinsics as a response holds them."""
    focal, centre = float(np.float32(focal)), float(np.float32(centre))
    return (((np.arange(size) + 0.5) / size - centre) / focal).astype(np.float32)


def projected(depth: Floats, intrinsics: Floats) -> Floats:
    (fx, _, cx), (_, fy, cy), _ = intrinsics
    points = np.empty((*depth.shape, 3), np.float32)
    with np.errstate(all="ignore"):
        np.multiply(depth, rays(depth.shape[1], fx, cx), out=points[..., 0])
        np.multiply(depth, rays(depth.shape[0], fy, cy)[:, np.newaxis], out=points[..., 1])
    points[..., 2] = depth
    return points
