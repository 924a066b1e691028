"""A depth map within stated errors, through the array codec. docs/serving.md specifies it."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.binary import Reader, Writer, frame_layout
from .._util.workers import Workers
from ..array.api import compress, decompress, open
from ..errors import UnsupportedStreamError, expect
from ..wire.limits import within
from . import normals
from .finishing import DepthMap
from .prediction import Floats

MAGIC, VERSION = b"\x89BPD", 1
_MIN_DEGREES, _MAX_DEGREES = 0.01, 45
_DEFAULT_ERROR = 0.001  # metres
_BAND_PIXELS = 1 << 15


class Contents(NamedTuple):
    depth: Floats  # infinite where it is not valid
    normal: Floats | None
    intrinsics: list[list[float]]
    metric_scale: float
    degenerate: str | None


def check_errors(
    depth_error: float | None, relative_error: float | None, normal_error: float | None
) -> None:
    if depth_error is not None and not (
        isinstance(depth_error, Real) and 0 <= depth_error < math.inf
    ):
        raise ValueError(f"depth_error must be a number of metres, 0 or more, not {depth_error!r}")
    if relative_error is not None and not (
        isinstance(relative_error, Real) and 0 <= relative_error <= 0.5
    ):
        raise ValueError(f"relative_error must be a share from 0 to 0.5, not {relative_error!r}")
    if normal_error is not None and not (
        isinstance(normal_error, Real) and _MIN_DEGREES <= normal_error <= _MAX_DEGREES
    ):
        raise ValueError(
            f"normal_error must be from {_MIN_DEGREES} to {_MAX_DEGREES} degrees, or None to "
            f"leave the normals out, not {normal_error!r}"
        )


def _bands(plane: NDArray[Any]) -> list[slice]:
    rows = max(_BAND_PIXELS // plane.shape[1], 1)
    return [slice(top, top + rows) for top in range(0, len(plane), rows)]


def write(
    it: DepthMap,
    depth_error: float | None,
    relative_error: float | None,
    normal_error: float | None,
    workers: Workers,
) -> bytes:
    if depth_error is None and relative_error is None:
        depth_error = _DEFAULT_ERROR
    depth, error = np.where(it.mask, it.depth, np.float32(np.inf)), 0.0
    bounds: dict[str, Any] = {
        "abs_error": depth_error or None,
        "pointwise_error": relative_error or None,
    }
    streams = [compress(depth, **bounds, threads=workers.count)]
    del depth
    if it.normal is not None and normal_error is not None:
        error = normals.step_error(normal_error)
        streams += _normal_streams(it.normal, it.mask, error, workers)
    (fx, _, cx), (_, fy, cy), _ = it.intrinsics
    writer, reason = Writer(), (it.degenerate or "").encode()
    writer.unsigned(VERSION)
    for number in (fx, fy, cx, cy, it.metric_scale, error):
        writer.real(number)
    writer.unsigned(len(streams), *map(len, streams), len(reason))
    writer.data += reason
    return b"".join([MAGIC, writer.frame(seed=0), *streams])


def _normal_streams(
    normal: NDArray[Any], mask: NDArray[np.bool_], error: float, workers: Workers
) -> list[bytes]:
    latitudes, arcs = np.empty((2, *mask.shape), np.float32)

    def find_angles(band: slice) -> None:
        latitudes[band], arcs[band] = normals.angles_of(normal[band])
        latitudes[band][~mask[band]] = np.nan

    def measure_arcs(band: slice) -> None:
        arcs[band] *= normals.radii(latitudes[band]) + np.float32(error)

    workers.map(find_angles, _bands(mask))
    first = compress(latitudes, abs_error=error, threads=workers.count)
    decompress(first, out=latitudes, threads=workers.count)
    workers.map(measure_arcs, _bands(mask))
    return [first, compress(arcs, abs_error=error, threads=workers.count)]


def read(data: memoryview, max_pixels: int, workers: Workers) -> Contents:
    rest = data[len(MAGIC) :]
    at = frame_layout(bytes(rest[:6]))[1]
    expect(at <= len(rest), "the depth map is cut short")
    reader = Reader(bytes(rest[:at]), 0, "depth map's header")
    if (version := reader.unsigned()) != VERSION:
        raise UnsupportedStreamError(f"a depth map of version {version} needs a newer boundpack")
    fx, fy, cx, cy, metric_scale, error = (reader.real() for _ in range(6))
    sizes = [reader.unsigned() for _ in range(reader.unsigned(3))]
    reason = reader.take(reader.unsigned()).decode(errors="replace")
    reader.finish()
    expect(len(sizes) in (1, 3) and 0 <= error < 1, "the depth map's header is impossible")
    expect(at + sum(sizes) == len(rest), "the depth map is cut short, or too long")
    planes: list[Floats] = []
    for size in sizes:
        with open(bytes(rest[at : (at := at + size)]), threads=workers.count) as array:
            within(math.prod(array.shape), max_pixels, "max_pixels", "the depth map has {} pixels")
            alike = len(array.shape) == 2 and all(it.shape == array.shape for it in planes)
            expect(
                alike and array.dtype == np.float32 and all(array.shape), "not a plane of floats"
            )
            planes.append(np.asarray(array[...]))
    normal = _normals(planes[1], planes[2], error, workers) if planes[1:] else None
    intrinsics = [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]
    return Contents(planes[0], normal, intrinsics, metric_scale, reason or None)


def _normals(latitudes: Floats, arcs: Floats, error: float, workers: Workers) -> Floats:
    normal = np.empty((*arcs.shape, 3), np.float32)

    def fill(band: slice) -> None:
        with np.errstate(all="ignore"):
            normals.normals_of(latitudes[band], arcs[band], error, normal[band])
        normal[band][np.isnan(latitudes[band])] = 0

    workers.map(fill, _bands(arcs))
    return normal
