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
from ..formats import catalogue, cf
from ..formats.dataset import Dataset
from ..formats.feed import Chunk, Coding, Feed
from ..formats.files import Files
from ..plugins.chunks import first_write
from ..progress import Progress
from . import plan
from .bounds import Bound, assign, in_physical_units, prepared, scale_of
from .chunking import slabs
from .inputs import listed
from .runners import Runner, Task, checkpoint


@dataclass(frozen=True)
class VariableSummary:
    """Of one variable that boundpack has coded. The bound and the errors are in physical units."""

    raw_nbytes: int
    nbytes: int
    mode: str  # "lossless", "abs_error", "pointwise_error" or "rmse"
    bound: float
    max_error: float

    @property
    def ratio(self) -> float:
        return self.raw_nbytes / self.nbytes if self.nbytes else math.nan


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
) -> dict[str, VariableSummary]:
    plan.check_chunks(dataset, request.chunks)
    if request.block_shape and kind != "zarr":
        raise ValueError("HDF5 decodes whole chunks, so block_shape has no use: choose chunks=")
    asked, data = assign(dataset, request.bounds), cf.data_variables(dataset)
    warn_of_second_loss(dataset, asked)
    variables = {
        name: catalogue.storable(
            kind, prepared(it, asked[name], request.rewritable and name in data)
        )
        for name, it in dataset.variables.items()
    }
    dataset = replace(dataset, variables=variables)
    surveying = 0.25 * any(it.mode in RANGE_MODES for it in asked.values())
    bounds = plan.resolved(variables, asked, request.keep, run, progress.between(0, surveying))
    feed = _Encoder(dataset, request, files, run, progress.between(surveying, 1))
    for name, bound in bounds.items():
        if coding := plan.coding(dataset, name, bound, request, kind):
            feed.codings[name] = coding
    catalogue.write(kind, target, dataset, feed, overwrite)
    progress.report(1.0)
    return {
        name: VariableSummary(
            it.nbytes,
            feed.sizes[name],
            *in_physical_units(it, bounds[name]),
            feed.errors[name] * scale_of(it),
        )
        for name, it in variables.items()
        if feed.coded(name)
    }


def warn_of_second_loss(dataset: Dataset, bounds: dict[str, Bound]) -> None:
    lossy = {name for name, it in dataset.variables.items() if it.stored and it.stored.bound}
    if again := [name for name, bound in bounds.items() if bound.value and name in lossy]:
        warnings.warn(
            f"the new error adds to that of an earlier compression, in {listed(again)}",
            stacklevel=2,
        )


class _Encoder(Feed):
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
        more = {"model": self._request.model, "embed_decoder": self._request.embed_decoder}
        for name, coding in self.codings.items():
            if coding.settings:
                variable = self._dataset.variables[name]
                encode = partial(_encode, name, coding, more)
                for slab in slabs(variable, coding.chunks):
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
        coding.fill,
        part_size=cells.size,
        threads=1,
        progress=checkpoint,
        **more,
    )
    return _Encoded(Chunk(name, start_of(box), stream), raw_nbytes, info(stream).max_error)
