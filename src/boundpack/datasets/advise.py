"""Estimates size against bound, from a sample of a variable."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..array import api
from ..array.boxes import Box, cut, whole
from ..array.dtypes import Array, Number
from ..array.encode.arithmetic import spread_places
from ..array.encode.extent import Extent
from ..array.info import info
from ..formats.dataset import Variable, given
from ..formats.files import Files
from ..meaning import outside
from .bounds import Bound, in_stored_units, kept_values, prepared
from .chunking import choose_chunks
from .ranges import FEWEST_BOUNDS, measure, physical_ends
from .runners import Runner, Task, checkpoint

_SAMPLE_CHUNKS = 4
_ROWS = 9  # two to a decade, from a few hundredths of the range down


class Estimate(NamedTuple):
    abs_error: float  # 0 for lossless
    nbytes: int
    rmse: float


class Advice(NamedTuple):
    """In physical units. The range is that of the sample's cells that hold a value."""

    raw_nbytes: int
    sampled: float  # the share of the cells
    lowest: float | None
    highest: float | None
    estimates: list[Estimate]


def advise(
    variable: Variable, keep: tuple[Number, ...], effort: str, files: Files, run: Runner
) -> Advice:
    raw_nbytes, variable = variable.nbytes, prepared(variable, Bound("abs_error", 1), False)
    keep, valid = kept_values(variable, keep), variable.meaning.valid_range
    samples = [variable.read(files, box) for box in _sample_boxes(variable)]
    if valid and variable.dtype.kind == "f":
        samples = [np.where(outside(valid, it), np.nan, it) for it in samples]
    extent = Extent()
    for sample in samples:
        extent |= measure(keep, valid, sample)
    ends = physical_ends(variable, extent)
    share = sum(it.size for it in samples) / max(math.prod(variable.shape), 1)
    errors = [*_round_errors(ends[1] - ends[0] if ends else 0), 0.0]
    bounds = {it: in_stored_units(variable, Bound("abs_error", it)) for it in errors}
    if variable.dtype.kind != "f":
        bounds = {error: it for error, it in bounds.items() if it.value >= 1 or not error}
    steps = [partial(_trial, bound, keep, effort) for bound in bounds.values()]
    trials = np.reshape([*run(Task(given(it), steps) for it in samples)], (-1, len(steps), 2))
    estimates = [
        Estimate(
            error,
            round(its[:, 0].sum() / share),
            math.hypot(*its[:, 1]) / math.sqrt(len(its)) * variable.meaning.scale,
        )
        for error, its in zip(bounds, trials.swapaxes(0, 1))
        if samples
    ]
    lowest, highest = ends or (None, None)
    return Advice(raw_nbytes, share, lowest, highest, estimates)


def _sample_boxes(variable: Variable) -> list[Box]:
    """Some of the chunks that `compress` would make, so that small variables are coded whole."""
    if 0 in variable.shape:
        return []
    boxes = cut(whole(variable.shape), choose_chunks(variable, {}))
    if len(boxes) <= _SAMPLE_CHUNKS:
        return boxes
    return [
        boxes[place] for place in dict.fromkeys(spread_places(_SAMPLE_CHUNKS, len(boxes)).tolist())
    ]


def _round_errors(width: float) -> list[float]:
    if not 0 < width < math.inf:
        return []
    top = math.floor(math.log10(width))
    ladder = [float(f"{digit}e{power}") for power in range(top, top - 8, -1) for digit in (3, 1)]
    return [error for error in ladder if 0 < error <= width / FEWEST_BOUNDS][:_ROWS]


def _trial(bound: Bound, keep: tuple[Number, ...], effort: str, cells: Array) -> tuple[int, float]:
    options: dict[str, Any] = bound.as_keywords() | {"keep": keep, "effort": effort, "threads": 1}
    stream = info(api.compress(cells, progress=checkpoint, **options))
    return stream.nbytes, stream.rmse
