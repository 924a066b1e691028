"""What a model of points, depth or disparity gives, checked and laid out for the kernels."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._util.arguments import scalar
from ..operands import real_values
from ..pytorch import is_torch
from .canvas import Placement, Size

Floats = NDArray[np.float32]


class Prediction:
    """Arrays or CPU tensors at the canvas's size, with or without a batch axis of one.

    Give one of `points`, `depth` and `disparity`. Contiguous float32 points are not copied.
    Quantized tensors are dequantized. Masked cells are invalid.

    Args:
        points: Of shape (height, width, 3): x right, y down, z forward, up to a shift along z.
        normal: Of the same shape.
        mask: Each pixel's chance of being valid, or bools. By default, all are.
        metric_scale: Metres for each unit of `points` or `depth`, or at a disparity of 1.
        depth: Of shape (height, width): the distance along z.
        disparity: Its inverse.
        fov: The photo's horizontal field of view in degrees, which those two need.
        placement: From `fit`. By default, the photo is the canvas.
    """

    def __init__(
        self,
        points: Any = None,
        normal: Any = None,
        mask: Any = None,
        metric_scale: Any = 1.0,
        *,
        depth: Any = None,
        disparity: Any = None,
        fov: Any = None,
        placement: Placement | None = None,
    ) -> None:
        outputs = {"points": points, "depth": depth, "disparity": disparity}
        if len(named := [name for name, it in outputs.items() if it is not None]) != 1:
            raise ValueError(
                f"give one of points, depth and disparity, not {' and '.join(named) or 'none'}"
            )
        if placement is not None and not isinstance(placement, Placement):
            raise TypeError(f"placement must be a Placement, not {type(placement).__name__}")
        values = _floats(outputs[name := named[0]], name)
        self.is_point_map, self.fov = name == "points", None if fov is None else _degrees(fov)
        size = _size(values, name)
        self.placement = placement or Placement.of(size, size)
        canvas = self.placement.canvas
        if self.is_point_map:
            self.points = _shaped(values, name, (*canvas, 3))
        else:
            self.points = self._unprojected(_shaped(values, name, canvas), name)
        self.normal = None if normal is None else _shaped(normal, "normal", (*canvas, 3))
        self.mask = None if mask is None else _shaped(mask, "mask", canvas)
        scale = _floats(1.0 if metric_scale is None else metric_scale, "metric_scale")
        if scale.size != 1 or not 0 < scale.item() < math.inf:
            raise ValueError(f"metric_scale must be one positive number, not {metric_scale!r:.80}")
        self.metric_scale: float = scale.item()

    @classmethod
    def batch(cls, *, placements: Sequence[Placement] | None = None, **outputs: Any) -> list[Self]:
        """One for each photo, from a model's outputs with a batch axis, under the same names.

        `metric_scale` and `fov` may also be one number for all. `placements` are `fit_batch`'s.
        """
        arrays = {name: _floats(it, name) for name, it in outputs.items() if it is not None}
        shared = {it for it in ("metric_scale", "fov") if it in arrays and arrays[it].size == 1}
        counts = {name: it.shape[:1] for name, it in arrays.items() if name not in shared}
        counts |= {} if placements is None else {"placements": (len(placements),)}
        if len(distinct := set(counts.values())) != 1 or () in distinct:
            raise ValueError(f"all must have one batch axis in front, but theirs are {counts}")
        return [
            cls(
                **{name: it if name in shared else it[number] for name, it in arrays.items()},
                placement=None if placements is None else placements[number],
            )
            for number in range(distinct.pop()[0])
        ]

    @np.errstate(all="ignore")
    def _unprojected(self, values: Floats, name: str) -> Floats:
        if self.fov is None:
            raise ValueError(f"{name} does not show the camera: give fov, in degrees")
        place, points = self.placement, np.empty((*values.shape, 3), np.float32)
        depth = values if name == "depth" else 1 / values
        # NaN, unlike 0 or less, makes no false distances when it is blended with its neighbours.
        points[..., 2] = depth = np.where((depth > 0) & (depth < np.inf), depth, np.float32("nan"))
        down, across = (
            (((np.arange(n) + 0.5 - at) / size - 0.5) / focal).astype(np.float32)
            for n, at, size, focal in zip(
                place.canvas, place.corner, place.region, focal_lengths(self.fov, place.photo)
            )
        )
        np.multiply(depth, across, out=points[..., 0])
        np.multiply(depth, down[:, np.newaxis], out=points[..., 1])
        return points


def focal_lengths(fov: float, photo: Size) -> tuple[float, float]:
    """Down and across, for square pixels and a photo that spans 0 to 1."""
    across = 0.5 / math.tan(math.radians(fov) / 2)
    return across * photo[1] / photo[0], across


def checked_fov(fov: Any) -> float:
    if not (isinstance(fov := scalar(fov), Real) and 0.01 <= float(fov) <= 179.99):
        raise ValueError(f"fov must be a number of degrees from 0.01 to 179.99, not {fov!r}")
    return float(fov)


def _degrees(fov: Any) -> float:
    """A model gives it as an array."""
    is_array = hasattr(fov, "shape") and math.prod(fov.shape) == 1
    return checked_fov(_floats(fov, "fov").item() if is_array else fov)


def _size(values: Floats, name: str) -> Size:
    shape = values.shape
    if name == "points":
        if values.ndim < 3 or shape[-1] != 3 or not values.size:
            raise ValueError(f"points must have the shape (height, width, 3), not {shape}")
        return shape[-3], shape[-2]
    if values.ndim < 2 or not values.size:
        raise ValueError(f"{name} must have the shape (height, width), not {shape}")
    return (shape[-3], shape[-2]) if values.ndim > 2 and shape[-1] == 1 else (shape[-2], shape[-1])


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
        is_batch = array.shape[1:] in (shape, (1, *shape), (*shape, 1))
        raise ValueError(
            f"{name} must have the shape {shape} of the canvas, not {array.shape}"
            + ": Prediction.batch takes a batch" * is_batch
        )
    return array.reshape(shape)
