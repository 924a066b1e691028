"""range_error and psnr for each slice of a variable, against that slice's own range."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._util.dtypes import Array, Number
from ..array.extent import Extent
from ..meaning import Range, outside
from .differences import difference
from .formats.bound import BoundMap
from .formats.dataset import Variable
from .runners import Runner, Task

_BELOW = 1 - 2.0**-48  # makes up for the rounding of the few steps here


def _ends(
    keep: Sequence[Number], ends: Range, rest: tuple[int, ...], values: Array
) -> tuple[Array, Array]:
    """Of each slice. One without values gets them the wrong way round."""
    counted = np.isfinite(values) & ~outside(ends, values)
    with np.errstate(over="ignore"):
        for it in keep:
            counted &= values != it
    return (
        values.min(rest, keepdims=True, where=counted, initial=ends[1]),
        values.max(rest, keepdims=True, where=counted, initial=ends[0]),
    )


def slice_ranges(
    variable: Variable, axes: Sequence[int], extent: Extent, keep: Sequence[Number], run: Runner
) -> Array:
    """In physical units. What lies beyond the whole's `extent` is a fill, and does not count."""
    shape = [n if axis in axes else 1 for axis, n in enumerate(variable.shape)]
    if not extent.ends or variable.dtype == bool:
        return np.zeros(shape)
    ends = extent.ends[0], extent.ends[1]
    lows, highs = (np.full(shape, it, variable.dtype) for it in ends[::-1])
    rest = tuple(axis for axis, n in enumerate(shape) if n == 1)
    step, boxes = partial(_ends, keep, ends, rest), variable.boxes()
    for box, (low, high) in zip(boxes, run(Task(variable.piece(it), [step]) for it in boxes)):
        place = BoundMap(lows).place(box)
        lows[place], highs[place] = np.minimum(lows[place], low), np.maximum(highs[place], high)
    return np.asarray(difference(lows, highs).clip(0, np.finfo(float).max) * variable.meaning.scale)


def resolved(mode: str, share: float, ranges: Array) -> Array:
    """The abs_error of each slice, or its RMSE."""
    factor = share if mode == "range_error" else 10 ** (-share / 20)
    with np.errstate(over="ignore", under="ignore"):
        bounds: Array = np.minimum(ranges * (factor * _BELOW), np.finfo(float).max)
    return np.where(bounds < np.finfo(float).tiny, 0, bounds)
