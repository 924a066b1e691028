"""The HDF5 filter's 32-bit parameters: the user's settings, and then what a dataset adds."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._util.dtypes import TYPES, DType, type_code
from ..errors import CorruptStreamError, UnsupportedStreamError
from .chunks import BOUNDS, Settings

FILTER_ID = 45_136  # in the range for private use
VERSION = 1
_EFFORTS = ("default", "fast", "best")
# Version; bound, effort, rewritable, sealed; error and valid range; the number of kept values.
_HEAD = struct.Struct("<I4B3dI")
_ALL = (-math.inf, math.inf)
_CHUNK = struct.Struct("<4B8s")  # dtype, big-endian, has a fill value, rank; the fill value


class Chunks(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    fill: bytes | None  # as it lies in a chunk


def pack(settings: Settings, chunks: Chunks | None = None) -> tuple[int, ...]:
    if settings.block_shape:
        raise ValueError(
            "HDF5 decodes whole chunks, so block_shape has no use: choose smaller chunks"
        )
    if any(float(value) != value for value in settings.keep):
        raise ValueError("through HDF5, keep takes only values that a float64 holds")
    errors = [getattr(settings, name) or 0.0 for name in BOUNDS]
    flags = _EFFORTS.index(settings.effort), settings.rewritable, settings.sealed
    reals = max(errors), *(settings.valid_range or _ALL)
    data = _HEAD.pack(VERSION, errors.index(max(errors)), *flags, *reals, len(settings.keep))
    data += struct.pack(f"<{len(settings.keep)}d", *settings.keep)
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
