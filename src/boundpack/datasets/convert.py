"""Compresses a dataset into a Zarr store, or a netCDF-4 or HDF5 file."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..array.boxes import Box, cut, start_of, whole, within
from ..array.dtypes import Array
from ..array.header import RANGE_MODES
from ..array.info import info
from ..formats import catalogue, references
from ..formats.dataset import Dataset
from ..formats.feed import Chunk, Coding, Feed
from ..formats.files import Files
from ..formats.inventory import MARK
from ..formats.obstacles import listed
from ..formats.rechunk import for_boxes
from ..plugins.chunks import first_write
from ..progress import Progress
from . import plan
from .bounds import Bound, in_physical_units, in_stored_units, prepared
from .chunking import slabs
from .runners import Runner, Task, checkpoint
from .widening import widened


@dataclass(frozen=True)
class VariableSummary:
    """Of one variable of a compressed dataset. The bound and the errors are in physical units."""

    raw_nbytes: int
    nbytes: int  # for a small variable that is left to the format's own codec, the raw size
    mode: str  # "lossless", "abs_error", "pointwise_error" or "rmse"
    bound: float
    max_error: float
    reason: str | None = None  # why it stayed exact, although a bound was given

    @property
    def ratio(self) -> float:
        return self.raw_nbytes / self.nbytes if self.nbytes else math.nan


class Outcome(NamedTuple):
    summaries: dict[str, VariableSummary]  # of what was coded, and of the data that was passed by
    reasons: dict[str, str]  # for every variable that stayed exact in spite of a bound


class _Encoded(NamedTuple):
    chunk: Chunk
    raw_nbytes: int
    max_error: float


def convert(
    dataset: Dataset,
    target: str,
    kind: str,
    overwrite: bool,
    request: plan.Request,
    files: Files,
    run: Runner,
    progress: Progress,
) -> Outcome:
    catalogue.check(kind, dataset)
    modes = {it.mode for it in (*request.bounds.values(), *request.plain.values())}
    surveying = 0.25 if modes & {*RANGE_MODES} else 0.02
    decided = plan.decide(dataset, request, run, progress.between(0, surveying))
    warn_of_second_loss(dataset, {name: it.bound for name, it in decided.items()})
    data, stored = set(references.data_variables(dataset)), replace(dataset, variables={})
    bounds, codings, reasons = {}, {}, {}
    for name, (asked, _, reason, promised) in decided.items():
        rewritable = request.for_variable(name).rewritable and name in data
        variable = prepared(dataset.variables[name], asked, rewritable)
        variable = catalogue.storable(kind, variable)
        left = asked
        if not variable.meaning.packing:  # a reader may unpack the original less precisely
            left = Bound(asked.mode, dataset.variables[name].meaning.unpacked_bound(*asked))
        bound, valid_range = in_stored_units(variable, left), variable.meaning.valid_range
        if reason or (asked.value and not bound.value):
            reasons[name] = reason or "its packing is coarser than the bound"
        growing = kind == "zarr" or any(dataset.dimensions[it].unlimited for it in variable.dims)
        if promised and growing and variable.shape and variable.meaning.packing:
            variable = widened(variable, rounded=bool(bound.value), netcdf=kind != "zarr")
        stored.variables[name], bounds[name] = variable, bound
        if coding := plan.coding(stored, name, bound, valid_range, request, kind, name in data):
            codings[name] = coding
    feed = _Encoder(stored, request, files, run, progress.between(surveying, 1))
    feed.codings |= codings
    catalogue.write(kind, target, stored, feed, overwrite)
    progress.report(1.0)
    summaries = {
        name: VariableSummary(
            dataset.variables[name].nbytes,
            feed.sizes[name] if feed.coded(name) else dataset.variables[name].nbytes,
            *in_physical_units(it, bounds[name]),
            feed.errors[name] and feed.errors[name] * it.meaning.scale,
            reasons.get(name),
        )
        for name, it in stored.variables.items()
        if feed.coded(name) or (name in data and name in reasons)
    }
    return Outcome(summaries, reasons)


def warn_of_second_loss(dataset: Dataset, bounds: dict[str, Bound]) -> None:
    lossy = {name for name, it in dataset.variables.items() if it.stored and it.stored.bound}
    if again := [name for name, bound in bounds.items() if bound.value and name in lossy]:
        warnings.warn(
            f"the new error adds to that of an earlier compression, in {listed(again)}",
            stacklevel=2,
        )


class _Encoder(Feed):
    compressing = True

    def __init__(
        self, dataset: Dataset, request: plan.Request, files: Files, run: Runner, progress: Progress
    ) -> None:
        super().__init__(files, sum(it.nbytes for it in dataset.variables.values()), progress)
        self._dataset, self._request, self._run = dataset, request, run
        self.sizes, self.errors = defaultdict[str, int](int), defaultdict[str, float](float)

    def chunks(self) -> Iterator[Chunk]:
        for chunk, raw_nbytes, max_error in self._run(self._tasks()):
            self.sizes[chunk.variable] += len(chunk.stream)
            self.errors[chunk.variable] = max(self.errors[chunk.variable], max_error)
            yield chunk
            self._advance(raw_nbytes)

    def _tasks(self) -> Iterator[Task]:
        for name, coding in self.codings.items():
            if coding.settings:
                variable, own = self._dataset.variables[name], self._request.for_variable(name)
                more = {"model": own.model, "embed_decoder": own.embed_decoder}
                encode = partial(_encode, name, coding, more)
                boxes = slabs(variable, coding.chunks)
                variable = for_boxes(variable, boxes, self.files)
                for slab in boxes:
                    steps = [partial(encode, box, slab) for box in cut(slab, coding.chunks)]
                    yield Task(variable.piece(slab), steps)


def _encode(
    name: str,
    coding: Coding,
    more: dict[str, Any],
    box: Box,
    slab: Box,
    values: Array,
) -> _Encoded:
    assert coding.settings
    cells = values[within(box, slab)]
    raw_nbytes = cells.nbytes
    if cells.shape != coding.chunks:
        padded = np.full(coding.chunks, coding.fill, cells.dtype)
        padded[whole(cells.shape)], cells = cells, padded
    stream = first_write(
        coding.settings,
        cells,
        [coding.fill],
        note=MARK,
        part_size=cells.size,
        threads=1,
        progress=checkpoint,
        **more,
    )
    return _Encoded(Chunk(name, start_of(box), stream), raw_nbytes, info(stream).max_error)
