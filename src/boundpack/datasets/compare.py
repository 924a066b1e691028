"""Measures a compressed dataset against its original, by decoding all of it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..array.boxes import split, whole
from ..array.dtypes import Array
from ..array.header import RANGE_MODES
from ..formats import catalogue, cf
from ..formats.dataset import Piece, Variable
from ..formats.files import Files
from ..progress import Progress
from . import plan
from .bounds import Bound, in_physical_units, scale_of
from .chunking import slabs
from .harmonise import agree
from .join import equal
from .runners import Runner, Task

_ROUNDING = 1e-12  # of the sums here; the encoder's own are exact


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
    packings = [it and it[:2] for it in map(cf.Packing.of, (original, decoded))]
    if packings[0] == packings[1] and original.dtype.kind == decoded.dtype.kind != "f":
        return original, decoded
    return cf.unpacked(original), cf.unpacked(decoded)


def _read_both(first: Piece, second: Piece, files: Files) -> Any:
    return first(files), second(files)


def _measure(missing: cf.Missing | None, bound: Bound, blanks: bool, pair: Array) -> _Errors:
    if missing is None:
        return _Errors(changed=not equal(*pair))
    ours, theirs = (np.ravel(it) for it in pair)
    errors = _Errors()
    for box in split(whole(ours.shape), (1,), 1 << 20):
        errors = errors.plus(_measure_cells(ours[box], theirs[box], missing, bound, blanks))
    return errors


def _measure_cells(x: Array, y: Array, missing: cf.Missing, bound: Bound, blanks: bool) -> _Errors:
    special = ~np.isfinite(x) | ~np.isfinite(y) | missing.where(x) | missing.where(y)
    # A stream has no valid range, so it holds NaN or its fill value for what lay outside.
    blanked = blanks and missing.where(x) & (np.isnan(y) | missing.where(y))
    changed = int(
        np.count_nonzero(special & np.logical_not(blanked) & (x != y) & ((x == x) | (y == y)))
    )
    x, y = x[~special], y[~special]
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
    asked: Mapping[str, Bound] | None,
    files: Files,
    run: Runner,
    progress: Progress,
) -> Iterator[Comparison]:
    """Against the `asked` bounds, or else those that the compressed variables declare."""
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
            yield _compare(row, original, decoded, asked[name] if asked else None, run, stretch)


def _bound(x: Variable, decoded: Variable, asked: Bound | None, run: Runner) -> Bound | None:
    """In physical units. None if only a size was promised."""
    if asked and asked.mode in RANGE_MODES:
        physical = {"": cf.physical(x)}
        return plan.resolved(physical, {"": asked}, (), run, Progress())[""]
    if asked:
        return asked
    declared = Bound(*decoded.stored) if decoded.stored else Bound()
    return None if declared.mode == "max_bytes" else in_physical_units(decoded, declared)


def _compare(
    row: Comparison,
    original: Variable,
    decoded: Variable,
    asked: Bound | None,
    run: Runner,
    progress: Progress,
) -> Comparison:
    x, y = _alike(original, decoded)
    bound, scale = _bound(x, decoded, asked, run), scale_of(x)
    if bound and bound.mode == "pointwise_error" and cf.Packing.of(x):
        x, y, scale = cf.unpacked(x), cf.unpacked(y), 1.0
    limit = bound or Bound("abs_error", math.inf)
    if scale != 1 and limit.mode != "lossless":
        limit = Bound(limit.mode, limit.value / scale * (1 + _ROUNDING))
    blanks = not (y.numeric and cf.Missing.of(y).limited)
    step = partial(_measure, cf.Missing.of(x) if x.numeric and y.numeric else None, limit, blanks)
    boxes = slabs(x, y.grain, 1 << 26) if y.grain and y.shape else x.boxes()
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
    elif errors.past and not (asked or decoded.stored):
        fault = "it declares no bound, yet its values have changed"
    for key in ("units", "calendar"):
        if key in decoded.attrs and not agree([original, decoded], key):
            fault = fault or f"its {key} attribute has changed"
    row = replace(row, mode=bound.mode, bound=bound.value, held=not fault, fault=fault)
    if not x.numeric:
        return row
    bias = errors.total / max(errors.cells, 1)
    return replace(row, max_error=errors.largest * scale, rmse=rmse * scale, bias=bias * scale)
