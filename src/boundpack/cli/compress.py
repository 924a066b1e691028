"""`boundpack compress`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from ..array.api import save
from ..array.info import info
from ..formats import open_array
from .arguments import check_output, encoder_options, error_options, input_options, output_options
from .info import error_reached
from .messages import one_line, progress_line


@click.command(short_help="Compress an array.")
@click.argument("source", metavar="IN", type=click.Path(path_type=Path))
@click.argument("target", metavar="OUT", type=click.Path(path_type=Path))
@error_options
@click.option("--max-bytes", type=int, help="The most that OUT may take.")
@encoder_options
@click.option("--model", type=click.Path(path_type=Path), help="A file from `boundpack train`.")
@click.option("--embed-decoder", is_flag=True, help="Put the model in OUT, as a program.")
@input_options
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
    check_output([source, options["model"]], target, force)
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
