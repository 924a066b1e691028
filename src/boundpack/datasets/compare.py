"""Measures the variables of a compressed dataset against the original's, by decoding them all."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..array.boxes import split, whole
from ..array.dtypes import Array
from ..formats import catalogue, cf
from ..formats.dataset import Piece, Variable
from ..formats.files import Files
from ..formats.rechunk import for_boxes
from ..meaning import Meaning, Missing, outside
from ..progress import Progress
from .agreement import equal
from .bounds import Bound, Decision, in_physical_units
from .chunking import slabs
from .descriptions import variable_faults
from .ranges import settled
from .runners import Runner, Task
from .widening import widened_like

_ROUNDING = 1e-12  # of the sums here; the encoder's own are exact


class Holds(IntEnum):
    """What the copy's format can keep of the original, and so what is asked of it."""

    VALUES = 0
    MISSING_CELLS = 1
    ATTRIBUTES = 2
    ALL = 3


@dataclass(frozen=True)
class Comparison:
    """Figures are in physical units, over the cells that hold a value, and None where unknown."""

    variable: str
    raw_nbytes: int
    nbytes: int | None = None
    mode: str | None = None
    bound: float | None = None
    max_error: float | None = None
    rmse: float | None = None
    bias: float | None = None
    held: bool = False
    fault: str | None = None  # why not

    @property
    def ratio(self) -> float | None:
        return self.raw_nbytes / self.nbytes if self.nbytes else None


class _Errors(NamedTuple):
    cells: int = 0
    largest: float = 0.0
    norm: float = 0.0  # the root of the sum of squares
    total: float = 0.0
    past: int = 0  # cells beyond a bound on each value
    changed: int = 0  # cells that had to come back exactly, and did not

    def plus(self, other: "_Errors") -> "_Errors":
        return _Errors(
            self.cells + other.cells,
            max(self.largest, other.largest),
            math.hypot(self.norm, other.norm),
            self.total + other.total,
            self.past + other.past,
            self.changed + other.changed,
        )


def _alike(original: Variable, decoded: Variable) -> tuple[Variable, Variable]:
    """As stored, which is exact, if both are stored in one way; otherwise in physical units."""
    if not (original.numeric and decoded.numeric):
        same = original.dtype == decoded.dtype
        return (original if same else catalogue.storable("netcdf", original)), decoded
    original, decoded = cf.unsigned(original), cf.unsigned(decoded)
    if (wide := widened_like(original, decoded)) is not original:
        return wide, decoded
    packings = [it.meaning.packing and it.meaning.packing[:2] for it in (original, decoded)]
    if packings[0] == packings[1] and original.dtype.kind == decoded.dtype.kind != "f":
        return original, decoded
    return cf.unpacked(original), cf.unpacked(decoded)


def _read_both(first: Piece, second: Piece, files: Files) -> Any:
    return first(files), second(files)


class _Reading(NamedTuple):
    """What the original's values mean, and which of the copy's its readers take for missing."""

    meaning: Meaning
    missing: Missing


def _measure(reading: _Reading | None, bound: Bound, pair: Array) -> _Errors:
    if reading is None:
        return _Errors(changed=not equal(*pair))
    ours, theirs = (np.ravel(it) for it in pair)
    errors = _Errors()
    for box in split(whole(ours.shape), (1,), 1 << 20):
        errors = errors.plus(_measure_cells(ours[box], theirs[box], reading, bound))
    return errors


def _measure_cells(x: Array, y: Array, reading: _Reading, bound: Bound) -> _Errors:
    meaning, theirs = reading
    absent, its_absent = meaning.missing.where(x) | np.isnan(x), theirs.where(y) | np.isnan(y)
    special = absent | its_absent | np.isinf(x) | np.isinf(y)
    differs = (x != y) & ((x == x) | (y == y))
    if meaning.missing != theirs:  # a format with fewer ways to say "missing" uses one for all
        differs &= ~absent
    changed = int(np.count_nonzero((absent != its_absent) | (special & differs)))
    x, y = x[~special], y[~special]
    if valid := meaning.valid_range:
        changed += int(np.count_nonzero(outside(valid, x) != outside(valid, y)))
    with np.errstate(over="ignore", under="ignore"):
        if x.dtype.kind == "f":
            sizes = np.abs(y.astype(float) - x)
        else:  # a float64 would round 64-bit integers
            sizes = (
                np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)
            ).astype(float)
        allowed = bound.value * (np.abs(x.astype(float)) if bound.mode == "pointwise_error" else 1)
        largest = float(sizes.max(initial=0))
        shares = sizes / largest if 0 < largest < math.inf else sizes
        norm = largest * math.sqrt(np.square(shares).sum())
        total = largest * float(np.where(y < x, -shares, shares).sum())
    past = 0 if bound.mode == "rmse" else int(np.count_nonzero(sizes > allowed))
    return _Errors(x.size, largest, norm, total, past, changed)


