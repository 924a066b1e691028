"""A depth map as the body of a response."""

import json
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Unpack, get_args

import numpy as np

from .._util.arguments import flag, scalar
from .._util.workers import Workers
from ..operands import unmasked
from ..wire.archive import Archive, Piece
from ..wire.npy import Header
from ..wire.npz_writing import bytes_of, npz
from ..wire.pieces import Buffer, Pieces
from ..wire.png_writing import png
from ..wire.text import json_body
from . import bounded
from .finishing import Arrays, DepthMap, Finisher, Keywords, Statistics
from .prediction import Floats, Prediction
from .timing import Stopwatch, Timings

Encoding = Literal["npz", "json", "png", "boundpack"]
ENCODINGS: tuple[Encoding, ...] = get_args(Encoding)
PNG_KEYWORD = "boundpack.depth"

_WHOLE = "npz", "json"  # the encodings that hold every array as it is
_MEDIA_TYPES = {"json": "application/json", "png": "image/png"}


class Response(NamedTuple):
    body: bytes
    media_type: str
    degenerate: str | None  # the camera's


class _Coding(NamedTuple):
    encoding: Encoding
    depth_error: float
    normal_error: float | None
    depth_unit: float

    def check(self) -> None:
        if self.encoding not in ENCODINGS:
            raise ValueError(
                f"encoding must be one of {', '.join(ENCODINGS)}, not {self.encoding!r}"
            )
        bounded.check_errors(self.depth_error, self.normal_error)
        if not isinstance(self.depth_unit, Real) or not 1e-9 <= self.depth_unit <= 1e9:
            raise ValueError(f"depth_unit must be from 1e-9 to 1e9 metres, not {self.depth_unit!r}")

    def body(self, it: DepthMap, workers: Workers) -> bytes:
        if self.encoding == "boundpack":
            return bounded.write(it, self.depth_error, self.normal_error, workers)
        if self.encoding == "png":
            return _png(it, float(self.depth_unit), workers)
        arrays = {"points": it.points, "depth": it.depth, "normal": it.normal}
        arrays |= {"mask": it.mask.view(np.uint8), **_small(it.intrinsics, it.metric_scale)}
        body = npz({name: x for name, x in arrays.items() if x is not None}, threads=workers.count)
        if self.encoding == "npz":
            return body
        fields = _fields(
            it.depth.shape, it.intrinsics, it.metric_scale, it.statistics, it.degenerate
        )
        return json_body({**fields, "npz": body}, threads=workers.count)

    def response(self, body: bytes, degenerate: str | None) -> Response:
        return Response(
            body, _MEDIA_TYPES.get(self.encoding, "application/octet-stream"), degenerate
        )


def encode(
    depth_map: DepthMap,
    encoding: Encoding = "npz",
    *,
    depth_error: float = 0.001,
    normal_error: float | None = 1.0,
    depth_unit: float = 0.001,
    threads: int | None = None,
) -> Response:
    """The body shares no memory with `depth_map`, whose buffers are free again at once.

    Args:
        encoding: "npz"; "json", with that archive in base64; "png", with depth alone in 16 bits;
            or "boundpack", which is far smaller, and needs `decode` to read.
        depth_error: For "boundpack": the most that a depth may change, in metres.
        normal_error: For "boundpack": the most that a normal may turn, in degrees. None leaves
            the normals out.
        depth_unit: For "png": the metres of one level. A depth beyond 65,535 of them is refused.
    """
    (coding := _Coding(encoding, *map(scalar, (depth_error, normal_error, depth_unit)))).check()
    depth_map = _checked(depth_map)
    if encoding not in _WHOLE and not depth_map.projected:
        raise ValueError(f"{encoding!r} holds only depth, so force_projection must stay on")
    with Workers(threads) as workers:
        return coding.response(coding.body(depth_map, workers), depth_map.degenerate)


def _checked(it: DepthMap) -> DepthMap:
    """One that was edited may hold other types."""
    if not isinstance(it, DepthMap):
        raise TypeError(f"depth_map must be a DepthMap, not {type(it).__name__}")
    advice = "only the depth map's own mask is kept: clear the pixels there, and pass the data"
    arrays: dict[str, Any] = {
        name: unmasked(array, name, advice)
        for name in ("points", "depth", "normal", "mask", "intrinsics")
        if (array := getattr(it, name)) is not None
    }
    it = replace(it, **arrays)
    size = np.shape(it.depth)[:2]
    shapes = {"depth": size, "mask": size, "points": (*size, 3), "normal": (*size, 3)}
    for name, shape in (shapes | {"intrinsics": (3, 3)}).items():
        if (array := getattr(it, name)) is not None and np.shape(array) != shape:
            raise ValueError(f"{name} must have the shape {shape}, not {np.shape(array)}")
    if (kind := np.asarray(it.depth).dtype) != np.float32 or len(size) != 2:
        raise TypeError(f"depth must be a plane of float32, not {kind} of shape {size}")
    return replace(it, mask=np.asarray(it.mask, bool), metric_scale=float(it.metric_scale))


