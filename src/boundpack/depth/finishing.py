"""Turns a model's output into metric points, depth and normals, by default at the photo's size."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._util.arguments import flag
from .._util.workers import Workers
from ..operands import is_tensor
from ..pytorch import announce_write, lender_of
from ..wire.npy import Header
from .camera import Camera, recover_camera
from .canvas import ResultSize
from .prediction import Floats, Prediction
from .resizing import Resizing, rays
from .timing import Stopwatch, Timings

Arrays = dict[str, NDArray[Any]]

_BAND_PIXELS = 1 << 16  # whose results are still in the cache when they are deflated


class Statistics(NamedTuple):
    """Of the valid pixels' depths."""

    pixels: int
    minimum: float
    maximum: float
    median: float


@dataclass(frozen=True, eq=False)
class DepthMap:
    """In metres. `intrinsics` are for a photo that spans 0 to 1 on both axes."""

    points: Floats
    depth: Floats
    normal: NDArray[Any] | None
    mask: NDArray[np.bool_]
    intrinsics: Floats
    metric_scale: float  # already applied
    statistics: Statistics | None = None  # None if no pixel is valid, or if not asked for
    degenerate: str | None = None  # the camera's
    projected: bool = True  # whether the points were made from depth and intrinsics


class Keywords(TypedDict, total=False):
    fov: float | None
    camera: Camera | None
    normal_dtype: DTypeLike
    force_projection: bool
    apply_mask: bool
    resize: Literal["bilinear", "nearest"]
    size: ResultSize


