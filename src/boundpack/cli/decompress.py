"""`boundpack decompress`."""

from pathlib import Path

import click

from ..array import api
from ..atomic import atomic_file
from ..formats import write_array
from ..progress import Progress
from .arguments import check_output, output_options
from .messages import one_line, progress_line, warn

_OTHER_FORMATS = (".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".npz", ".zarr", ".tif", ".tiff", ".fits")


@click.command(short_help="Decompress a stream.")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "kind",
    type=click.Choice(["npy", "raw"]),
    help="By default, npy if OUT ends in .npy, and raw binary otherwise.",
)
@click.option("--device", default="cpu", help="cpu (the default), cuda, wgpu, or such as cuda:1.")
@click.option(
    "--model",
    "models",
    type=click.Path(path_type=Path),
    multiple=True,
    help="The model that IN was written with; repeatable.",
)
@output_options
def decompress(
    source: str,
    target: Path,
    kind: str | None,
    device: str,
    models: tuple[Path, ...],
    threads: int | None,
    force: bool,
    quiet: bool,
) -> None:
    """Decompresses a file or URL to npy or raw binary."""
    if kind is None and target.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"cannot write {target.suffix} files: end OUT in .npy, or pass --format")
    kind = kind or ("npy" if target.suffix.lower() == ".npy" else "raw")
    check_output([Path(source), *models], target, force)
    with api.open(source, device=device, model=models or None, threads=threads) as array:
        if array.fill_value is not None:
            warn(f"{kind} files have no mask, so masked cells are written as {array.fill_value}")
        with atomic_file(target) as file, progress_line("decompressing", quiet) as show:
            write_array(array, file, kind == "raw", Progress(show))
    if not quiet:
        click.echo(f"{one_line(str(target))}: {kind}, {array.dtype}, shape {array.shape}")
