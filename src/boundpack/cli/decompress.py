"""`boundpack decompress`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..array import api
from ..datasets.inputs import load, only_variable
from ..datasets.outputs import check_output
from ..datasets.widening import OutgrownError, narrowed
from ..errors import CorruptStreamError
from ..formats import catalogue, channels, references, stream
from ..formats.dataset import Dataset, Variable
from ..formats.feed import Feed
from ..formats.files import Files
from ..formats.signatures import IS_FITTED_IMAGE, identify
from ..progress import Progress
from .arguments import output_options, take_choice, variable_options
from .messages import one_line, progress_line, warn

_ONE_ARRAY = ("npy", "raw", "nifti", "png")
_WITHOUT_COORDINATES = ("fits", "tiff")
_WITHOUT_CHANNELS = ("npy", "raw", "nifti", "fits")
_UNWRITTEN = (".npz", ".bpk", ".grib", ".grb", ".jpg", ".csv")

model_option = click.option(
    "--model",
    "models",
    type=click.Path(path_type=Path),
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
@output_options
def decompress(
    source: str,
    target: str,
    kind: str | None,
    device: str,
    models: tuple[Path, ...],
    threads: int | None,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Decompresses a file or URL to one that needs no boundpack.

    OUT may end in .nc, .zarr, .h5, .fits, .nii, .nii.gz, .tif, .png or .npy.
    """
    if (found := identify(source)) == "boundpack image":
        raise ValueError(f"{source} {IS_FITTED_IMAGE}")
    if kind is None and (suffix := Path(target).suffix.lower()) in _UNWRITTEN:
        raise ValueError(f"cannot write {suffix} files: see --format for those that can be")
    kind, choice = kind or catalogue.named_format(target) or "raw", take_choice(options)
    check_output([source, *models], target, force)
    with Files() as files, progress_line("decompressing", quiet) as show:
        if found == "boundpack":
            opener = partial(api.open, device=device, model=models or None, threads=threads)
            dataset = stream.read(source, files, opener)
        elif found not in ("Zarr", "HDF5", "gzip"):
            raise CorruptStreamError(f"{source} is not a boundpack stream, Zarr, netCDF-4 or HDF5")
        elif device != "cpu" or models:
            raise ValueError("--device and --model are for a .bpk, not a dataset")
        else:
            if threads is not None:
                warn("--threads is for a .bpk: a dataset's library chooses its own")
            dataset, _ = load([source], files, choice)
        if kind in _WITHOUT_CHANNELS:
            dataset = channels.reunited(dataset)
        if kind in _ONE_ARRAY and kind != "png":  # which takes its alpha too, and chooses itself
            name = only_variable(dataset, choice.variables)
            dataset = replace(dataset, variables={name: dataset.variables[name]})

        def write(chosen: Dataset) -> Dataset:
            total = sum(it.nbytes for it in chosen.variables.values())
            catalogue.write(kind, target, chosen, Feed(files, total, Progress(show)), force)
            return chosen

        narrow = {name: narrowed(it) for name, it in dataset.variables.items()}
        try:
            dataset = write(replace(dataset, variables=narrow))
        except OutgrownError:  # what has been appended needs the wider type
            write(dataset)
    if not quiet:
        names = (
            references.choices(dataset) if kind in _WITHOUT_COORDINATES else list(dataset.variables)
        )
        what = f"{len(names)} variables"
        if len(names) == 1:
            what = _described(dataset.variables[names[0]], kind)
        click.echo(f"{one_line(target)}: {kind}, {what}")


def _described(variable: Variable, kind: str) -> str:
    """Without the type where the writer chooses it, to show packed or missing cells."""
    dtype, packing, missing, _ = variable.meaning
    if packing and kind in ("npy", "raw"):
        return f"{packing.dtype}, shape {variable.shape}"
    marked = dtype.kind != "f" and (missing.marks or missing.limits)
    if kind not in catalogue.STORES and (packing or marked or "_Unsigned" in variable.attrs):
        return f"shape {variable.shape}"
    return f"{variable.file_dtype or dtype}, shape {variable.shape}"
