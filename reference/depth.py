"""The finishing pass in plain NumPy, a step at a time. The kernels give the same bits."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from boundpack.depth.camera import Camera
from boundpack.depth.prediction import Floats, Prediction
from boundpack.depth.resizing import Resizing, projected


def resized(planes: Floats, size: tuple[int, int], blend: bool = True) -> Floats:
    """Of shape (height, width, channels)."""
    for axis in (0, 1):
        if planes.shape[axis] != size[axis]:
            low, high, weight, _ = Resizing.of(planes.shape[axis], size[axis], blend)
            weight = weight.reshape(-1, *[1] * (2 - axis))
            planes = planes.take(low, axis) * (1 - weight) + planes.take(high, axis) * weight
    return planes


@np.errstate(all="ignore")
def finish(
    prediction: Prediction,
    camera: Camera,
    *,
    normal_dtype: DTypeLike = np.float16,
    force_projection: bool = True,
    apply_mask: bool = True,
    resize: Literal["bilinear", "nearest"] = "bilinear",
) -> dict[str, NDArray[Any]]:
    window, size = prediction.placement.window, prediction.placement.photo
    blend = resize == "bilinear"

    points = prediction.points[window].copy()
    points[..., 2] += np.float32(camera.shift)
    mask = points[..., 2] > 0
    if prediction.mask is not None:
        mask &= prediction.mask[window] > 0.5
    mask = mask[np.ix_(*(Resizing.of(n, m).nearest for n, m in zip(mask.shape, size)))]

    points = resized(points * np.float32(prediction.metric_scale), size, blend)
    if force_projection:
        points = projected(points[..., 2], camera.intrinsics)
    mask &= np.isfinite(points).all(axis=2) & (points[..., 2] > 0)
    kept = mask[..., np.newaxis] | (not apply_mask)
    points = np.where(kept, points, np.float32(np.inf))
    found = {"points": points, "depth": points[..., 2].copy(), "mask": mask}

    if prediction.normal is not None:
        normal = resized(prediction.normal[window], size, blend)
        x, y, z = np.split(normal, 3, axis=2)
        length = np.sqrt(x * x + y * y + z * z)
        normal = normal * (1 / np.maximum(length, np.float32(1e-12)))
        found["normal"] = np.where(kept & np.isfinite(length), normal, 0).astype(normal_dtype)
    return found
