"""`boundpack compress`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..array.api import save
from ..array.encode.options import EFFORTS
from ..array.info import info
from ..formats import open_array
from .arguments import cell_type, check_output, lengths, number, output_options
from .info import error_reached
from .messages import one_line, progress_line


@click.command(short_help="Compress an array.")
@click.argument("source", metavar="IN", type=click.Path(path_type=Path))
@click.argument("target", metavar="OUT", type=click.Path(path_type=Path))
@click.option("--abs-error", type=float, help="The most that any value may change.")
@click.option("--range-error", type=float, help="The same, as a share of the values' range.")
@click.option("--pointwise-error", type=float, help="The same, as a share of each value.")
@click.option("--rmse", type=float, help="The most that the RMS error may be.")
@click.option("--psnr", type=float, help="The least that the PSNR may be, in dB.")
@click.option("--max-bytes", type=int, help="The most that OUT may take.")
@click.option("--keep", type=number, multiple=True, help="A value to keep exactly; repeatable.")
@click.option("--rewritable", is_flag=True, help="Hold --abs-error across recompressions.")
@click.option("--effort", type=click.Choice(list(EFFORTS)), default="default")
@click.option("--block-shape", type=lengths, help="Smaller blocks make regions cheaper.")
@click.option("--part-size", type=int, help="The most values to work on at a time.")
@click.option("-v", "--variable", help="The variable of a netCDF file, as name or group/name.")
@click.option("--shape", type=lengths, help="Of raw binary, slowest axis first: 41,128,128.")
@click.option("--dtype", type=cell_type, help="Of raw binary: float32, '>i2', ...")
@output_options
def compress(
    source: Path,
    target: Path,
    variable: str | None,
    shape: tuple[int, ...] | None,
    dtype: np.dtype[Any] | None,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Compresses an npy file, raw binary, or one variable of a netCDF file.

    Name at most one bound. With none, the result is lossless.
    """
    check_output(source, target, force)
    with (
        open_array(source, variable, shape, dtype) as found,
        progress_line("compressing", quiet) as show,
    ):
        save(target, found.array, progress=show, **options)
    if not quiet:
        result = info(target)
        click.echo(
            f"{one_line(found.name)}: {result.raw_nbytes:,} -> {result.nbytes:,} bytes, "
            f"ratio {result.ratio:.2f}, {error_reached(result)}"
        )
