"""Reads a response in any of the encodings."""

import json
from typing import Any

import numpy as np

from .._util.workers import Workers
from ..errors import CorruptStreamError, UnsupportedStreamError, expect
from ..wire.limits import MAX_PIXELS, within
from ..wire.npz_reading import read_npz
from ..wire.pieces import Buffer, view_of
from ..wire.png_reading import Png
from ..wire.png_writing import SIGNATURE
from ..wire.text import read_base64
from . import bounded
from .finishing import DepthMap, statistics_of
from .prediction import Floats
from .resizing import projected, rays
from .standard_bodies import PNG_KEYWORD

_MAX_PIXEL_BYTES, _OTHER_BYTES = 12 + 4 + 12 + 1, 1 << 12  # in an archive


def decode(body: Buffer, *, max_pixels: int = MAX_PIXELS, threads: int | None = None) -> DepthMap:
    """Recognises the encoding by content. Points that it lacks are rebuilt from the depth."""
    view = view_of(body, "a response's body")
    within(0, max_pixels, "max_pixels", "a depth map has more than {} pixels")
    start = view[:64].tobytes()
    if start.startswith(bounded.MAGIC):
        with Workers(threads) as workers:
            return _rebuilt(*bounded.read(view, max_pixels, workers))
    if start.startswith(SIGNATURE):
        return _from_png(Png(view, max_pixels))
    if start.startswith(b"PK"):
        return _from_npz(view, None, max_pixels, threads)
    expect(start.lstrip().startswith(b"{"), f"this is not a depth response: it begins {start!r}")
    fields = _parsed(view.tobytes(), npz=str, degenerate=str | None)
    archive = read_base64(fields["npz"], max_bytes=len(view))
    return _from_npz(archive, fields["degenerate"], max_pixels, threads)


def _parsed(text: bytes | None, **kinds: Any) -> dict[str, Any]:
    expect(text, "this is not a depth response: it does not describe its camera")
    try:
        fields = json.loads(text or b"")
    except (ValueError, RecursionError) as error:
        raise CorruptStreamError(f"the response's JSON is damaged: {error}") from None
    for name, kind in kinds.items():
        there = isinstance(fields, dict) and isinstance(fields.get(name), kind)
        expect(there, f"this is not a depth response: its JSON has no proper {name!r}")
    return {name: fields.get(name) for name in kinds}


@np.errstate(all="ignore")
def _intrinsics(matrix: Any) -> Floats:
    try:
        intrinsics = np.array(matrix, np.float32).reshape(3, 3)
    except (ValueError, TypeError, OverflowError):
        raise CorruptStreamError("the response's intrinsics are not a 3 x 3 matrix") from None
    usable = np.isfinite(intrinsics).all() and (intrinsics.diagonal() > 0).all()
    expect(usable, "the response's intrinsics are impossible")
    return intrinsics


@np.errstate(all="ignore")
def _points(depth: Floats, intrinsics: Floats) -> Floats:
    points = projected(depth, intrinsics)
    points[~np.isfinite(depth)] = np.inf
    return points


def _rebuilt(
    depth: Floats, normal: Floats | None, matrix: Any, metric_scale: float, degenerate: str | None
) -> DepthMap:
    points, mask = _points(depth, intrinsics := _intrinsics(matrix)), np.isfinite(depth)
    statistics = statistics_of(depth, mask)
    return DepthMap(points, depth, normal, mask, intrinsics, metric_scale, statistics, degenerate)


@np.errstate(over="ignore")
def _from_png(file: Png) -> DepthMap:
    kinds = {"intrinsics": list, "metric_scale": float, "degenerate": str | None}
    *rest, unit = _parsed(file.text(PNG_KEYWORD), **kinds, depth_unit=float).values()
    expect(file.is_plain and 0 < unit < np.inf, "this PNG is not a depth response")
    levels = file.pixels()[..., 0]
    depth = (levels * unit).astype(np.float32)
    depth[levels == 0] = np.inf
    return _rebuilt(depth, None, *rest)


def _from_npz(
    archive: Buffer, degenerate: str | None, max_pixels: int, threads: int | None
) -> DepthMap:
    most = _MAX_PIXEL_BYTES * max_pixels + _OTHER_BYTES
    arrays = read_npz(archive, max_bytes=most, threads=threads)
    known = arrays.get("depth", arrays.get("points"))
    if known is None and {"intrinsics", "metric_scale"} <= arrays.keys():
        raise UnsupportedStreamError(
            "the response has neither depth nor points: read its fields with wire.read_npz"
        )
    size = () if known is None else known.shape[:2]
    shapes = {"depth": size, "points": (*size, 3), "normal": (*size, 3), "mask": size}
    for name, shape in (shapes | {"intrinsics": (3, 3), "metric_scale": ()}).items():
        if name in arrays or name not in shapes or known is None:
            sound = name in arrays and arrays[name].shape == shape and len(size) == 2
            expect(
                sound and arrays[name].dtype.kind in "buf", f"the archive has no proper {name!r}"
            )
    within(size[0] * size[1], max_pixels, "max_pixels", "the depth map has {} pixels")
    depth = arrays["depth"] if "depth" in arrays else arrays["points"][..., 2]
    depth, intrinsics = np.ascontiguousarray(depth, np.float32), arrays["intrinsics"]
    valid = arrays["mask"] != 0 if "mask" in arrays else (depth > 0) & (depth < np.inf)
    mask, points = np.ascontiguousarray(valid), arrays.get("points")
    return DepthMap(
        _points(depth, _intrinsics(intrinsics)) if points is None else points,
        *(depth, arrays.get("normal"), mask, intrinsics),
        *(float(arrays["metric_scale"]), statistics_of(depth, mask), degenerate),
        projected=points is None or _is_projected(points, depth, mask, intrinsics),
    )


@np.errstate(all="ignore")
def _is_projected(points: Floats, depth: Floats, mask: Any, intrinsics: Floats) -> bool:
    """An archive does not say. A model's own points miss their rays nearly everywhere."""
    rows = np.flatnonzero(mask.any(axis=1))
    for row in rows[:: len(rows) // 8 + 1]:
        (fx, _, cx), (_, fy, cy), _ = intrinsics.astype(np.float32)
        slopes = rays(depth.shape[1], fx, cx), rays(depth.shape[0], fy, cy)[row]
        for axis, slope in enumerate(slopes):
            if ((points[row, :, axis] != depth[row] * slope) & mask[row]).any():
                return False
    return True
