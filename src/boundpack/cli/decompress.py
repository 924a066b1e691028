"""`boundpack decompress`."""

import os
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import click

from .._util.atomic import is_draft
from .._util.progress import Progress
from .._util.sources import is_url
from ..array import api
from ..datasets.decompressing import write_plain
from ..datasets.folders import size_on_disk
from ..datasets.formats import catalogue, channels, references, stream
from ..datasets.formats.dataset import Dataset, Variable
from ..datasets.formats.files import Files
from ..datasets.formats.loss import loss_of
from ..datasets.formats.signatures import IS_FITTED_IMAGE, IS_UNFINISHED, identify
from ..datasets.inputs import check_names, load, select
from ..datasets.outputs import check_output
from ..errors import CorruptStreamError
from ..remote import shown
from .arguments import json_option, output_options, take_choice, variable_options
from .messages import one_line, progress_line, warn
from .tables import print_json

_UNWRITTEN = (".npz", ".bpk", ".grib", ".grb", ".jpg", ".csv")

model_option = click.option(
    "--model",
    "models",
    metavar="PATH",
    multiple=True,
    help="The model that a .bpk was written with; repeatable.",
)


@click.command(short_help="Decompress to a plain file.")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option(
    "--format",
    "kind",
    type=click.Choice(catalogue.PLAIN),
    help="By default, what the name of OUT says, and otherwise raw binary.",
)
@variable_options
@click.option("--device", default="cpu", help="For a .bpk: cpu, cuda, wgpu, or such as cuda:1.")
@model_option
@json_option
@output_options
def decompress(
    source: str,
    target: str,
    kind: str | None,
    device: str,
    models: tuple[str, ...],
    threads: int | None,
    force: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Decompresses a file or URL to one that needs no boundpack.

    OUT may end in .nc, .zarr, .h5, .fits, .nii, .nii.gz, .tif, .png or .npy.
    """
    _refuse_draft(source)
    if (found := identify(source)) == "boundpack image":
        raise ValueError(f"{source} {IS_FITTED_IMAGE}")
    if found == "unfinished":
        raise ValueError(f"{source} {IS_UNFINISHED}")
    if kind is None and (suffix := Path(target).suffix.lower()) in _UNWRITTEN:
        raise ValueError(f"cannot write {suffix} files: see --format for those that can be")
    kind, choice = kind or catalogue.named_format(target) or "raw", take_choice(options)
    check_output([source, *models], target, force)
    with Files() as files:
        if found == "boundpack":
            opener = partial(api.open, device=device, model=models or None, threads=threads)
            dataset = stream.read(source, files, opener)
            check_names([dataset], [*choice.variables, *choice.exclude])
            dataset = select(dataset, choice)
        elif found not in ("Zarr", "HDF5", "gzip"):
            raise CorruptStreamError(f"{source} is not a boundpack stream, Zarr, netCDF-4 or HDF5")
        elif device != "cpu" or models:
            raise ValueError("--device and --model are for a .bpk, not a dataset")
        else:
            if threads is not None:
                warn("--threads is for a .bpk: a dataset's library chooses its own")
            dataset, _ = load([source], files, choice)
        before, raw = size_on_disk([source]), sum(it.nbytes for it in dataset.variables.values())
        with progress_line("decompressing", quiet or as_json, raw) as show:
            progress = Progress(show)
            dataset = write_plain(dataset, target, kind, force, files, progress, choice.variables)
    after = size_on_disk([target])
    if as_json:
        variables = {
            name: dict(zip(("mode", "bound"), loss_of(it).bound), shape=it.shape)
            for name, it in dataset.variables.items()
        }
        sizes = {"source_nbytes": before, "nbytes": after}
        print_json({"output": shown(target), "format": kind, **sizes, "variables": variables})
    elif not quiet:
        arrays = _written(dataset, kind)
        what = _described(arrays[0], kind) if len(arrays) == 1 else f"{len(arrays)} variables"
        click.echo(f"on disk: {before:,} -> {after:,} bytes")
        click.echo(f"{one_line(shown(target))}: {kind}, {what}")


def _refuse_draft(source: str) -> None:
    """One that was killed may read as a whole file, with missing values for all it lacks."""
    path = source.partition("?")[0] if is_url(source) else os.path.realpath(source)
    *folders, name = PurePath(path).parts
    if is_draft(name) or any(is_draft(it) and it.endswith(".partial") for it in folders):
        raise ValueError(f"{shown(source)} {IS_UNFINISHED}")


def _written(dataset: Dataset, kind: str) -> list[Variable]:
    """TIFF and PNG have no coordinates, and hold an image's channels as one array."""
    if kind not in ("tiff", "png"):
        return list(dataset.variables.values())
    images = [channels.siblings(dataset, it) for it in references.choices(dataset)]
    later = {it for names in images for it in names[1:]}
    parts = ([dataset.variables[it] for it in names] for names in images if names[0] not in later)
    return list(map(channels.merged, parts))


def _described(variable: Variable, kind: str) -> str:
    """Without the type where the writer chooses it, to show packed or missing cells."""
    dtype, packing, missing, _ = variable.meaning
    if packing and kind in ("npy", "raw"):
        return f"{packing.dtype}, shape {variable.shape}"
    marked = dtype.kind != "f" and (missing.marks or missing.limits)
    if kind not in catalogue.STORES and (packing or marked or "_Unsigned" in variable.attrs):
        return f"shape {variable.shape}"
    return f"{variable.file_dtype or dtype}, shape {variable.shape}"
