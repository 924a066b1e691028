"""`compress_dataset`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from .._util.arguments import flag
from .._util.device_names import DeviceLike
from .._util.dtypes import Number
from .._util.progress import Callback, Progress
from .asked import KEYWORDS, Asked
from .compressing import by_recipe, with_recipe, write_store
from .convert import VariableSummary
from .folders import list_inputs
from .formats import catalogue
from .formats.dataset import Dataset
from .formats.files import Files
from .inputs import Choice, check_excluded, check_names, load, select
from .outputs import check_output, is_compressed, is_file
from .plan import Request
from .recipes import Recipe

if TYPE_CHECKING:
    from ..array.learned.model import ModelLike

PerVariable = float | Mapping[str, float] | None
PerCell = ArrayLike | Mapping[str, ArrayLike] | None
Thresholds = Number | Iterable[Number] | Mapping[str, Number | Iterable[Number]]
Dimensions = str | int | Sequence[str | int] | Mapping[str, str | int | Sequence[str | int]] | None


def compress_dataset(
    dataset: Any,
    target: str | os.PathLike[str],
    *,
    abs_error: PerCell = None,
    range_error: PerVariable = None,
    pointwise_error: PerVariable = None,
    rmse: PerVariable = None,
    psnr: PerVariable = None,
    per: Dimensions = None,
    thresholds: Thresholds = (),
    keep: Number | Iterable[Number] = (),
    rewritable: bool = False,
    effort: Literal["fast", "default", "best"] = "default",
    block_shape: Sequence[int] | None = None,
    read_shape: Sequence[int] | None = None,
    overviews: bool = False,
    chunks: Mapping[str, int] | None = None,
    shards: Mapping[str, int] | None = None,
    recipe: str | os.PathLike[str] | None = None,
    model: "ModelLike | None" = None,
    embed_decoder: bool = False,
    variables: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    concat_dim: str | None = None,
    format: Literal["zarr", "netcdf", "hdf5"] | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    device: DeviceLike | None = None,
    threads: int | None = None,
    progress: Callback | None = None,
) -> dict[str, VariableSummary]:
    """Writes a compressed copy of a dataset, which appears whole or not at all.

    Returns a summary of each variable that boundpack has coded, and of each data variable that a
    bound has passed by. The options that are not listed are those of `compress`.

    Args:
        dataset: An xarray Dataset or DataTree, a path or URL, or a list of paths or URLs to join.
        target: A Zarr store if it ends in .zarr, netCDF-4 if in .nc, and HDF5 if in .h5.
        abs_error: Like the other bounds, a number in physical units, or a mapping from names to
            numbers, in which "*" stands for a plain number. Coordinates, unpacked integers,
            weights and whatever the bound would wipe out stay exact unless they are named. In place
            of a number it takes a DataArray, which broadcasts by its dimensions' names.
        per: The dimensions along which each index has a range of its own, for range_error and
            psnr; or a mapping from variables' names to those.
        thresholds: Values that no other may cross, in physical units; or such a mapping.
        rewritable: Whether later writes through xarray, Zarr or HDF5 are compressed under the
            same bound. If not, they are stored exactly.
        chunks: Lengths by dimension. The others are chosen.
        shards: For Zarr, the lengths that one file of several chunks has, by dimension.
        recipe: A TOML file of rules. The other arguments fill in what they leave open.
        variables: Only these, with their coordinates.
        exclude: All but these.
        concat_dim: The dimension to join files along, if it cannot be told from them.
        format: If the target's name does not say.
        overwrite: Whether an existing file or store is replaced.
        scheduler: The address of a dask.distributed cluster, or a `Client`, to do the work on.
    """
    target, reporter = os.fsdecode(target), Progress(progress)
    overwrite = flag("overwrite", overwrite)
    kind = format or catalogue.named_format(target)
    if kind not in catalogue.STORES:
        raise ValueError(
            f"end the target in .zarr, .nc or .h5, or pass a format of {catalogue.STORES}"
        )
    named: tuple[object, ...] = abs_error, range_error, pointwise_error, rmse, psnr, thresholds, per
    request = Request(
        **vars(Asked.parse(dict(zip(KEYWORDS, named)))),
        keep=keep,
        rewritable=rewritable,
        effort=effort,
        block_shape=block_shape,
        read_shape=read_shape,
        overviews=overviews,
        chunks=chunks or {},
        model=model,
        embed_decoder=embed_decoder,
        shards=shards or {},
        device=device,
    )
    rules = None if recipe is None else Recipe.load(recipe)
    variables, exclude = ([it] if isinstance(it, str) else it for it in (variables, exclude))
    with Files() as files:
        found, sources, file = _load(dataset, Choice(variables, exclude, concat_dim), rules, files)
        request = by_recipe(rules, found, file, request) if rules else request
        check_output([*sources, *request.files], target, overwrite, "pass overwrite=True")
        # Of several files, xarray remembers only the first.
        lazy = sources and any(it.chunks for it in getattr(dataset, "variables", {}).values())
        if lazy and is_file(target) and not is_compressed(target):
            raise ValueError(f"{target} may be among the dataset's files, so it is kept")
        return write_store(
            found, target, kind, overwrite, request, files, reporter, threads, scheduler
        ).summaries


def _load(
    source: Any, choice: Choice, recipe: Recipe | None, files: Files
) -> tuple[Dataset, list[str], str]:
    """The dataset, the files that it is known to come from, and its name for a recipe."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, list | tuple | Iterator):
        locations = list(map(os.fsdecode, source))
        choice, file = with_recipe(recipe, locations, choice, files) if recipe else (choice, "")
        dataset, _ = load(locations, files, choice)
        return dataset, [*list_inputs(locations, choice.exclude).files, *dataset.companions], file
    if not type(source).__module__.startswith("xarray") and not hasattr(source, "data_vars"):
        raise TypeError(f"expected an xarray Dataset or paths, not {type(source).__name__}")
    from .formats import xarray

    dataset = xarray.read(source)
    check_names([dataset], choice.variables)
    check_excluded([dataset], choice.exclude)
    sources = xarray.sources(source)
    file = sources[0] if sources else ""
    if recipe:
        dataset = select(dataset, recipe.choice(file, [dataset]))
    return select(dataset, choice), sources, file
