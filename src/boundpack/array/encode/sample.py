"""A few tiles that stand in for a part while plans compete."""

from math import prod

import numpy as np

from ..boxes import Shape, X, Y, Z, tile_counts
from ..dtypes import Array
from .arithmetic import spread_places
from .front_end import Cells

_SAMPLE_LIMITS = (1 << 15, 1 << 19)
_CELLS_PER_SAMPLE = 16
_MOST_CANDIDATES = 128
_SHORTEST_SERIES = 23  # planes
_PROBES = 64  # in each candidate


def persists(cells: Cells) -> bool:
    """Whether the fine pattern of one plane is still there many planes on, as in a time series."""
    depth = cells.values.shape[Z]
    return depth >= _SHORTEST_SERIES and resembles(cells, min(depth // 2, 24))


def resembles(cells: Cells, lag: int) -> bool:
    """Whether the fine pattern of one plane is there again so many planes on."""
    values, holes = cells.values, cells.holes
    batch, depth, height, width = values.shape
    if depth <= lag or width < 3:
        return False
    corners = (batch, depth - lag, height, width - 2)
    b, z, y, x = np.unravel_index(spread_places(512, prod(corners)), corners)
    places = (b, z + np.array([0, lag])[:, None], y, x + np.arange(3)[:, None, None])
    with np.errstate(all="ignore"):
        left, middle, right = values[places].astype(np.float64)
        first, later = (left - middle) + (right - middle)
        if holes is not None:
            first[holes[places].any(axis=(0, 1))] = 0
        agreement = np.sign(first) * np.sign(later)
    return bool(np.count_nonzero(agreement > 0) > 3 * np.count_nonzero(agreement < 0) + 16)


def _tile(shape: Shape, cells: int, deep: bool) -> Shape:
    if deep:
        depth = min(shape[Z], 64)
        return (1, depth, min(shape[Y], 16 if depth > 32 else 32), min(shape[X], 32))
    if shape[Z] > 1:
        depth = min(shape[Z], 16 if cells < 1 << 18 else 32)
        return (1, depth, min(shape[Y], 32 if depth > 4 else 64), min(shape[X], 64))
    height = min(shape[Y], 128)
    return (1, 1, height, min(shape[X], max(128, 16384 // height)))


def take_sample(cells: Cells, bound: float, deep: bool = False) -> Cells:
    """The tiles are stacked along the batch axis. Busy ones are likelier: they cost the bits."""
    values, holes = cells.values, cells.holes
    wanted = min(max(values.size // _CELLS_PER_SAMPLE, _SAMPLE_LIMITS[0]), _SAMPLE_LIMITS[1])
    if values.size <= 4 * _SAMPLE_LIMITS[0]:
        return cells
    tile = _tile(values.shape, wanted, deep)
    counts = tile_counts(values.shape, tile)
    numbers = np.unravel_index(spread_places(_MOST_CANDIDATES, prod(counts)), counts)
    corners = [
        np.minimum(n * size, end - size) for n, size, end in zip(numbers, tile, values.shape)
    ]

    activity = _activity(cells, corners, tile, bound)
    order = np.argsort(activity, kind="stable")
    cumulative, count = activity[order].cumsum(), max(round(wanted / prod(tile)), 1)
    picks = order[
        np.searchsorted(cumulative, (2 * np.arange(count) + 1) * cumulative[-1] // (2 * count))
    ]
    boxes = [
        tuple(slice(corner[pick], corner[pick] + size) for corner, size in zip(corners, tile))
        for pick in picks
    ]
    return cells._replace(
        values=np.concatenate([values[box] for box in boxes]),
        holes=None if holes is None else np.concatenate([holes[box] for box in boxes]),
    )


def _activity(cells: Cells, corners: list[Array], tile: Shape, bound: float) -> Array:
    """For each tile, a rough count of the bits between neighbours along x."""
    inner = np.unravel_index(spread_places(_PROBES, prod(tile)), tile)
    *outer, x = (corner[:, None] + offsets for corner, offsets in zip(corners, inner))
    here, beside = (*outer, x), (*outer, np.maximum(x - 1, 0))
    with np.errstate(all="ignore"):
        changes = np.abs(cells.values[here].astype(np.float64) - cells.values[beside]) / bound
        bits = np.frexp(np.minimum(np.nan_to_num(changes), 2.0**40) * 4 + 1)[1] - 1
    if cells.holes is not None:
        bits *= (cells.holes[here] | cells.holes[beside]) == 0
    activity: Array = 8 * bits.sum(axis=1, dtype=np.int64) + 1
    return activity