def compare(
    pairs: Mapping[str, tuple[Variable, Variable | None]],
    asked: Mapping[str, Decision] | None,
    rounding: Mapping[str, float],
    holds: Holds,
    files: Files,
    run: Runner,
    progress: Progress,
) -> Iterator[Comparison]:
    """Against the `asked` bounds, or else those that the compressed variables declare.

    `rounding` is how far the original's own values are uncertain, for those that a join computes.
    """
    if asked:
        originals = {name: it for name, (it, _) in pairs.items()}
        asked = settled(originals, {it: asked[it] for it in pairs}, (), True, run, Progress())
    total, done = max(sum(it.nbytes for it, _ in pairs.values()), 1), 0
    for name, (original, decoded) in pairs.items():
        row = Comparison(name, original.nbytes)
        stretch = progress.between(done / total, (done := done + original.nbytes) / total)
        if decoded is None:
            yield replace(row, fault="it is absent")
        elif decoded.shape != original.shape:
            yield replace(row, fault=f"its shape is {decoded.shape}, not {original.shape}")
        else:
            row = replace(row, nbytes=decoded.stored_size(files) if decoded.stored_size else None)
            its = asked[name] if asked else None
            slack = rounding.get(name, 0.0)
            row = _compare(row, original, decoded, its, slack, holds, files, run, stretch)
            faults = [row.fault] if row.fault else []
            if holds >= Holds.ATTRIBUTES:
                faults += variable_faults(original, decoded, holds is Holds.ALL)
            yield replace(row, held=not faults, fault="; ".join(faults) or None)


def _bound(decoded: Variable, asked: Decision | None) -> Bound | None:
    """In physical units. None if only a size was promised."""
    if asked:
        return asked.bound
    declared = Bound(*decoded.stored) if decoded.stored else Bound()
    return None if declared.mode == "max_bytes" else in_physical_units(decoded, declared)


def _compare(
    row: Comparison,
    original: Variable,
    decoded: Variable,
    asked: Decision | None,
    slack: float,
    holds: Holds,
    files: Files,
    run: Runner,
    progress: Progress,
) -> Comparison:
    x, y = _alike(original, decoded)
    bound, scale = _bound(decoded, asked), x.meaning.scale
    if bound and bound.mode == "pointwise_error" and x.meaning.packing:
        x, y, scale = cf.unpacked(x), cf.unpacked(y), 1.0
    limit = bound or Bound("abs_error", math.inf)
    if scale != 1 and limit.mode != "lossless":
        limit = Bound(limit.mode, limit.value / scale * (1 + _ROUNDING))
    if slack and limit.mode == "lossless":
        limit = Bound("abs_error", slack)
    meaning = x.meaning
    if meaning.packing:  # in a wider type, the attributes may not tell all of it
        meaning = meaning._replace(valid_range=cf.unsigned(original).meaning.valid_range)
    reading = _Reading(meaning, (meaning if holds is Holds.VALUES else y.meaning).missing)
    step = partial(_measure, reading if x.numeric and y.numeric else None, limit)
    boxes = slabs(x, y.grain, 1 << 26) if y.grain and y.shape else x.boxes()
    x = for_boxes(x, boxes, files)
    tasks = (Task(partial(_read_both, x.piece(box), y.piece(box)), [step]) for box in boxes)
    errors = _Errors()
    for count, more in enumerate(run(tasks), 1):
        errors = errors.plus(more)
        progress.report(count / len(boxes))
    rmse, fault = errors.norm / math.sqrt(max(errors.cells, 1)), None
    if errors.changed:
        fault = "missing or special cells have changed" if x.numeric else "its values have changed"
    elif errors.past:
        fault = f"{errors.past:,} values are past the bound"
    elif limit.mode == "rmse" and rmse > limit.value * (1 + _ROUNDING):
        fault = "the RMSE is past the bound"
    if bound is None:
        assert decoded.stored
        bound = Bound(*decoded.stored)
        fault = fault or ("it is too large" if (row.nbytes or 0) > bound.value else None)
    elif errors.past and asked and asked.reason:
        fault = f"it has changed, but should be exact ({asked.reason})"
    elif errors.past and not (asked or decoded.stored):
        fault = "it declares no bound, yet its values have changed"
    row = replace(row, mode=bound.mode, bound=bound.value, fault=fault)
    if not x.numeric:
        return row
    bias = errors.total / max(errors.cells, 1)
    return replace(row, max_error=errors.largest * scale, rmse=rmse * scale, bias=bias * scale)