def respond(
    prediction: Prediction,
    encoding: Encoding = "npz",
    *,
    depth_error: float = 0.001,
    normal_error: float | None = 1.0,
    depth_unit: float = 0.001,
    threads: int | None = None,
    timings: Timings | None = None,
    **finishing: Unpack[Keywords],
) -> Response:
    """`finish` and `encode` in one call, with their options but for `out` and `statistics`.

    For "npz" and "json", each band of rows is deflated while other threads finish later ones.
    """
    (coding := _Coding(encoding, *map(scalar, (depth_error, normal_error, depth_unit)))).check()
    if unknown := finishing.keys() - Keywords.__optional_keys__:
        raise TypeError(f"respond has no option {min(unknown)!r}")
    is_whole = encoding in _WHOLE
    for name in ("force_projection", "apply_mask"):
        if not is_whole and not flag(name, finishing.get(name, True)):
            raise ValueError(f"{encoding!r} holds only valid depths, so {name} must stay on")
    finisher = Finisher(prediction, watch := Stopwatch(timings), **finishing)
    with Workers(threads) as workers:
        if is_whole:
            body = _in_bands(finisher, encoding == "json", workers, watch)
        else:
            depth_map = finisher.finished(finisher.buffers(), workers, statistics=False)
            with watch.stage("encode"):
                body = coding.body(depth_map, workers)
    watch.report()
    return coding.response(body, finisher.camera.degenerate)


def _in_bands(finisher: Finisher, as_json: bool, workers: Workers, watch: Stopwatch) -> bytes:
    # Only the statistics need any array whole.
    whole = finisher.buffers(("depth", "mask")) if as_json else {}

    def deflated(band: slice) -> dict[str, Piece]:
        arrays = finisher.run(band, whole)
        with watch.stage("deflate"):
            return {name: Piece.of(bytes_of(it), True) for name, it in arrays.items()}

    bands, buffers = workers.map(deflated, finisher.bands), list[Buffer]()
    camera, scale = finisher.camera, finisher.prediction.metric_scale
    statistics = finisher.statistics(whole) if as_json else None
    with watch.stage("assemble"):
        archive = Archive(buffers.append, compress=True, streamed=False)
        for name, header in finisher.layout.items():
            stored = header._replace(dtype=np.dtype(np.uint8)) if name == "mask" else header
            archive.add(name, stored, [it[name] for it in bands])
        for name, array in _small(camera.intrinsics, scale).items():
            archive.add(name, Header(array.dtype, array.shape), [Piece.of(array.tobytes(), True)])
        archive.close()
        if not as_json:
            return Pieces(buffers).joined(workers)
        size = finisher.prediction.placement.photo
        fields = _fields(size, camera.intrinsics, scale, statistics, camera.degenerate)
        return json_body({**fields, "npz": Pieces(buffers)}, threads=workers.count)


def _small(intrinsics: Floats, metric_scale: float) -> Arrays:
    return {"intrinsics": intrinsics, "metric_scale": np.array(metric_scale, np.float32)}


def _fields(
    size: tuple[int, ...],
    intrinsics: Floats,
    metric_scale: float,
    statistics: Statistics | None,
    degenerate: str | None,
) -> dict[str, Any]:
    return {
        "height": size[0],
        "width": size[1],
        "intrinsics": intrinsics.tolist(),
        "metric_scale": metric_scale,
        "statistics": statistics and statistics._asdict(),
        "degenerate": degenerate,
    }


def _png(it: DepthMap, unit: float, workers: Workers) -> bytes:
    levels = np.where(it.mask, it.depth, 0) / np.float64(unit)
    if not (most := levels.max()) < 0xFFFF + 0.5:
        raise ValueError(
            f"a depth of {most * unit:.6g} m does not fit 16 bits at depth_unit={unit:g}: "
            "give a larger unit, or another encoding"
        )
    # Level 0 is for invalid pixels alone.
    pixels = np.maximum(np.rint(levels, out=levels).astype(np.uint16), it.mask)
    fields = _fields(pixels.shape, it.intrinsics, it.metric_scale, None, it.degenerate)
    del fields["statistics"]
    text = {PNG_KEYWORD: json.dumps({**fields, "depth_unit": unit})}
    return png(pixels, text=text, threads=workers.count)
