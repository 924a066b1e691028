"""What a bound does not tell: the mean, zeros, extremes, gradients, and where errors are worst.

Each box is surveyed apart, on any thread. A `Tally` adds the surveys up.
"""

import math
from dataclasses import dataclass, field
from posixpath import basename
from typing import IO, NamedTuple

import numpy as np

from .._util.boxes import Box, Shape, start_of
from .._util.dtypes import Array, Number
from ..meaning import Packing
from .differences import difference, largest_size, norm
from .formats.dataset import Variable

Axes = tuple[int, ...]

_TIE = 0.01  # nearly every plane comes this close to an absolute bound


@dataclass(frozen=True)
class Details:
    """In physical units, over the cells that hold a value both before and after."""

    mean: float | None = None  # the original's
    relative_bias: float | None = None  # the change of the mean, as a share of its size
    zeros: int = 0  # in the original
    zeros_moved: int = 0
    zeros_made: int = 0
    minimum_before: Number | None = None
    minimum_after: Number | None = None
    maximum_before: Number | None = None
    maximum_after: Number | None = None
    # The RMS error of the differences between neighbours, as a share of the original's RMS
    # difference, for each dimension along which the original varies; and the largest of these.
    gradient_errors: dict[str, float] = field(default_factory=dict)
    gradient_error: float | None = None
    max_relative_error: float | None = None  # if the bound is pointwise
    worst_cell: Shape | None = None  # that with the largest error in the worst plane


class _Planes(NamedTuple):
    """For each plane that a box cuts, in C order."""

    largest: Array
    norm: Array
    counts: Array
    cell: Array  # the index in the variable of its largest error, a row each

    def plus(self, other: "_Planes") -> "_Planes":
        return _Planes(
            np.maximum(self.largest, other.largest),
            np.hypot(self.norm, other.norm),
            self.counts + other.counts,
            np.where((other.largest > self.largest)[:, None], other.cell, self.cell),
        )


class _Candidate(NamedTuple):
    largest: float
    rmse: float
    cell: Shape


class Survey(NamedTuple):
    box: Box
    cells: int
    mean: float
    zeros: Array  # those in the original, those moved, and those made
    lowest: list[Number]  # before and after, if there are cells
    highest: list[Number]
    relative: float
    gradients: Array  # for each axis, the norms of the differences of values and of errors
    faces: dict[tuple[int, int], Array]  # values and errors, by axis and end (0 or -1)
    planes: _Planes


def survey(
    x: Array,
    y: Array,
    special: Array,
    packing: Packing | None,
    box: Box,
    shape: Shape,
    plane: Axes,
) -> Survey:
    """Of one box of stored values. `special` marks the cells that have no error to measure."""
    errors = difference(x, y)
    if packing:
        errors, x, y = errors * float(packing.scale), packing.unpack(x), packing.unpack(y)
    both = np.where(special, np.nan, np.stack([x.astype(float), errors]))
    x, y, errors = x[~special], y[~special], errors[~special]
    was, now = x == 0, y == 0
    with np.errstate(over="ignore", under="ignore"):
        mean = float(np.divide(x, max(x.size, 1), dtype=float).sum())
        relative = largest_size(errors[~was] / x[~was])
    faces = {
        (axis, end): both.take(end, axis + 1)
        for axis, side in enumerate(box)
        for end, inner in ((0, side.start > 0), (-1, side.stop < shape[axis]))
        if inner
    }
    along = (np.moveaxis(both, axis + 1, 1) for axis in range(len(box)))
    return Survey(
        box,
        x.size,
        mean,
        np.array([np.count_nonzero(it) for it in (was, was & ~now, now & ~was)]),
        [it.min().item() for it in (x, y) if it.size],
        [it.max().item() for it in (x, y) if it.size],
        relative,
        np.reshape([_steps(it[:, :-1], it[:, 1:]) for it in along], (-1, 2)),
        faces,
        _planes(both[1], box, plane),
    )


def _steps(these: Array, neighbours: Array) -> list[float]:
    """The norms of the differences of values and of errors, at half their size to stay finite."""
    with np.errstate(under="ignore", invalid="ignore"):
        steps = neighbours / 2 - these / 2
    steps[np.isnan(steps)] = 0
    return [norm(it) for it in steps]