class Finisher:
    """One prediction's pass, which any threads may run on bands of rows."""

    def __init__(
        self,
        prediction: Prediction,
        watch: Stopwatch,
        *,
        fov: float | None = None,
        camera: Camera | None = None,
        normal_dtype: DTypeLike = np.float16,
        force_projection: bool = True,
        apply_mask: bool = True,
        resize: Literal["bilinear", "nearest"] = "bilinear",
        size: ResultSize = "photo",
        with_normals: bool = True,
    ) -> None:
        if (normal_type := np.dtype(normal_dtype)) not in (np.float16, np.float32):
            raise TypeError(f"normal_dtype must be float16 or float32, not {normal_type}")
        if resize not in ("bilinear", "nearest"):
            raise ValueError(f"resize must be 'bilinear' or 'nearest', not {resize!r}")
        if not isinstance(prediction, Prediction) or not isinstance(camera, Camera | None):
            raise TypeError("prediction must be a Prediction, and camera a Camera")
        if camera and fov is not None:
            raise ValueError("give fov or camera, not both")
        with watch.stage("camera"):
            self.camera = camera = camera or recover_camera(prediction, fov=fov)
        self.prediction, self._watch, place = prediction, watch, prediction.placement
        self.size = place.result_size(size)
        self._normal = prediction.normal if with_normals else None
        # Depth alone has no x and y of its own to keep.
        projects = flag("force_projection", force_projection) or not prediction.is_point_map
        self._flags, self._tables = (projects, flag("apply_mask", apply_mask)), []
        for axis, lens in enumerate([(camera.fy, camera.cy), (camera.fx, camera.cx)]):
            it = Resizing.of(place.region[axis], self.size[axis], resize == "bilinear")
            indices = np.stack([it.low, it.high, it.nearest])
            floats = np.stack([it.weight, rays(self.size[axis], *lens)])
            self._tables.append((place.corner[axis], place.region[axis], indices, floats))
        (height, width), single = self.size, np.dtype(np.float32)
        self.layout = {
            "points": Header(single, (height, width, 3)),
            "depth": Header(single, (height, width)),
            "normal": Header(normal_type, (height, width, 3)),
            "mask": Header(np.dtype(bool), (height, width)),
        }
        if self._normal is None:
            del self.layout["normal"]
        rows = max(_BAND_PIXELS // width, 1)
        self.bands = [slice(top, min(top + rows, height)) for top in range(0, height, rows)]

    def run(self, band: slice, whole: Arrays) -> Arrays:
        """Gives the band of each array: a window of it if it is in `whole`, and else a new one."""
        out = {
            name: whole[name][band]
            if name in whole
            else np.empty((band.stop - band.start, *shape[1:]), dtype)
            for name, (dtype, shape, _) in self.layout.items()
        }
        it, normal = self.prediction, out.get("normal")
        is_half = normal is not None and normal.itemsize == 2
        with self._watch.stage("finish"):
            _native.finish_rows(
                *(it.points, self._normal, it.mask, self.camera.shift, it.metric_scale),
                *(*self._tables, band.start, out["points"], out["depth"]),
                *((None, out["normal"].view(np.uint16)) if is_half else (normal, None)),
                *(out["mask"].view(np.uint8), *self._flags),
            )
        return out

    def buffers(self, names: tuple[str, ...] | None = None) -> Arrays:
        return {
            it: np.empty(self.layout[it].shape, self.layout[it].dtype)
            for it in names or self.layout
        }

    def finished(self, whole: Arrays, workers: Workers, statistics: bool) -> DepthMap:
        """If `whole` has no points, the result has none either."""

        def fill(band: slice) -> None:
            self.run(band, whole)

        workers.map(fill, self.bands)
        points = whole.get("points", np.empty((0, 0, 3), np.float32))
        return DepthMap(
            *(points, whole["depth"], whole.get("normal"), whole["mask"]),
            *(self.camera.intrinsics, self.prediction.metric_scale),
            self.statistics(whole) if statistics else None,
            self.camera.degenerate,
            self._flags[0],
        )

    def statistics(self, whole: Arrays) -> Statistics | None:
        with self._watch.stage("statistics"):
            return statistics_of(whole["depth"], whole["mask"])


def statistics_of(depth: Floats, mask: NDArray[np.bool_]) -> Statistics | None:
    count, least, most, lower, upper = _native.depth_statistics(depth, mask.view(np.uint8))
    median = float(np.float32((lower + upper) / 2))
    return Statistics(count, least, most, median) if count else None


def finish(
    prediction: Prediction,
    *,
    fov: float | None = None,
    camera: Camera | None = None,
    normal_dtype: DTypeLike = np.float16,
    force_projection: bool = True,
    apply_mask: bool = True,
    resize: Literal["bilinear", "nearest"] = "bilinear",
    size: ResultSize = "photo",
    statistics: bool = True,
    out: DepthMap | Mapping[str, Any] | None = None,
    threads: int | None = None,
    timings: Timings | None = None,
) -> DepthMap:
    """Shifts, scales, crops, resizes, projects and masks, in one pass.

    Args:
        fov: The photo's horizontal field of view in degrees, if it is known.
        camera: By default, `recover_camera` finds it.
        normal_dtype: float16 or float32.
        force_projection: Whether x and y are made anew from depth, to lie on their pixel's ray.
        apply_mask: Whether invalid pixels get infinite points and depth, and a normal of zero.
        resize: "nearest" never blends across an edge in depth.
        size: The result's: "photo"; "model", which is the photo's on the canvas if that is
            smaller; the most pixels on the longer side; or a height and a width.
        statistics: Whether to find the count, least, most and median of the valid depths.
        out: An earlier result to overwrite, or contiguous arrays or host tensors under any of the
            names "points", "depth", "normal" and "mask".
        timings: Gets the seconds that each stage took.
    """
    finisher = Finisher(
        prediction,
        watch := Stopwatch(timings),
        fov=fov,
        camera=camera,
        normal_dtype=normal_dtype,
        force_projection=force_projection,
        apply_mask=apply_mask,
        resize=resize,
        size=size,
    )
    statistics, given = flag("statistics", statistics), _given(out, finisher)
    for array in given.values():
        announce_write(lender_of(array))
    with Workers(threads) as workers:
        result = finisher.finished(finisher.buffers() | given, workers, statistics)
    watch.report()
    return result


def _in_place(buffer: Any, name: str) -> NDArray[Any]:
    if is_tensor(buffer):
        buffer._form.require_alike(None, name)
        if buffer.device != "cpu":
            raise ValueError(f"{name} must be on the host, not on {buffer.device}")
        buffer = buffer.numpy()
    elif not isinstance(buffer, np.ndarray):  # of which NumPy might make a copy
        from ..tensor.tensor import Tensor

        try:
            return _in_place(Tensor.from_array(buffer), name)
        except (TypeError, BufferError) as error:
            raise TypeError(f"{name} must be an array that can be written: {error}") from error
    if np.ma.isMaskedArray(buffer):
        raise TypeError(f"{name} has a mask, which this pass does not write: pass its data")
    return np.asarray(buffer)


def _given(out: DepthMap | Mapping[str, Any] | None, finisher: Finisher) -> Arrays:
    if isinstance(out, DepthMap):
        out = {name: it for name in finisher.layout if (it := getattr(out, name)) is not None}
    if not isinstance(out, Mapping | None):
        raise TypeError(f"out must be a DepthMap or a dict of arrays, not {type(out).__name__}")
    given = {}
    for name, buffer in (out or {}).items():
        if name not in finisher.layout:
            raise ValueError(f"out has {name!r}, but this pass makes {', '.join(finisher.layout)}")
        dtype, shape, _ = finisher.layout[name]
        array = _in_place(buffer, f"out[{name!r}]")
        array = array.view(bool) if name == "mask" and array.dtype == np.uint8 else array
        if (array.dtype, array.shape) != (dtype, shape):
            raise ValueError(
                f"out[{name!r}] must be {dtype} of shape {shape}, "
                f"not {array.dtype} of shape {array.shape}"
            )
        if not array.flags.carray:
            raise ValueError(f"out[{name!r}] must be writable, aligned and C-contiguous")
        given[name] = array
    it = finisher.prediction
    inputs = [array for array in (it.points, it.normal, it.mask) if array is not None]
    pairs = *itertools.combinations(given.values(), 2), *itertools.product(given.values(), inputs)
    if any(np.may_share_memory(*pair) for pair in pairs):
        raise ValueError("the arrays in out must overlap neither each other nor the prediction")
    return given
