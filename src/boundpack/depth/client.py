"""Reads a response in any of the encodings."""

import json
from typing import Any

import numpy as np

from .._util.workers import Workers
from ..errors import CorruptStreamError, expect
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
from .responses import PNG_KEYWORD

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
def _rebuilt(
    depth: Floats, normal: Floats | None, matrix: Any, metric_scale: float, degenerate: str | None
) -> DepthMap:
    try:
        intrinsics = np.array(matrix, np.float32).reshape(3, 3)
    except (ValueError, TypeError, OverflowError):
        raise CorruptStreamError("the response's intrinsics are not a 3 x 3 matrix") from None
    usable = np.isfinite(intrinsics).all() and (intrinsics.diagonal() > 0).all()
    expect(usable, "the response's intrinsics are impossible")
    points, mask = projected(depth, intrinsics), np.isfinite(depth)
    points[~mask] = np.inf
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
    size = arrays["depth"].shape if "depth" in arrays else ()
    shapes = {"points": (*size, 3), "depth": size, "normal": (*size, 3), "mask": size}
    for name, shape in (shapes | {"intrinsics": (3, 3), "metric_scale": ()}).items():
        if name in arrays or name != "normal":
            sound = name in arrays and arrays[name].shape == shape and len(size) == 2
            expect(
                sound and arrays[name].dtype.kind in "buf", f"the archive has no proper {name!r}"
            )
    within(arrays["depth"].size, max_pixels, "max_pixels", "the depth map has {} pixels")
    depth = np.ascontiguousarray(arrays["depth"], np.float32)
    mask = np.ascontiguousarray(arrays["mask"] != 0)
    return DepthMap(
        *(arrays["points"], depth, arrays.get("normal"), mask, arrays["intrinsics"]),
        *(float(arrays["metric_scale"]), statistics_of(depth, mask), degenerate),
        projected=_is_projected(arrays["points"], depth, mask, arrays["intrinsics"]),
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
