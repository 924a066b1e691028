"""A depth map as the body of a response."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Self, Unpack, get_args

import numpy as np

from .._util.arguments import flag, scalar
from .._util.workers import Workers
from ..operands import unmasked
from ..wire.deflate import checked_level
from ..wire.pieces import Stretch, assemble, chunks_of, stretches_of
from . import bounded
from .finishing import DepthMap, Finisher, Keywords
from .prediction import Prediction
from .standard_bodies import ArchiveWriter, write_png
from .timing import Stopwatch, Timings

Encoding = Literal["npz", "json", "png", "boundpack"]
ENCODINGS: tuple[Encoding, ...] = get_args(Encoding)

_FIELDS = "points", "depth", "normal", "mask"
_MEDIA_TYPES = {"json": "application/json", "png": "image/png"}


class Response(NamedTuple):
    body: bytes
    media_type: str
    degenerate: str | None  # the camera's


class ChunkedResponse(NamedTuple):
    chunks: Iterator[bytes]  # each is let go as the next is taken
    length: int  # of them all, in bytes
    media_type: str
    degenerate: str | None


@dataclass(frozen=True)
class _Coding:
    encoding: Encoding
    fields: set[str] | None
    level: int
    depth_error: float | None
    relative_error: float | None
    normal_error: float | None
    depth_unit: float

    @classmethod
    def parse(
        cls, encoding: Encoding, fields: Iterable[str] | None, level: int, *numbers: Any
    ) -> Self:
        if encoding not in ENCODINGS:
            raise ValueError(f"encoding must be one of {', '.join(ENCODINGS)}, not {encoding!r}")
        names = None if fields is None else {fields} if isinstance(fields, str) else set(fields)
        if names is not None and not (names and names <= {*_FIELDS}):
            raise ValueError(f"fields must be some of {', '.join(_FIELDS)}, not {fields!r:.80}")
        it = cls(encoding, names, checked_level(level), *map(scalar, numbers))
        bounded.check_errors(it.depth_error, it.relative_error, it.normal_error)
        if not isinstance(it.depth_unit, Real) or not 1e-9 <= it.depth_unit <= 1e9:
            raise ValueError(f"depth_unit must be from 1e-9 to 1e9 metres, not {it.depth_unit!r}")
        if encoding == "png" and it.relative_error is not None:
            raise ValueError("'png' has even steps of depth_unit, and so no relative_error")
        if names and "normal" in names and not it.holds_normals:
            why = " with normal_error=None" * (encoding == "boundpack")
            raise ValueError(f"fields names 'normal', which {encoding!r} cannot hold{why}")
        return it

    @property
    def is_archive(self) -> bool:
        return self.encoding in ("npz", "json")

    @property
    def holds_normals(self) -> bool:
        can = self.is_archive or (self.encoding == "boundpack" and self.normal_error is not None)
        return can and "normal" in (self.fields or _FIELDS)

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(self.encoding, "application/octet-stream")

    def require(self, present: Collection[str]) -> None:
        if missing := (self.fields or set()) - {*present}:
            raise ValueError(f"fields names {min(missing)!r}, which the model did not give")

    def archive_writer(self, present: Collection[str]) -> ArchiveWriter:
        names = [it for it in _FIELDS if it in (self.fields or present)]
        return ArchiveWriter(names, self.encoding == "json", self.relative_error, self.level)

    def from_depth(self, it: DepthMap, workers: Workers) -> list[Stretch]:
        """The encodings that leave the points to the client."""
        if self.encoding == "png":
            return stretches_of([write_png(it, float(self.depth_unit), self.level, workers)])
        errors = self.depth_error, self.relative_error
        normal_error = self.normal_error if self.holds_normals else None
        return stretches_of([bounded.write(it, *errors, normal_error, workers)])


def encode(
    depth_map: DepthMap,
    encoding: Encoding = "npz",
    *,
    fields: Iterable[str] | None = None,
    depth_error: float | None = None,
    relative_error: float | None = None,
    normal_error: float | None = 1.0,
    depth_unit: float = 0.001,
    level: int = 1,
    threads: int | None = None,
) -> Response:
    """The body shares no memory with `depth_map`, whose buffers are free again at once.

    Args:
        encoding: "npz"; "json", with that archive in base64; "png", with depth alone in 16 bits;
            or "boundpack", which is far smaller, and needs `decode` to read.
        fields: Some of "points", "depth", "normal" and "mask"; by default, all that there are.
        depth_error: For "boundpack": the most that a depth may change, in metres. It is 1 mm if
            neither error is given, and with both the larger holds.
        relative_error: The most that a depth, or a point's coordinate, may change, as a share of
            itself. Not for "png".
        normal_error: For "boundpack": the most that a normal may turn, in degrees. None leaves
            the normals out.
        depth_unit: For "png": the metres of one level. A depth beyond 65,535 of them is refused.
        level: Deflate's, for all but "boundpack": 0 stores, 1 is fast, and 2 to 9 are zlib's own.
    """
    errors = depth_error, relative_error, normal_error, depth_unit
    coding, depth_map = _Coding.parse(encoding, fields, level, *errors), _checked(depth_map)
    if not coding.is_archive and not depth_map.projected:
        raise ValueError(f"{encoding!r} holds only depth, so force_projection must stay on")
    coding.require(present := [it for it in _FIELDS if getattr(depth_map, it) is not None])
    with Workers(threads) as workers:
        write = (
            coding.archive_writer(present).of_depth_map if coding.is_archive else coding.from_depth
        )
        body = assemble(write(depth_map, workers), workers)
    return Response(body, coding.media_type, depth_map.degenerate)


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
    fields: Iterable[str] | None = None,
    depth_error: float | None = None,
    relative_error: float | None = None,
    normal_error: float | None = 1.0,
    depth_unit: float = 0.001,
    level: int = 1,
    threads: int | None = None,
    timings: Timings | None = None,
    **finishing: Unpack[Keywords],
) -> Response:
    """`finish` and `encode` in one call, with their options but for `out` and `statistics`.

    For "npz" and "json", each band of rows is deflated while other threads finish later ones.
    """
    errors = depth_error, relative_error, normal_error, depth_unit
    coding, watch = _Coding.parse(encoding, fields, level, *errors), Stopwatch(timings)
    with Workers(threads) as workers:
        stretches, degenerate = _finished(prediction, coding, finishing, workers, watch)
        with watch.stage("assemble" if coding.is_archive else "encode"):
            body = assemble(stretches, workers)
    watch.report()
    return Response(body, coding.media_type, degenerate)


def respond_in_chunks(
    prediction: Prediction,
    encoding: Encoding = "npz",
    *,
    fields: Iterable[str] | None = None,
    depth_error: float | None = None,
    relative_error: float | None = None,
    normal_error: float | None = 1.0,
    depth_unit: float = 0.001,
    level: int = 1,
    threads: int | None = None,
    timings: Timings | None = None,
    **finishing: Unpack[Keywords],
) -> ChunkedResponse:
    """Like `respond`, for a server: the same body, in the buffers that deflate made, unjoined."""
    errors = depth_error, relative_error, normal_error, depth_unit
    coding, watch = _Coding.parse(encoding, fields, level, *errors), Stopwatch(timings)
    with Workers(threads) as workers:
        stretches, degenerate = _finished(prediction, coding, finishing, workers, watch)
    watch.report()
    length = sum(size for size, _ in stretches)
    return ChunkedResponse(chunks_of(stretches), length, coding.media_type, degenerate)


def _finished(
    prediction: Prediction, coding: _Coding, options: Keywords, workers: Workers, watch: Stopwatch
) -> tuple[list[Stretch], str | None]:
    if unknown := options.keys() - Keywords.__optional_keys__:
        raise TypeError(f"respond has no option {min(unknown)!r}")
    for name in ("force_projection", "apply_mask"):
        if not coding.is_archive and not flag(name, options.get(name, True)):
            raise ValueError(f"{coding.encoding!r} holds only valid depths, so {name} must stay on")
    finisher = Finisher(prediction, watch, with_normals=coding.holds_normals, **options)
    coding.require(finisher.layout)
    if coding.is_archive:
        stretches = coding.archive_writer(finisher.layout).in_bands(finisher, workers, watch)
    else:
        whole = finisher.buffers(tuple(finisher.layout.keys() - {"points"}))
        depth_map = finisher.finished(whole, workers, statistics=False)
        with watch.stage("encode"):
            stretches = coding.from_depth(depth_map, workers)
    return stretches, finisher.camera.degenerate
