"""The errors of a box of decoded cells, and whether its special cells are as they were."""

import math
from typing import NamedTuple

import numpy as np

from .._util.boxes import TASK_CELLS, split, whole
from .._util.dtypes import Array
from ..meaning import Meaning, Missing, outside
from .agreement import equal
from .differences import difference, largest_size, magnitude, norm, total
from .formats.loss import Loss


class Errors(NamedTuple):
    cells: int = 0
    largest: float = 0.0
    norm: float = 0.0  # the root of the sum of squares
    total: float = 0.0
    past: int = 0  # cells beyond a bound on each value
    changed: int = 0  # cells that had to come back exactly, and did not
    beyond: float = 0.0  # the norm of what the errors have beyond the bound on each value

    def plus(self, other: "Errors") -> "Errors":
        return Errors(
            self.cells + other.cells,
            max(self.largest, other.largest),
            math.hypot(self.norm, other.norm),
            self.total + other.total,
            self.past + other.past,
            self.changed + other.changed,
            math.hypot(self.beyond, other.beyond),
        )


class Reading(NamedTuple):
    """What the original's values mean, and which of the copy's its readers take for missing."""

    meaning: Meaning
    missing: Missing


def measure(reading: Reading | None, bound: Loss, pair: Array) -> Errors:
    if reading is None:
        return Errors(changed=not equal(*pair))
    ours, theirs = (np.ravel(it) for it in pair)
    errors = Errors()
    for box in split(whole(ours.shape), (1,), TASK_CELLS // 4):
        errors = errors.plus(_measure_cells(ours[box], theirs[box], reading, bound))
    return errors


def special_cells(x: Array, y: Array, reading: Reading) -> Array:
    """The cells that have no error, but must come back as they were."""
    missing = reading.meaning.missing.where(x) | reading.missing.where(y)
    return np.asarray(missing | ~(np.isfinite(x) & np.isfinite(y)))


def unbounded_cells(x: Array, y: Array, reading: Reading) -> Array:
    """The special cells, but for those that are only outside the valid range."""
    if reading.meaning.missing != reading.missing:
        return special_cells(x, y, reading)
    marks = Missing(reading.missing.marks, None)
    return np.asarray(marks.where(x) | marks.where(y) | ~(np.isfinite(x) & np.isfinite(y)))


def _changed(x: Array, y: Array, reading: Reading, bound: Loss) -> int:
    """Of special cells. One that is only outside the valid range may move within the bound."""
    ours, theirs = reading.meaning.missing, reading.missing
    absent, its_absent = ours.where(x) | np.isnan(x), theirs.where(y) | np.isnan(y)
    differs = (x != y) & ((x == x) | (y == y))
    if ours != theirs:  # a format with fewer ways to say "missing" uses one for all
        differs &= ~absent
    elif ours.limits and bound:
        marks = Missing(ours.marks, None)
        with np.errstate(all="ignore"):
            most = bound.rmse + bound.abs_error + bound.pointwise_error * magnitude(x)
            near = np.isfinite(errors := difference(x, y)) & (np.abs(errors) <= most)
        differs &= ~near | marks.where(x) | marks.where(y)
    return int(np.count_nonzero((absent != its_absent) | differs))


def _measure_cells(x: Array, y: Array, reading: Reading, bound: Loss) -> Errors:
    changed = 0
    if (special := special_cells(x, y, reading)).any():
        changed = _changed(x[special], y[special], reading, bound)
        x, y = x[~special], y[~special]
    if valid := reading.meaning.valid_range:
        changed += int(np.count_nonzero(outside(valid, x) != outside(valid, y)))
    errors = difference(x, y)
    if not (largest := largest_size(errors)):
        return Errors(x.size, changed=changed)
    found = Errors(x.size, largest, norm(errors), total(errors), changed=changed)
    if largest <= bound.abs_error:
        return found
    with np.errstate(over="ignore", under="ignore"):
        share = bound.pointwise_error and bound.pointwise_error * magnitude(x)
        excess = np.maximum(np.abs(errors) - (bound.abs_error + share), 0)
    if bound.rmse:
        return found._replace(beyond=norm(excess))
    return found._replace(past=int(np.count_nonzero(excess)))