def _planes(errors: Array, box: Box, plane: Axes) -> _Planes:
    order = [*(axis for axis in range(len(box)) if axis not in plane), *sorted(plane)]
    cells = math.prod(errors.shape[axis] for axis in plane)
    sizes = np.abs(errors).transpose(order).reshape(-1, cells)
    absent = np.isnan(sizes)
    sizes[absent] = 0
    largest = sizes.max(1)
    with np.errstate(under="ignore", invalid="ignore"):
        shares = sizes / np.where(largest > 0, largest, 1)[:, None]
        norms = np.nan_to_num(largest * np.sqrt(np.square(shares).sum(1)), nan=math.inf)
    places = np.arange(len(sizes)) * cells + sizes.argmax(1)
    worst = np.empty((len(sizes), len(box)), int)
    for axis in reversed(order):
        places, worst[:, axis] = np.divmod(places, errors.shape[axis])
    return _Planes(largest, norms, cells - absent.sum(1), worst + np.array(start_of(box), int))


class Tally:
    """The boxes must form a grid, and each must come after its neighbours nearer the origin."""

    def __init__(self, variable: Variable, plane: Axes, scratch: IO[bytes]) -> None:
        self._variable, self._plane = variable, plane
        self._cells, self._mean, self._relative = 0, 0.0, 0.0
        self._zeros, self._gradients = np.zeros(3, int), np.zeros((len(variable.shape), 2))
        self._lowest, self._highest = list[Number](), list[Number]()
        # The faces that wait for a neighbour span the whole variable, so they may outgrow memory.
        self._scratch, self._places = scratch, dict[tuple[int, Shape], int]()
        self._unfinished: dict[Shape, _Planes] = {}
        self._candidates: list[_Candidate] = []

    def add(self, found: Survey) -> None:
        if found.cells:
            self._cells += found.cells
            share = found.cells / self._cells
            self._mean = self._mean * (1 - share) + found.mean * share
            self._lowest = list(map(min, self._lowest or found.lowest, found.lowest))
            self._highest = list(map(max, self._highest or found.highest, found.highest))
        self._zeros += found.zeros
        self._relative = max(self._relative, found.relative)
        self._gradients = np.hypot(self._gradients, found.gradients)
        self._add_seams(found)
        self._add_planes(found)

    def _add_seams(self, found: Survey) -> None:
        start = start_of(found.box)
        for (axis, end), face in found.faces.items():
            row = axis, (*start[:axis], *start[axis + 1 :])
            self._scratch.seek(self._places.setdefault(row, self._scratch.seek(0, 2)))
            if end:
                self._scratch.write(face.tobytes())
            else:
                before = np.frombuffer(self._scratch.read(face.nbytes)).reshape(face.shape)
                self._gradients[axis] = np.hypot(self._gradients[axis], _steps(before, face))

    def _add_planes(self, found: Survey) -> None:
        box, planes = found.box, found.planes
        key = tuple(side.start for axis, side in enumerate(box) if axis not in self._plane)
        if earlier := self._unfinished.pop(key, None):
            planes = earlier.plus(planes)
        if any(box[axis].stop < self._variable.shape[axis] for axis in self._plane):
            self._unfinished[key] = planes
            return
        rmse = planes.norm / np.sqrt(np.maximum(planes.counts, 1))
        near = np.flatnonzero(planes.largest >= planes.largest.max() * (1 - _TIE))
        near = near[np.lexsort((-planes.counts[near], -rmse[near], -planes.largest[near]))]
        # Only a plane that no other beats in both respects can be the worst.
        highest = np.maximum.accumulate(rmse[near])
        for at in near[np.r_[True, highest[1:] > highest[:-1]] & (planes.counts[near] > 0)]:
            new = _Candidate(planes.largest[at], rmse[at], tuple(planes.cell[at].tolist()))
            if not any(
                it.largest >= new.largest and it.rmse >= new.rmse for it in self._candidates
            ):
                self._candidates = [
                    it for it in self._candidates if it.largest > new.largest or it.rmse > new.rmse
                ] + [new]

    def details(self, bias: float, pointwise: bool, breached: bool) -> Details:
        """An error past the bound ties with no smaller one."""
        if not self._cells:
            return Details()
        gradients = dict[str, float]()
        for dimension, (own, error) in zip(self._variable.dims, self._gradients.tolist()):
            if own:
                name = basename(dimension)
                gradients[name] = max(error / own, gradients.get(name, 0))
        least = max(it.largest for it in self._candidates) * (1 if breached else 1 - _TIE)
        tied = (it for it in self._candidates if it.largest >= least)
        zeros, moved, made = self._zeros.tolist()
        return Details(
            self._mean,
            bias / abs(self._mean) if self._mean else None,
            zeros,
            moved,
            made,
            self._lowest[0],
            self._lowest[1],
            self._highest[0],
            self._highest[1],
            gradients,
            max(gradients.values(), default=None),
            self._relative if pointwise else None,
            max(tied, key=lambda it: it.rmse).cell,
        )
