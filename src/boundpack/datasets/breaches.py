"""Checks what one number cannot say of a bound: its floor, thresholds, cells and slices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._util.boxes import Box
from .._util.dtypes import Array
from ..meaning import Packing
from .differences import ROUNDING, difference, magnitude
from .formats.bound import Bound, BoundMap


class Found(NamedTuple):
    """In one box."""

    past: int
    crossed: list[int]  # cells, for each threshold
    squares: Array | None  # for each slice: the sum of squared errors, as shares of its RMSE
    cells: Array | None


def find(bound: Bound, packing: Packing | None, x: Array, y: Array, special: Array) -> Found:
    """`bound` is the box's own, in physical units. `special` cells have no error."""
    with np.errstate(all="ignore"):
        ours, theirs = (packing.unpack(it[~special]) if packing else it[~special] for it in (x, y))
        crossed = [
            int(np.count_nonzero(((ours < it) != (theirs < it)) | ((ours > it) != (theirs > it))))
            for it in bound.thresholds
        ]
        if not (bound.map or bound.floor):
            return Found(0, crossed, None, None)
        errors = np.where(special, 0, np.abs(difference(x, y)))
        if packing:
            errors *= abs(float(packing.scale)) / (1 + ROUNDING)
        if bound.map and bound.mode == "rmse":
            shares = np.where(errors == 0, 0, errors / bound.map.values)
            rest = tuple(axis for axis, n in enumerate(bound.map.values.shape) if n == 1)
            sums = (it.sum(rest, keepdims=True) for it in (shares**2, ~special))
            return Found(0, crossed, *sums)
        limits = bound.map.values if bound.map else np.array(bound.floor)
        if bound.floor:
            limits = np.maximum(limits, bound.value * magnitude(x))
        return Found(int(np.count_nonzero(errors > limits)), crossed, None, None)


class Breaches:
    """Of one bound, in a whole variable."""

    def __init__(self, bound: Bound) -> None:
        self._bound, self._past, self._crossed = bound, 0, np.zeros(len(bound.thresholds), int)
        slices = bound.map.values.shape if bound.map and bound.mode == "rmse" else ()
        self._squares, self._cells = np.zeros(slices), np.zeros(slices, int)

    def bound_in(self, box: Box) -> Bound:
        whole = self._bound.map
        return self._bound._replace(map=whole and BoundMap(whole.values[whole.place(box)]))

    def add(self, box: Box, found: Found) -> None:
        self._past += found.past
        self._crossed += np.array(found.crossed, int)
        if self._bound.map and found.squares is not None:
            place: Any = self._bound.map.place(box)
            self._squares[place] += found.squares
            self._cells[place] += found.cells

    def faults(self) -> Iterator[str]:
        if self._past:
            yield f"{self._past:,} values are past the bound"
        if slices := np.count_nonzero(self._squares > self._cells * (1 + 2 * ROUNDING)):
            yield f"the RMSE of {slices:,} slices is past the bound"
        for threshold, count in zip(self._bound.thresholds, self._crossed.tolist()):
            if count:
                yield f"{count:,} values have crossed the threshold {threshold:.7g}"
