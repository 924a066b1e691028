"""Estimates size against bound, by compressing samples of each quantity."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._util.dtypes import Array, Number
from .._util.progress import Progress
from ..array import api
from ..array.info import info
from ..datasets.bounds import in_stored_units, kept_values, prepared
from ..datasets.formats.bound import Bound
from ..datasets.formats.dataset import Variable, given
from ..datasets.formats.files import Files
from ..datasets.ranges import MIN_BOUNDS
from ..datasets.runners import Task, checkpoint, open_runner
from ..meaning import outside
from .census import File
from .quantities import Quantity
from .samples import holding, sample_boxes
from .sightings import CHUNKS, Reader

_ROWS = 9  # two to a decade, from a few hundredths of the range down
_SHARES = (0.1, 0.03, 0.01, 1e-3, 1e-4)  # relative bounds
_CELLS = 1 << 22  # of all the samples
_MIN_CELLS = 1 << 16  # of one quantity's


class Trial(NamedTuple):
    bound: Bound
    nbytes: int  # of the whole quantity
    rmse: float


class Trials(NamedTuple):
    """In physical units, from the widest bound down."""

    absolute: list[Trial]  # the last is lossless
    relative: list[Trial]
    sampled: float  # the share of the cells


class _Result(NamedTuple):
    cells: int
    weight: float  # the cells that they stand for
    nbytes: int
    rmse: float


def try_bounds(
    quantities: Sequence[Quantity],
    reader: Reader,
    keep: tuple[Number, ...],
    effort: str,
    threads: int | None,
    progress: Progress,
) -> list[Trials]:
    cells = max(_CELLS // max(len(quantities), 1), _MIN_CELLS)
    visits = defaultdict[File, list[tuple[int, int, int]]](list)  # quantity, turn and turns
    for number, it in enumerate(quantities):
        chosen = _files_to_try(it)
        for turn, file in enumerate(chosen):
            visits[file].append((number, turn, len(chosen)))
    results = [defaultdict[Bound, list[_Result]](list) for _ in quantities]
    done, total = 0, sum(map(len, visits.values()))
    for file, its in visits.items():
        with Files() as files, open_runner(files, threads) as run:
            dataset = reader.dataset(file, files)
            assert dataset
            for number, turn, turns in its:
                variable = dataset.variables[(quantity := quantities[number]).name]
                for exact, bounds in _passes(variable, _bounds(quantity)).items():
                    boxes = sample_boxes(variable, CHUNKS // turns, cells // turns, turn, exact)
                    samples = [holding(variable, variable.read(files, it)) for it in boxes]
                    tasks = (_tasks(it, bounds, keep, effort, files) for it in samples)
                    size = sum(math.prod(it.shape) for it in samples)
                    for bound, count, nbytes, rmse in run(chain.from_iterable(tasks)):
                        results[number][bound].append(_Result(count, count / size, nbytes, rmse))
                progress.report((done := done + 1) / total)
    return [_summed(*it) for it in zip(quantities, results)]


def _files_to_try(quantity: Quantity) -> list[File]:
    """Evenly through its bytes."""
    running = np.cumsum([it.nbytes * it.copies for it in quantity.sightings])
    places = np.searchsorted(running, (np.arange(CHUNKS) + 0.5) / CHUNKS * running[-1])
    return [quantity.sightings[it].file for it in dict.fromkeys(places.tolist())]


def round_errors(width: float) -> list[float]:
    if not 0 < width < math.inf:
        return []
    top = math.floor(math.log10(width))
    ladder = [float(f"{digit}e{power}") for power in range(top, top - 8, -1) for digit in (3, 1)]
    return [error for error in ladder if 0 < error <= width / MIN_BOUNDS][:_ROWS]


def _bounds(quantity: Quantity) -> list[Bound]:
    """Integers change by whole steps, so a bound below one is the same as none."""
    step = min(it.step or 0 for it in quantity.sightings)
    absolute = [Bound("abs_error", it) for it in round_errors(quantity.width) if it >= step]
    relative = [Bound("pointwise_error", it) for it in _SHARES]
    return [*absolute, Bound(), *relative * bool(quantity.width and not quantity.passed)]


def _passes(variable: Variable, bounds: list[Bound]) -> dict[bool, list[Bound]]:
    """A variable may have other chunks if it is to stay exact."""
    if not variable.exact_chunks:
        return {False: bounds}
    return {False: [it for it in bounds if it.value], True: [Bound()]}


def _tasks(
    sample: Variable, bounds: list[Bound], keep: tuple[Number, ...], effort: str, files: Files
) -> Iterator[Task]:
    for bound in bounds:
        variable = prepared(sample, bound, False)
        values, valid = variable.read(files), variable.meaning.valid_range
        if valid and variable.dtype.kind == "f":
            values = np.where(outside(valid, values), np.nan, values)
        options = in_stored_units(variable, bound).as_keywords()
        options |= {"keep": kept_values(variable, keep), "effort": effort}
        yield Task(given(values), [partial(_trial, bound, options, variable.meaning.scale)])


def _trial(
    bound: Bound, options: dict[str, Any], scale: float, values: Array
) -> tuple[Bound, int, int, float]:
    stream = info(api.compress(values, progress=checkpoint, threads=1, **options))
    return bound, values.size, stream.nbytes, stream.rmse * scale


def _summed(quantity: Quantity, results: dict[Bound, list[_Result]]) -> Trials:
    trials, sampled = [], 0
    for bound, its in results.items():
        sampled = max(sampled, sum(it.cells for it in its))
        weight = sum(it.weight for it in its)
        per_cell = sum(it.nbytes / it.cells * it.weight for it in its) / weight
        rmse = math.hypot(*(it.rmse * math.sqrt(it.weight / weight) for it in its))
        trials.append(Trial(bound, round(per_cell * quantity.cells), rmse))
    return Trials(
        [it for it in trials if it.bound.mode != "pointwise_error"],
        [it for it in trials if it.bound.mode == "pointwise_error"],
        sampled / max(quantity.cells, 1),
    )


def expected_size(quantity: Quantity, trials: Trials, bound: Bound) -> float:
    """Between the trials, and beyond them at a bit for each halving of the bound."""
    exact = trials.absolute[-1].nbytes if trials.absolute else 0
    rows = trials.relative if bound.mode == "pointwise_error" else trials.absolute[:-1]
    if not (bound.value and rows):
        return exact
    at = math.log2(bound.value) + (math.log2(quantity.width) if bound.mode == "range_error" else 0)
    places, sizes = zip(*((math.log2(it.bound.value), it.nbytes) for it in reversed(rows)))
    finer = max(places[0] - at, 0) * quantity.cells / 8
    return min(float(np.interp(at, places, sizes)) + finer, max(exact, sizes[0]))
