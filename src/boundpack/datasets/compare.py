"""Measures the variables of a compressed dataset against the original's, by decoding them all."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from .._util.boxes import Box, Shape, as_key, cut, shape_of, split, whole, within
from .._util.dtypes import Array
from .._util.progress import Progress
from .bounds import Decision, components
from .breaches import Breaches, Found, find
from .cell_errors import Errors, Reading, measure, special_cells, unbounded_cells
from .chunking import slabs
from .descriptions import variable_faults
from .details import Axes, Details, Survey, Tally, survey
from .differences import ROUNDING
from .formats import catalogue, cf
from .formats.bound import Bound
from .formats.dataset import Piece, Variable
from .formats.files import Files
from .formats.loss import Loss, between, declared, loss_of
from .formats.rechunk import for_boxes
from .ranges import settled
from .runners import Runner, Task
from .widening import widened_like

_READ_BYTES = 1 << 25
_SURVEY_CELLS = 1 << 18
_FACE_BYTES = 1 << 26  # to keep in memory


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
    detail: str | None = None  # of the bound, in words
    max_error: float | None = None
    rmse: float | None = None
    bias: float | None = None
    held: bool = False
    fault: str | None = None  # why not
    details: Details | None = None

    @property
    def ratio(self) -> float | None:
        return self.raw_nbytes / self.nbytes if self.nbytes else None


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


def _survey(
    reading: Reading, shape: Shape, plane: Axes, box: Box, read: Box, pair: Array
) -> Survey:
    x, y = (np.asarray(it)[as_key(within(box, read))] for it in pair)
    special = special_cells(x, y, reading)
    return survey(x, y, special, reading.meaning.packing, box, shape, plane)


def _breaches(
    reading: Reading, number: int, bound: Bound, box: Box, read: Box, pair: Array
) -> tuple[int, Box, Found]:
    x, y = (np.asarray(it)[as_key(within(box, read))] for it in pair)
    left_out = special_cells if bound.mode == "rmse" else unbounded_cells
    return number, box, find(bound, reading.meaning.packing, x, y, left_out(x, y, reading))


def _measure_all(
    x: Variable,
    y: Variable,
    reading: Reading | None,
    bound: Loss,
    breaches: Sequence[Breaches],
    plane: Axes | None,
    files: Files,
    run: Runner,
    progress: Progress,
) -> tuple[Errors, Tally | None]:
    """Reads both once. With the axes of a plane, it tallies the details too."""
    boxes = slabs(x, y.grain, _READ_BYTES) if y.grain and y.shape else x.boxes()
    x = for_boxes(x, boxes, files)
    tile = _survey_tile(shape_of(boxes[0])) if boxes else ()

    def task(box: Box) -> Task:
        steps: list[Callable[[Array], Any]] = [partial(measure, reading, bound)]
        if reading and plane is not None:
            steps += (partial(_survey, reading, x.shape, plane, it, box) for it in cut(box, tile))
        for number, each in enumerate(breaches):
            assert reading
            parts = cut(box, tile)
            steps += (
                partial(_breaches, reading, number, each.bound_in(it), it, box) for it in parts
            )
        return Task(partial(_read_both, x.piece(box), y.piece(box)), steps)

    errors, done = Errors(), 0
    with tempfile.SpooledTemporaryFile(_FACE_BYTES) as scratch:
        tally = Tally(x, plane, scratch) if reading and plane is not None else None
        for found in run(map(task, boxes)):
            if isinstance(found, Errors):
                errors, done = errors.plus(found), done + 1
                progress.report(done / len(boxes))
            elif not isinstance(found, Survey):
                breaches[found[0]].add(*found[1:])
            elif tally:
                tally.add(found)
    return errors, tally


def _survey_tile(read: Shape) -> Shape:
    """A survey needs some 100 bytes for each cell, so it takes a part of what is read."""
    return shape_of(split(whole(read), [1] * len(read), _SURVEY_CELLS)[0])


def compare(
    pairs: Mapping[str, tuple[Variable, Variable | None]],
    asked: Mapping[str, Decision],
    binding: bool,
    rounding: Mapping[str, float],
    holds: Holds,
    planes: Mapping[str, Axes],
    files: Files,
    run: Runner,
    progress: Progress,
) -> Iterator[Comparison]:
    """Against the `asked` bounds if `binding`, or else their details and what the copy declares.

    `rounding` is how far the original's own values are uncertain, for those that a join computes.
    Details are measured for the variables in `planes`, which gives the axes of their planes.
    """
    originals = {name: it for name, (it, _) in pairs.items()}
    asked = settled(originals, {it: asked[it] for it in pairs}, (), True, run, Progress())
    nbytes, done = max(sum(it.nbytes for it, _ in pairs.values()), 1), 0
    for name, (original, decoded) in pairs.items():
        row = Comparison(name, original.nbytes)
        stretch = progress.between(done / nbytes, (done := done + original.nbytes) / nbytes)
        if decoded is None:
            yield replace(row, fault="it is absent")
        elif decoded.shape != original.shape:
            yield replace(row, fault=f"its shape is {decoded.shape}, not {original.shape}")
        else:
            row = replace(row, nbytes=decoded.stored_size(files) if decoded.stored_size else None)
            its, bounds = asked[name] if binding else None, [asked[name].bound]
            bounds += [] if binding else _declared_details(original, decoded, run)
            slack, plane = rounding.get(name, 0.0), planes.get(name)
            row = _compare(
                row, original, decoded, its, bounds, slack, holds, plane, files, run, stretch
            )
            faults = [row.fault] if row.fault else []
            if holds >= Holds.ATTRIBUTES:
                faults += variable_faults(original, decoded, holds is Holds.ALL)
            yield replace(row, held=not faults, fault="; ".join(faults) or None)


def _declared_details(original: Variable, decoded: Variable, run: Runner) -> list[Bound]:
    """They hold against the first original alone."""
    if loss_of(original) or not (bound := declared(decoded)).is_detailed:
        return []
    if bound.per:
        named = Decision(bound.unresolved._replace(thresholds=bound.thresholds))
        bound = settled({"": original}, {"": named}, (), True, run, Progress())[""].bound
    return [bound]


def _bound(original: Variable, decoded: Variable, asked: Decision | None) -> Loss | None:
    """In physical units. None if only a size was promised."""
    if asked:
        return Loss.of(asked.bound)
    sized = decoded.stored and decoded.stored.mode == "max_bytes"
    return None if sized else between(original, decoded)


def _compare(
    row: Comparison,
    original: Variable,
    decoded: Variable,
    asked: Decision | None,
    bounds: Sequence[Bound],
    slack: float,
    holds: Holds,
    plane: Axes | None,
    files: Files,
    run: Runner,
    progress: Progress,
) -> Comparison:
    x, y = _alike(original, decoded)
    bound, scale = _bound(original, decoded, asked), x.meaning.scale
    lossy = bound is None or bool(bound)
    if lossy and x.dtype == y.dtype and x.dtype.kind in "mM":
        x, y, plane = components(x)[0], components(y)[0], None
    measured = (x.numeric and y.numeric) or (lossy and x.is_complex and y.is_complex)
    if bound and bound.pointwise_error and x.meaning.packing:
        x, y, scale = cf.unpacked(x), cf.unpacked(y), 1.0
    limit = Loss(math.inf) if bound is None else bound
    if limit and scale != 1:
        limit = Loss(*(it / scale * (1 + ROUNDING) for it in limit))
    limit = limit or Loss(slack)
    meaning = x.meaning
    if packing := meaning.packing:  # in a wider type, the attributes may not tell all of it
        meaning = meaning._replace(valid_range=cf.unsigned(original).meaning.valid_range)
    reading = Reading(meaning, (meaning if holds is Holds.VALUES else y.meaning).missing)
    detailed = [it for it in bounds if it.is_detailed and measured]
    breaches, plane = list(map(Breaches, detailed)), plane if x.numeric else None
    numbers = reading if measured else None
    errors, tally = _measure_all(x, y, numbers, limit, breaches, plane, files, run, progress)
    faults = dict.fromkeys(fault for it in breaches for fault in it.faults())
    rmse, fault = errors.norm / math.sqrt(max(errors.cells, 1)), None
    if errors.changed:
        fault = "missing or special cells have changed" if measured else "its values have changed"
    elif faults:
        fault = "; ".join(faults)
    elif errors.past:
        fault = f"{errors.past:,} values are past the bound"
    elif errors.beyond / math.sqrt(max(errors.cells, 1)) > limit.rmse * (1 + ROUNDING):
        fault = "the RMSE is past the bound"
    shown = (decoded.stored or Bound()) if bound is None else Bound(*bound.bound)
    mode, value, *_ = next((it for it in detailed if it.floor), shown)
    words = dict.fromkeys(it.detail(original.dims) or "" for it in detailed if value)
    if bound is None:
        fault = fault or ("it is too large" if (row.nbytes or 0) > value else None)
    elif errors.past and asked and asked.reason:
        fault = f"it has changed, but should be exact ({asked.reason})"
    elif errors.past and not (asked or decoded.stored or bound):
        fault = "it declares no bound, yet its values have changed"
    row = replace(row, mode=mode, bound=value, detail="; ".join(words) or None, fault=fault)
    if not x.numeric:
        return replace(row, max_error=errors.largest, rmse=rmse) if measured else row
    bias = errors.total / max(errors.cells, 1) * (float(packing.scale) if packing else 1)
    pointwise = mode == "pointwise_error"
    details = tally.details(bias, pointwise, bool(errors.past)) if tally else None
    return replace(
        row, max_error=errors.largest * scale, rmse=rmse * scale, bias=bias, details=details
    )
