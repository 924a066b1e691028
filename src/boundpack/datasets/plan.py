"""Decides how each variable is stored."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from posixpath import basename
from typing import Any

from ..arguments import flag, whole_number
from ..array.boxes import Shape
from ..array.encode.options import Options
from ..formats import cf
from ..formats.dataset import Dataset, Variable
from ..formats.feed import Coding
from ..meaning import Range
from ..plugins.chunks import Settings, for_variable
from ..progress import Progress
from .bounds import FEW_CELLS, Bound, Decision, assign, kept_values
from .chunking import choose_chunks
from .ranges import settled
from .runners import Runner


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
        parsed = Options.parse(keep=self.keep, effort=self.effort, block_shape=self.block_shape)
        object.__setattr__(self, "keep", parsed.keep)  # an iterator could be read only once
        flag("rewritable", self.rewritable)
        flag("embed_decoder", self.embed_decoder)
        for length in self.chunks.values():
            whole_number("a chunk's length", length)
        if self.model is not None and not self.embed_decoder:
            raise ValueError("a store's codec cannot be given a model, so add embed_decoder=True")
        for mode, _ in self.bounds.values():
            if self.rewritable and mode in ("pointwise_error", "rmse", "psnr"):
                raise ValueError(f"rewritable=True works with abs_error or range_error, not {mode}")


def decide(
    dataset: Dataset, request: Request, run: Runner, progress: Progress
) -> dict[str, Decision]:
    """Each variable's bound, in physical units."""
    check_chunks(dataset, request.chunks)
    asked = assign(dataset, request.bounds)
    decided = settled(dataset.variables, asked, request.keep, request.rewritable, run, progress)
    if any(it.reason for it in decided.values()) and not any(
        it.bound.value for it in decided.values()
    ):
        warnings.warn(
            "the bound applies to nothing: coordinates, integers, helpers and whatever it would "
            "wipe out stay exact unless named",
            stacklevel=2,
        )
    return decided


def check_chunks(dataset: Dataset, chunks: Mapping[str, int]) -> None:
    known = dict.fromkeys(map(basename, dataset.dimensions))
    for name in chunks.keys() - known.keys() - dataset.dimensions.keys():
        raise ValueError(f"the input has no dimension {name!r}: it has {', '.join(known)}")


def chunks_of(dataset: Dataset, name: str, asked: Mapping[str, int], kind: str) -> Shape | None:
    """None for a scalar, and for a variable that can never have cells."""
    variable = dataset.variables[name]
    growing = [dataset.dimensions[path].unlimited for path in variable.dims]
    if not variable.shape or any(not n and not grows for n, grows in zip(variable.shape, growing)):
        return None
    chunks = choose_chunks(variable, asked)
    if kind == "zarr":  # in which any dimension can grow
        return chunks
    return tuple(c if grows else min(c, n) for c, n, grows in zip(chunks, variable.shape, growing))


def stays_plain(variable: Variable, is_data: bool) -> bool:
    """Of an exact variable: whether it is to be readable without boundpack."""
    return not is_data or prod(variable.shape) < FEW_CELLS


def coding(
    dataset: Dataset,
    name: str,
    bound: Bound,
    valid_range: Range | None,
    request: Request,
    kind: str,
    is_data: bool,
) -> Coding | None:
    """The bound and the range are in stored units."""
    variable = dataset.variables[name]
    if not (chunks := chunks_of(dataset, name, request.chunks, kind)):
        return None
    unfit = not variable.numeric or variable.dtype.kind == "b" or variable.dtype.metadata
    if unfit or (stays_plain(variable, is_data) and not bound.value):
        # Only chunks have a checksum, but their index would outweigh a short variable of data.
        growing = any(dataset.dimensions[path].unlimited for path in variable.dims)
        short = is_data and variable.nbytes < FEW_CELLS and not growing
        return None if short else Coding(chunks, variable.fill, None)
    fill = cf.netcdf_fill(variable) if kind == "netcdf" else variable.fill
    if fill is None:
        fill = variable.dtype.type("nan" if variable.dtype.kind == "f" and kind == "zarr" else 0)
    block_shape, meaning = request.block_shape, variable.meaning._replace(valid_range=valid_range)
    settings = Settings(
        **bound.as_keywords(),
        keep=kept_values(variable, request.keep) if bound.value else (),
        sealed=bool(bound.value) and not request.rewritable,
        effort=request.effort,
        block_shape=block_shape if block_shape and len(block_shape) == len(chunks) else None,
    )
    return Coding(chunks, fill, for_variable(settings, meaning, fill))
