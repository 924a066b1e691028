"""A shrunken picture of a stream, which the core averages."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .._util.arguments import integer
from .._util.boxes import Shape
from .._util.dtypes import Array, DType
from .._util.progress import Progress
from ..outputs.limits import hold_to_limit
from .options import checked_number, listed
from .selection import Selection, select
from .stream import Stream

_MAX_LEVEL = 62


def read_overview(
    stream: Stream,
    level: int,
    axes: int | Sequence[int] | None,
    key: Any,
    missing: Any,
    threads: int,
    limit: int | None,
    progress: Progress,
) -> Any:
    header = stream.header
    if not 0 <= (level := integer("level", level)) <= _MAX_LEVEL:
        raise ValueError(f"level must be from 0 to {_MAX_LEVEL}, not {level}")
    shrunk = _axes(axes, len(header.shape))
    shape = tuple(-(-n >> level) if axis in shrunk else n for axis, n in enumerate(header.shape))
    selection = None if key is ... else _region(key, shape)
    shape = selection.shape if selection else shape
    dtype = _mean_type(header.dtype)
    hold_to_limit(prod(shape) * (dtype.itemsize + (header.fill is not None)), limit)
    means = np.empty(shape, dtype)
    starts = [it.start for it in selection.ranges] if selection else [0] * len(shape)
    cells, bits = selection.align(means) if selection else means, sum(1 << it for it in shrunk)
    fills = _missing(missing, header.dtype)
    read = stream.native.begin_overview(level, bits, fills, starts, cells, dtype.char in "dD")
    stream.finish(read, threads, progress)
    result = _as_times(means, header.dtype) if header.dtype.kind in "mM" else means
    if header.fill is not None:
        result = np.ma.MaskedArray(result, np.isnan(means))
    return result[()] if selection and selection.scalar else result


def _missing(given: Any, dtype: DType) -> list[float]:
    if dtype.kind in "mM":
        given = np.array(listed(given), dtype).astype(np.int64)
    return [float(checked_number("missing", it)) for it in listed(given)]


def _region(key: Any, shape: Shape) -> Selection:
    selection = select(key, shape)
    if selection.lists or any(len(it) > 1 and it.step != 1 for it in selection.ranges):
        raise IndexError("an overview's region takes integers, and slices with a step of 1 or -1")
    return selection


def _axes(axes: int | Sequence[int] | None, rank: int) -> set[int]:
    if axes is None:
        return set(range(rank))
    named = [integer("an axis", it) for it in listed(axes)]
    if beyond := [axis for axis in named if not -rank <= axis < rank]:
        raise ValueError(f"axes names axis {beyond[0]}, but the array has {rank} axes")
    if len(distinct := {axis % rank for axis in named}) < len(named):
        raise ValueError(f"axes names an axis twice: {tuple(named)}")
    return distinct


def _mean_type(dtype: DType) -> DType:
    """The narrowest that holds the dtype's values, or else float64."""
    if dtype.kind == "c":
        return dtype.newbyteorder("=")
    return np.dtype("f4" if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else "f8")


def _as_times(means: Array, dtype: DType) -> Array:
    latest = np.nextafter(2.0**63, 0)
    counts = np.where(np.isnan(means), -(2.0**63), np.clip(np.rint(means), -latest, latest))
    return counts.astype(np.int64).view(dtype.newbyteorder("="))
