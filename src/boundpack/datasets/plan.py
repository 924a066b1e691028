"""Decides how each variable is stored."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from posixpath import basename
from typing import Any

import numpy as np

from ..arguments import whole_number
from ..array.dtypes import Array, Number, working_type
from ..array.encode.extent import Extent
from ..array.encode.options import Options
from ..array.encode.survey import Survey, kept_patterns
from ..array.header import RANGE_MODES
from ..formats import cf
from ..formats.dataset import Dataset, Variable
from ..formats.feed import Coding
from ..plugins.chunks import Settings
from ..progress import Progress
from ..workers import Workers
from .bounds import Bound, in_stored_units, scale_of
from .chunking import choose_chunks
from .runners import Runner, Task

_FEW_CELLS = 4096  # exact variables with fewer stay readable without boundpack, at little cost


@dataclass(frozen=True)
class Request:
    """What the user asks of a compressed dataset."""

    bounds: Mapping[str, Bound]
    keep: Any = ()
    rewritable: bool = False
    effort: str = "default"
    block_shape: Sequence[int] | None = None
    chunks: Mapping[str, int] = field(default_factory=dict)
    model: Any = None  # to embed in each chunk
    embed_decoder: bool = False

    def __post_init__(self) -> None:
        Options.parse(keep=self.keep, effort=self.effort, block_shape=self.block_shape)
        for length in self.chunks.values():
            whole_number("a chunk's length", length)
        if self.model is not None and not self.embed_decoder:
            raise ValueError("a store's codec cannot be given a model, so add embed_decoder=True")
        for mode, _ in self.bounds.values():
            if self.rewritable and mode in ("pointwise_error", "rmse", "psnr"):
                raise ValueError(f"rewritable=True works with abs_error or range_error, not {mode}")


def kept_values(variable: Variable, keep: Any) -> tuple[Number, ...]:
    """In stored units. The user's are physical, so they mean the integer that unpacks to them."""
    named = np.array(Options.parse(keep=keep).keep, object)
    if packing := cf.Packing.of(variable):
        with np.errstate(all="ignore"):
            nearest = np.rint((named.astype(float) - packing.offset) / packing.scale)
        named = cf.as_cells(nearest, variable.dtype)
    fills = [] if variable.fill is None else [variable.fill.item()]
    return Options.parse(keep=[*named.tolist(), *cf.Missing.of(variable).marks, *fills]).keep


def measure(keep: Sequence[Number], missing: cf.Missing, values: Array) -> Extent:
    cells = np.ascontiguousarray(values).view(working_type(values.dtype))
    cells = cells.reshape(1, 1, -1, *cells.shape[-1:])
    outside = missing.outside(cells) if missing.limited else None
    survey = Survey(cells, outside, 0, kept_patterns(keep, cells.dtype), Workers(1))
    return Extent.of(survey, find_fills=True)


def resolved(
    variables: Mapping[str, Variable],
    bounds: Mapping[str, Bound],
    keep: Any,
    run: Runner,
    progress: Progress,
) -> dict[str, Bound]:
    """In stored units, and with those that depend on a range worked out, once for each variable."""
    ranged = [name for name, it in bounds.items() if it.mode in RANGE_MODES]
    boxes = [(name, box) for name in ranged for box in variables[name].boxes()]

    def tasks() -> Iterator[Task]:
        for name, box in boxes:
            it = variables[name]
            yield Task(it.piece(box), [partial(measure, kept_values(it, keep), cf.Missing.of(it))])

    extents, physical = dict.fromkeys(ranged, Extent()), dict(bounds)
    for done, ((name, _), extent) in enumerate(zip(boxes, run(tasks())), 1):
        extents[name] |= extent
        progress.report(done / len(boxes))
    for name, extent in extents.items():
        mode, share = bounds[name]
        for doubt in extent.doubts(mode):
            warnings.warn(f"{name}: {doubt}", stacklevel=2)
        value = extent.resolve(mode, share) * scale_of(variables[name])
        physical[name] = Bound(RANGE_MODES[mode], value) if value else Bound()
    return {name: in_stored_units(variables[name], it) for name, it in physical.items()}


def check_chunks(dataset: Dataset, chunks: Mapping[str, int]) -> None:
    known = dict.fromkeys(map(basename, dataset.dimensions))
    for name in chunks.keys() - known.keys() - dataset.dimensions.keys():
        raise ValueError(f"the input has no dimension {name!r}: it has {', '.join(known)}")


def coding(dataset: Dataset, name: str, bound: Bound, request: Request, kind: str) -> Coding | None:
    """`bound` is resolved. A scalar has no chunks, so it is stored as it is."""
    variable = dataset.variables[name]
    growing = [dataset.dimensions[path].unlimited for path in variable.dims]
    if not variable.shape or any(not n and not grows for n, grows in zip(variable.shape, growing)):
        return None
    chunks = choose_chunks(variable, request.chunks)
    if kind != "zarr":  # in which any dimension can grow
        chunks = tuple(
            c if grows else min(c, n) for c, n, grows in zip(chunks, variable.shape, growing)
        )
    small = prod(variable.shape) < _FEW_CELLS or len(variable.shape) == 1 == variable.dims.count(
        name
    )
    unfit = not variable.numeric or variable.dtype.kind == "b" or variable.dtype.metadata
    if unfit or (small and not bound.value):
        # An index of chunks would cost a short variable more than they save.
        plain = variable.nbytes < _FEW_CELLS and not any(growing)
        return None if plain else Coding(chunks, variable.fill, None)
    fill = cf.netcdf_fill(variable) if kind == "netcdf" else variable.fill
    if fill is None:
        fill = variable.dtype.type("nan" if variable.dtype.kind == "f" and kind == "zarr" else 0)
    block_shape = request.block_shape
    settings = Settings(
        **bound.as_keywords(),
        keep=[it for it in kept_values(variable, request.keep) if it != fill]
        if bound.value
        else (),
        valid_range=cf.Missing.of(variable).valid_range if bound.value else None,
        sealed=bool(bound.value) and not request.rewritable,
        effort=request.effort,
        block_shape=block_shape if block_shape and len(block_shape) == len(chunks) else None,
    )
    return Coding(chunks, fill, settings)
