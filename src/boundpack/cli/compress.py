"""`boundpack compress`."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from ..array.info import info
from ..datasets.bounds import Bound
from ..datasets.convert import convert
from ..datasets.folders import list_inputs
from ..datasets.inputs import Choice, load
from ..datasets.outputs import check_output, is_compressed
from ..datasets.plan import Request
from ..datasets.runners import open_runner
from ..datasets.single import save_variable
from ..formats import catalogue
from ..formats.files import Files
from ..progress import Progress
from . import arguments
from .info import error_reached
from .messages import one_line, progress_line
from .tables import bound_text, print_table


@click.command(short_help="Compress a dataset or an array.")
@click.argument("sources", metavar="IN...", nargs=-1)
@click.argument("target", metavar="OUT")
@arguments.variable_error_options
@click.option("--max-bytes", type=int, help="The most that a .bpk may take.")
@arguments.encoder_options
@arguments.mapping_option("--chunks", int, "DIM=N", "A dataset's chunk length; repeatable.")
@click.option("--model", type=click.Path(path_type=Path), help="A file from `boundpack train`.")
@click.option("--embed-decoder", is_flag=True, help="Put the model in OUT, as a program.")
@arguments.input_options
@click.option(
    "--format",
    "kind",
    type=click.Choice([*catalogue.STORES, "bpk"]),
    help="If the name of OUT does not say.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Work on this dask.distributed cluster.")
@arguments.output_options
def compress(
    sources: tuple[str, ...],
    target: str,
    kind: str | None,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Compresses netCDF, HDF5, Zarr, FITS, NIfTI, TIFF, PNG, npy or raw binary.

    OUT is a whole dataset if it ends in .zarr, .nc or .h5, and otherwise one array, by custom
    with .bpk. Several inputs, or a folder of them, are joined.

    Name one bound, and others for single variables: --abs-error 0.1 --abs-error sst=0.01.
    With none, the result is lossless. In a dataset, a bound without a name passes by coordinates,
    integers, weights and any variable that it would wipe out.
    """
    if not sources:
        raise click.UsageError("Name both IN and OUT.")
    kind = kind or catalogue.named_format(target) or "bpk"
    choice, bounds = arguments.take_choice(options), arguments.take_bounds(options)
    locations = list_inputs(sources, choice.exclude, raw=choice.dtype is not None).files
    # `compress --force *.nc` with OUT forgotten must not cost the last file.
    if len(sources) > 1 and os.path.exists(target) and not is_compressed(target):
        raise ValueError(f"{target} is not boundpack's work, so it is kept: name a new OUT last")
    alike = os.path.splitext(sources[0])[1] == os.path.splitext(target)[1]
    remedy = "if it is an input, name OUT after it, or else " * alike + "pass --force"
    check_output([*locations, options["model"]], target, force, remedy)
    if kind not in (*catalogue.STORES, "bpk"):
        raise ValueError(f"{kind} files cannot hold compressed data: end OUT in .bpk, .zarr or .nc")
    others = ("chunks", "scheduler") if kind == "bpk" else ("max_bytes", "part_size")
    for name in others:
        if options.pop(name) is not None:
            use = "a dataset: end OUT in .zarr or .nc" if kind == "bpk" else "one array in a .bpk"
            raise ValueError(f"--{name.replace('_', '-')} is for {use}")
    if kind == "bpk":
        _compress_array(list(sources), choice, target, force, bounds, options, quiet)
    else:
        _compress_dataset(list(sources), choice, target, kind, force, bounds, options, quiet)


def _compress_array(
    locations: list[str],
    choice: Choice,
    target: str,
    force: bool,
    bounds: dict[str, Bound],
    options: dict[str, Any],
    quiet: bool,
) -> None:
    with Files() as files, progress_line("compressing", quiet) as show:
        dataset, kind = load(locations, files, choice)
        check_output(dataset.companions, target, force)
        if kind == "boundpack":
            raise ValueError(f"{locations[0]} is compressed already")
        options["progress"] = show
        name, variable = save_variable(dataset, kind, choice, target, force, bounds, options, files)
    if not quiet:
        result = info(target)
        name = os.path.basename(locations[0]) if len(dataset.variables) == 1 else name
        click.echo(
            f"{one_line(name)}: {result.raw_nbytes:,} -> {result.nbytes:,} bytes, "
            f"ratio {result.ratio:.2f}, {error_reached(result, variable.meaning.scale)}"
        )


def _compress_dataset(
    locations: list[str],
    choice: Choice,
    target: str,
    kind: str,
    force: bool,
    bounds: dict[str, Bound],
    options: dict[str, Any],
    quiet: bool,
) -> None:
    threads, scheduler = options.pop("threads"), options.pop("scheduler")
    request = Request(bounds, chunks=options.pop("chunks") or {}, **options)
    with Files() as files, progress_line("compressing", quiet) as show:
        dataset, _ = load(locations, files, choice)
        check_output(dataset.companions, target, force)
        with open_runner(files, threads, scheduler) as run:
            coded, reasons = convert(
                dataset, target, kind, force, request, files, run, Progress(show)
            )
    if quiet:
        return
    if coded:
        print_table(
            ("variable", "bytes", "compressed", "ratio", "bound", "max error"),
            [
                (
                    name,
                    it.raw_nbytes,
                    it.nbytes,
                    it.ratio,
                    bound_text(it.mode, it.bound),
                    it.max_error,
                )
                for name, it in coded.items()
            ],
        )
    names = defaultdict[str, list[str]](list)
    for name, reason in reasons.items():
        names[reason].append(name)
    for reason, its in names.items():
        click.echo(one_line(f"exact: {', '.join(its)} ({reason})"))
    raw, path = sum(it.nbytes for it in dataset.variables.values()), Path(target)
    size = sum(it.stat().st_size for it in (path, *path.rglob("*")) if it.is_file())
    exact = len(dataset.variables) - sum(bool(it.bound) for it in coded.values())
    click.echo(
        f"{one_line(target)}: {raw:,} -> {size:,} bytes, ratio {raw / size:.2f}, "
        f"with {exact} of {len(dataset.variables)} variables exact"
    )
