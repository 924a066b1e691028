"""Decides how each variable is stored."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from posixpath import basename
from typing import Any, ClassVar

from .._util.arguments import flag, whole_number
from .._util.boxes import Shape, ceil_div
from .._util.device_names import spelled
from .._util.progress import Progress
from ..adapters.chunks import Settings, for_variable
from ..array.options import SHAPES, Options
from ..meaning import Range
from .asked import Asked
from .bounds import FEW_CELLS, Decision, assign, kept_values
from .chunking import choose_chunks
from .formats import cf
from .formats.bound import Bound
from .formats.dataset import Dataset, Variable
from .formats.write_source import Coding
from .ranges import settled
from .runners import Runner


@dataclass(frozen=True)
class Request(Asked):
    """What the user asks of a compressed dataset."""

    NOT_REWRITABLE: ClassVar[set[str]] = {"pointwise_error", "rmse", "psnr", "max_bytes"}

    keep: Any = ()
    rewritable: bool = False
    effort: str = "default"
    block_shape: Sequence[int] | None = None
    read_shape: Sequence[int] | None = None
    overviews: bool = False
    chunks: Mapping[str, int] = field(default_factory=dict)
    model: Any = None  # to embed in each chunk
    embed_decoder: bool = False
    shards: Mapping[str, int] = field(default_factory=dict)
    device: str | None = None  # that encodes
    own: Mapping[str, "Request"] = field(default_factory=dict)  # from a recipe, by path

    def for_variable(self, name: str) -> "Request":
        return self.own.get(name, self)

    def shapes(self, rank: int) -> dict[str, Any]:
        """Those of the options that are for variables of this rank."""
        given = {name: getattr(self, name) for name in SHAPES}
        return {name: it for name, it in given.items() if it and len(it) == rank}

    def __post_init__(self) -> None:
        shapes = {name: getattr(self, name) for name in SHAPES}
        parsed = Options.parse(keep=self.keep, effort=self.effort, **shapes)
        for name in ("keep", *SHAPES):  # an iterator could be read only once
            object.__setattr__(self, name, getattr(parsed, name))
        if self.device is not None:
            object.__setattr__(self, "device", spelled(self.device))
        flag("rewritable", self.rewritable)
        flag("overviews", self.overviews)
        flag("embed_decoder", self.embed_decoder)
        for length in self.chunks.values():
            whole_number("a chunk's length", length)
        for length in self.shards.values():
            whole_number("a shard's length", length)
        for mode in (it.mode for it in self.bounds.values()):
            if self.rewritable and mode in self.NOT_REWRITABLE:
                raise ValueError(f"rewritable=True works with abs_error or range_error, not {mode}")


def decide(
    dataset: Dataset, request: Request, run: Runner, progress: Progress, complex_too: bool = False
) -> dict[str, Decision]:
    """Each variable's bound, in physical units."""
    check_chunks(dataset, {**request.chunks, **request.shards})
    decided = assign(dataset, request, complex_too)
    alike = defaultdict[tuple[Any, bool], dict[str, Decision]](dict)
    for name, decision in decided.items():
        own = request.for_variable(name)
        if own.rewritable and (decision.bound.map or decision.bound.per):
            raise ValueError(
                f"{name} cannot be rewritable, since a later write would know neither its map of "
                "bounds nor its slices"
            )
        alike[own.keep, own.rewritable][name] = decision
    for count, (options, asked) in enumerate(alike.items()):
        stretch = progress.between(count / len(alike), (count + 1) / len(alike))
        decided |= settled(dataset.variables, asked, *options, run, stretch)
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


def chunks_of(
    dataset: Dataset, name: str, asked: Mapping[str, int], kind: str, exact: bool = False
) -> Shape | None:
    """None for a scalar, and for a variable that can never have cells."""
    variable = dataset.variables[name]
    growing = [dataset.dimensions[path].unlimited for path in variable.dims]
    if not variable.shape or any(not n and not grows for n, grows in zip(variable.shape, growing)):
        return None
    chunks = choose_chunks(variable, asked, exact)
    if kind == "zarr":  # in which any dimension can grow
        return chunks
    return tuple(c if grows else min(c, n) for c, n, grows in zip(chunks, variable.shape, growing))


def _sharded(variable: Variable, chunks: Shape, request: Request) -> tuple[Shape, Shape | None]:
    """Chunks that were not asked for are cut to divide a shard, and shards hold whole chunks."""
    lengths, shards = list(chunks), list(chunks)
    for axis, path in enumerate(variable.dims):
        if not (shard := request.shards.get(path, request.shards.get(basename(path)))):
            continue
        if request.chunks.keys() & {path, basename(path)}:
            if shard % chunks[axis]:
                raise ValueError(
                    f"a shard of {shard} along {path} does not hold whole chunks of {chunks[axis]}"
                )
        elif chunks[axis] < min(shard, variable.shape[axis]) or shard < chunks[axis]:
            lengths[axis] = next(n for n in range(chunks[axis], 0, -1) if not shard % n)
        shards[axis] = ceil_div(shard, lengths[axis]) * lengths[axis]
    return tuple(lengths), tuple(shards) if shards != lengths else None


def _thin_chunks(variable: Variable, bound: Bound) -> dict[str, int]:
    """A chunk within one slice can be held to its RMSE. Any other needs the stricter abs_error."""
    cells = prod(n for axis, n in enumerate(variable.shape) if axis not in bound.per)
    thin = bound.mode == "rmse" and cells >= FEW_CELLS
    return {basename(variable.dims[axis]): 1 for axis in bound.per if thin}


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
    variable, request = dataset.variables[name], request.for_variable(name)
    if request.model is not None and not request.embed_decoder:
        raise ValueError("a store's codec cannot be given a model, so add embed_decoder=True")
    if kind != "zarr" and (shapes := [it for it in SHAPES if getattr(request, it)]):
        raise ValueError(f"HDF5 decodes whole chunks, so {shapes[0]} has no use: choose chunks=")
    if kind != "zarr" and request.overviews:
        raise ValueError("HDF5 decodes whole chunks, so overviews=True has no use: write Zarr")
    if kind != "zarr" and request.shards:
        raise ValueError("only Zarr has shards: end OUT in .zarr")
    asked = _thin_chunks(variable, bound) | dict(request.chunks)
    if not (chunks := chunks_of(dataset, name, asked, kind, exact=not bound.value)):
        return None
    chunks, shards = _sharded(variable, chunks, request)
    coded = variable.numeric or (variable.is_complex and bound.value and kind == "zarr")
    unfit = not coded or variable.dtype.kind == "b" or variable.dtype.metadata
    if unfit or (stays_plain(variable, is_data) and not bound.value):
        # Only chunks have a checksum, but their index would outweigh a short variable of data.
        growing = any(dataset.dimensions[path].unlimited for path in variable.dims)
        short = is_data and variable.nbytes < FEW_CELLS and not growing
        return None if short else Coding(chunks, variable.fill, None, shards)
    fill = cf.netcdf_fill(variable) if kind == "netcdf" else variable.fill
    if fill is None:
        fill = variable.dtype.type("nan" if variable.dtype.kind == "f" and kind == "zarr" else 0)
    meaning = variable.meaning._replace(valid_range=valid_range)
    settings = Settings(
        **bound.for_codec(),
        keep=kept_values(variable, request.keep) if bound.value else (),
        sealed=bool(bound.value) and not request.rewritable,
        effort=request.effort,
        overviews=request.overviews,
        **request.shapes(len(chunks)),
    )
    return Coding(chunks, fill, for_variable(settings, meaning, fill), shards, bound)
