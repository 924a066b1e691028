"""What a point-map model gives, checked and laid out for the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..operands import real_values
from ..pytorch import is_torch
from .canvas import Placement

Floats = NDArray[np.float32]


class Prediction:
    """Arrays or CPU tensors at the canvas's size, with or without a batch axis of one.

    Contiguous float32 is not copied. Quantized tensors are dequantized. Masked cells are invalid.

    Args:
        points: Of shape (height, width, 3): x right, y down, z forward, up to a shift along z.
        normal: Of the same shape.
        mask: Each pixel's chance of being valid, or bools. By default, all are.
        metric_scale: Metres for each unit of `points`.
        placement: From `fit`. By default, the photo is the canvas.
    """

    def __init__(
        self,
        points: Any,
        normal: Any = None,
        mask: Any = None,
        metric_scale: Any = 1.0,
        *,
        placement: Placement | None = None,
    ) -> None:
        points = _floats(points, "points")
        if points.ndim < 3 or points.shape[-1] != 3 or not points.size:
            raise ValueError(f"points must have the shape (height, width, 3), not {points.shape}")
        if placement is not None and not isinstance(placement, Placement):
            raise TypeError(f"placement must be a Placement, not {type(placement).__name__}")
        self.placement = placement or Placement.of(points.shape[-3:-1], points.shape[-3:-1])
        canvas = self.placement.canvas
        self.points = _shaped(points, "points", (*canvas, 3))
        self.normal = None if normal is None else _shaped(normal, "normal", (*canvas, 3))
        self.mask = None if mask is None else _shaped(mask, "mask", canvas)
        scale = _floats(1.0 if metric_scale is None else metric_scale, "metric_scale")
        if scale.size != 1 or not 0 < scale.item() < math.inf:
            raise ValueError(f"metric_scale must be one positive number, not {metric_scale!r:.80}")
        self.metric_scale: float = scale.item()


def _floats(value: Any, name: str) -> Floats:
    """A masked cell becomes NaN, which is invalid in every input."""
    if is_torch(value) and value.is_floating_point():  # perhaps of a type that NumPy lacks
        value = value.float()
    array = real_values(value, name, np.float32)
    if not np.can_cast(array.dtype, np.float32, "same_kind"):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    filled = np.ma.filled(array.astype(np.float32, copy=False), np.nan)
    return np.require(filled, np.float32, ["C", "A"])


def _shaped(value: Any, name: str, shape: tuple[int, ...]) -> Floats:
    array = _floats(value, name)
    if array.shape not in (shape, (1, *shape), (*shape, 1), (1, *shape, 1), (1, 1, *shape)):
        raise ValueError(f"{name} must have the shape {shape} of the canvas, not {array.shape}")
    return array.reshape(shape)
