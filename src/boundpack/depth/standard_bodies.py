"""A depth map in formats that need no boundpack to read: npz, JSON around that, and PNG."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util.workers import Workers
from ..wire.archive import Archive, Piece
from ..wire.npy import Header
from ..wire.npz_writing import bytes_of, npz_buffers
from ..wire.pieces import Buffer, Pieces, Stretch, stretches_of
from ..wire.png_writing import png
from ..wire.text import json_stretches
from .finishing import Arrays, DepthMap, Finisher, Statistics
from .prediction import Floats
from .timing import Stopwatch

PNG_KEYWORD = "boundpack.depth"

_FRACTION_BITS = 23  # of float32
_SMALLEST, _HUGE = 1 << 23, 254 << 23  # the bits of 2^-126 and 2^127


class ArchiveWriter(NamedTuple):
    fields: list[str]
    as_json: bool
    relative_error: float | None
    level: int

    def of_depth_map(self, it: DepthMap, workers: Workers) -> list[Stretch]:
        arrays = {name: self._stored(name, getattr(it, name)) for name in self.fields}
        buffers = npz_buffers(arrays | _small(it.intrinsics, it.metric_scale), self.level, workers)
        facts = it.depth.shape, it.intrinsics, it.metric_scale, it.statistics, it.degenerate
        return self._body(buffers, _description(*facts))

    def in_bands(self, finisher: Finisher, workers: Workers, watch: Stopwatch) -> list[Stretch]:
        # Only the statistics need any array whole.
        whole = finisher.buffers(("depth", "mask")) if self.as_json else {}

        def deflated(band: slice) -> dict[str, Piece]:
            arrays = finisher.run(band, whole)
            with watch.stage("deflate"):
                return {it: self._piece(self._stored(it, arrays[it])) for it in self.fields}

        bands, buffers = workers.map(deflated, finisher.bands), list[Buffer]()
        camera, scale = finisher.camera, finisher.prediction.metric_scale
        statistics = finisher.statistics(whole) if self.as_json else None
        with watch.stage("assemble"):
            archive = Archive(buffers.append, bool(self.level), streamed=False)
            for name in self.fields:
                header = finisher.layout[name]
                stored = header._replace(dtype=np.dtype(np.uint8)) if name == "mask" else header
                archive.add(name, stored, [it[name] for it in bands])
            for name, array in _small(camera.intrinsics, scale).items():
                archive.add(name, Header(array.dtype, array.shape), [self._piece(array)])
            archive.close()
            facts = finisher.size, camera.intrinsics, scale, statistics, camera.degenerate
            return self._body(buffers, _description(*facts))

    def _piece(self, array: NDArray[Any]) -> Piece:
        return Piece.of(bytes_of(array), self.level)

    def _stored(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if name in ("points", "depth") and self.relative_error:
            if array.dtype != np.float32:
                raise TypeError(f"relative_error needs {name} of float32, not {array.dtype}")
            return _rounded(array, self.relative_error)
        return array.view(np.uint8) if name == "mask" else array

    def _body(self, buffers: list[Buffer], description: dict[str, Any]) -> list[Stretch]:
        if self.as_json:
            return json_stretches({**description, "npz": Pieces(buffers)})
        return stretches_of(buffers)


def _rounded(values: Floats, relative_error: float) -> Floats:
    """Clears the bits that the error leaves free, so that deflate finds little in their place."""
    dropped = _FRACTION_BITS + math.frexp(relative_error)[1]
    if dropped < 1:
        return values
    bits = values.view(np.uint32)
    rounded = bits + np.uint32(1 << dropped - 1)
    rounded &= np.uint32(2**32 - (1 << dropped))
    # Subnormal numbers would miss the bound, the largest would overflow, and NaN must stay NaN.
    sizes = bits & np.uint32(0x7FFFFFFF)
    sizes -= np.uint32(_SMALLEST)
    np.copyto(rounded, bits, where=sizes >= _HUGE - _SMALLEST)
    return rounded.view(np.float32)


def _small(intrinsics: Floats, metric_scale: float) -> Arrays:
    return {"intrinsics": intrinsics, "metric_scale": np.array(metric_scale, np.float32)}


def _description(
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


def write_png(it: DepthMap, unit: float, level: int, workers: Workers) -> bytes:
    levels = np.where(it.mask, it.depth, 0) / np.float64(unit)
    if not (most := levels.max()) < 0xFFFF + 0.5:
        raise ValueError(
            f"a depth of {most * unit:.6g} m does not fit 16 bits at depth_unit={unit:g}: "
            "give a larger unit, or another encoding"
        )
    # Level 0 is for invalid pixels alone.
    pixels = np.maximum(np.rint(levels, out=levels).astype(np.uint16), it.mask)
    fields = _description(pixels.shape, it.intrinsics, it.metric_scale, None, it.degenerate)
    del fields["statistics"]
    text = {PNG_KEYWORD: json.dumps({**fields, "depth_unit": unit})}
    return png(pixels, text=text, level=level, threads=workers.count)
