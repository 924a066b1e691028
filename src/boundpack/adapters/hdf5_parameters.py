"""The HDF5 filter's 32-bit parameters: the user's settings, and then what a dataset adds."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._util.dtypes import TYPES, DType, type_code
from ..array.options import SHAPES
from ..errors import CorruptStreamError, UnsupportedStreamError
from .chunks import BOUNDS, Settings, bound_of, floor_of

FILTER_ID = 45_136  # in the range for private use
VERSION = 2  # which adds a floor and thresholds, and is written only for those
_EFFORTS = ("default", "fast", "best")
# Version; bound, effort, rewritable, sealed; error and valid range; the number of kept values.
_HEAD = struct.Struct("<I4B3dI")
_MORE = struct.Struct("<dI")  # the floor, and the number of thresholds
_ALL = (-math.inf, math.inf)
_CHUNK = struct.Struct("<4B8s")  # dtype, big-endian, has a fill value, rank; the fill value


class Chunks(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    fill: bytes | None  # as it lies in a chunk


def pack(settings: Settings, chunks: Chunks | None = None) -> tuple[int, ...]:
    if shapes := [it for it in SHAPES if getattr(settings, it)]:
        raise ValueError(
            f"HDF5 decodes whole chunks, so {shapes[0]} has no use: choose smaller chunks"
        )
    if settings.overviews:
        raise ValueError("HDF5 decodes whole chunks, so overviews=True has no use: write Zarr")
    if any(float(value) != value for value in settings.keep):
        raise ValueError("through HDF5, keep takes only values that a float64 holds")
    (mode, error), floor, thresholds = bound_of(settings), floor_of(settings), settings.thresholds
    version, bound = VERSION if floor or thresholds else 1, BOUNDS.index(mode) if error else 0
    flags = _EFFORTS.index(settings.effort), settings.rewritable, settings.sealed
    reals = error, *(settings.valid_range or _ALL)
    data = _HEAD.pack(version, bound, *flags, *reals, len(settings.keep))
    data += struct.pack(f"<{len(settings.keep)}d", *settings.keep)
    if version > 1:
        data += struct.pack(
            f"{_MORE.format}{len(thresholds)}d", floor, len(thresholds), *thresholds
        )
    if chunks:
        shape, dtype, fill = chunks
        data += _CHUNK.pack(
            type_code(dtype), dtype.str[0] == ">", bool(fill), len(shape), fill or b""
        )
        data += struct.pack(f"<{len(shape)}I", *shape)
    return struct.unpack(f"<{len(data) // 4}I", data)


def unpack(words: Sequence[int], with_chunks: bool) -> tuple[Settings, Chunks | None]:
    """No words at all stand for the default settings."""
    if words and words[0] > VERSION:
        raise UnsupportedStreamError(
            f"filter parameters of version {words[0]} need a newer boundpack"
        )
    words = words or pack(Settings())
    data = struct.pack(f"<{len(words)}I", *words)
    try:
        _, bound, effort, rewritable, sealed, error, low, high, count = _HEAD.unpack_from(data)
        keep, at = struct.unpack_from(f"<{count}d", data, _HEAD.size), _HEAD.size + 8 * count
        named = {BOUNDS[bound]: error, "effort": _EFFORTS[effort]}
        if words[0] > 1:
            floor, count = _MORE.unpack_from(data, at)
            named["thresholds"] = struct.unpack_from(f"<{count}d", data, at + _MORE.size)
            named, at = {"abs_error": floor or None} | named, at + _MORE.size + 8 * count
        named["valid_range"] = None if (low, high) == _ALL else (low, high)
        settings = Settings(**named, keep=keep, rewritable=bool(rewritable), sealed=bool(sealed))
        if not with_chunks:
            return settings, None
        code, big_endian, filled, rank, fill = _CHUNK.unpack_from(data, at)
        dtype = np.dtype(f"{'>' if big_endian else '<'}{TYPES[code]}")
        shape = struct.unpack_from(f"<{rank}I", data, at + _CHUNK.size)
    except (struct.error, IndexError, ValueError):
        raise CorruptStreamError("the filter's parameters are damaged or cut short") from None
    return settings, Chunks(shape, dtype, fill[: dtype.itemsize] if filled else None)
