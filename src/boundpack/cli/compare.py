"""`boundpack compare`."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..array import api
from ..atomic import atomic_file
from ..datasets import compare as measuring
from ..datasets.bounds import OTHERS, Bound, Decision, assign
from ..datasets.compare import Holds
from ..datasets.descriptions import dataset_faults
from ..datasets.inputs import Choice, load, only_variable
from ..datasets.outputs import check_output
from ..datasets.runners import open_runner
from ..datasets.times import comparable
from ..extras import needing
from ..formats import catalogue, channels, references, stream, tiff_mask
from ..formats.dataset import Dataset, Variable
from ..formats.files import Files
from ..formats.obstacles import listed
from ..formats.signatures import identify
from ..progress import Progress
from . import arguments
from .decompress import model_option
from .messages import one_line, progress_line, warn
from .tables import bound_text, print_json, print_table

_MOST_PLOTTED = 8
_DATASETS = ("Zarr", "HDF5", "netCDF 3")  # in any other file, a lone array takes any bound
_ONE_ARRAY = ("boundpack", "npy", "raw", "NIfTI", "PNG")
_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg")

Pairs = dict[str, tuple[Variable, Variable | None]]


@click.command(short_help="Check a compressed file against its original.")
@click.argument("sources", metavar="ORIGINAL...", nargs=-1)
@click.argument("compressed", metavar="COMPRESSED")
@arguments.variable_error_options
@arguments.input_options
@model_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--plot", metavar="FILE", help="Draw a plane of each variable: .png, .pdf or .svg.")
@click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite the plot.")
@arguments.threads_option
def compare(
    sources: tuple[str, ...],
    compressed: str,
    models: tuple[Path, ...],
    as_json: bool,
    plot: str | None,
    force: bool,
    threads: int | None,
    **options: Any,
) -> int:
    """Decodes every value and measures its error, and checks attributes and dimensions.

    The exit status is 1 if a bound did not hold, or if anything else has changed or is absent.

    The bounds are those that COMPRESSED declares, unless some are named here.
    """
    if not sources:
        raise click.UsageError("Name both ORIGINAL and COMPRESSED.")
    choice, bounds = arguments.take_choice(options), arguments.take_bounds(options)
    if plot:
        if Path(plot).suffix[1:].lower() not in _PICTURES:
            raise ValueError(f"--plot takes a name that ends in .png, .pdf or .svg, not {plot}")
        check_output([*sources, compressed], plot, force)
    with Files() as files, open_runner(files, threads) as run:
        original, original_kind = load(sources, files, choice, compressed)
        copy, kind = _read_copy(compressed, choice, models, files)
        if not any(map(channels.share_of, copy.variables.values())):
            original = channels.reunited(original)
        if kind in ("npy", "raw", "NIfTI"):
            original = tiff_mask.applied(original, files)
        noted = stream.original_name(compressed, files) if kind == "boundpack" else None
        original, copy, rounding = comparable(original, copy)
        lone = kind in _ONE_ARRAY or (kind in catalogue.IMAGES and kind != original_kind)
        pairs = _pairs(original, copy, lone, choice.variables, noted)
        holds, faults = _what_it_holds(kind, original_kind), []
        if holds >= Holds.ATTRIBUTES:
            faults = list(dataset_faults(original, copy, holds is Holds.ALL))
        asked = assign(original, bounds) if bounds else None
        if bounds.keys() == {OTHERS} and len(pairs) == 1 and kind not in _DATASETS:
            numeric = all(it.numeric for it, _ in pairs.values())
            asked = dict.fromkeys(pairs, Decision(bounds[OTHERS] if numeric else Bound()))
        with progress_line("comparing", as_json) as show:
            rows = list(
                measuring.compare(pairs, asked, rounding, holds, files, run, Progress(show))
            )
        _report(rows, faults, as_json)
        others = [it for it in references.data_variables(original) if it not in pairs]
        if others and not as_json:
            click.echo(one_line(f"not compared: {listed(others)} ({compressed} holds one array)"))
        if plot:
            _plot(plot, force, original, pairs, rows, files)
    return int(bool(faults) or not all(row.held for row in rows))


def _read_copy(
    location: str, choice: Choice, models: tuple[Path, ...], files: Files
) -> tuple[Dataset, str]:
    if (kind := identify(location)) == "boundpack":
        return stream.read(location, files, partial(api.open, model=models or None)), kind
    return catalogue.read(location, files, *((choice.shape, choice.dtype) if kind is None else ()))


def _what_it_holds(kind: str, original_kind: str) -> Holds:
    if kind in _DATASETS:
        return Holds.ALL
    if kind in ("npy", "raw"):
        return Holds.VALUES
    return Holds.ATTRIBUTES if kind in ("boundpack", original_kind) else Holds.MISSING_CELLS


def _pairs(
    original: Dataset, copy: Dataset, lone: bool, names: Sequence[str], noted: str | None
) -> Pairs:
    """A file of one array stands for the variable that it was made from, if it may be `lone`."""
    if not lone or len(copy.variables) != 1:
        return {k: (it, copy.variables.get(k)) for k, it in original.variables.items()}
    name = only_variable(original, names or [f"/{noted}"] * (noted in original.variables))
    return {name: (original.variables[name], next(iter(copy.variables.values())))}


def _report(rows: list[measuring.Comparison], faults: list[str], as_json: bool) -> None:
    if as_json:
        variables = {it.variable: dataclasses.asdict(it) | {"ratio": it.ratio} for it in rows}
        held = all(it.held for it in rows) and not faults
        print_json({"held": held, "variables": variables, "faults": faults})
        return
    print_table(
        ("variable", "ratio", "bound", "max error", "RMSE", "bias", "held"),
        [
            (
                *(it.variable, it.ratio, bound_text(it.mode, it.bound)),
                *(it.max_error, it.rmse, it.bias, "yes" if it.held else f"NO: {it.fault}"),
            )
            for it in rows
        ],
    )
    for fault in faults:
        click.echo(one_line(f"NO: {fault}"))


def _plot(
    path: str,
    force: bool,
    original: Dataset,
    pairs: Pairs,
    rows: list[measuring.Comparison],
    files: Files,
) -> None:
    with needing("plot", "--plot"):
        from ..datasets.plot import draw
    measured = [it for it in rows if it.max_error is not None and it.raw_nbytes]
    known = set(references.data_variables(original))
    data = [it.variable for it in measured if it.variable in known]
    names = (
        [it.variable for it in measured if it.max_error] or data or [it.variable for it in measured]
    )
    if not names:
        raise ValueError("there is no variable to plot")
    if len(names) > _MOST_PLOTTED:
        warn(f"{one_line(path)} shows {_MOST_PLOTTED} of {len(names)} variables: choose with -v")
    chosen = {k: (x, y) for k, (x, y) in pairs.items() if y and k in names[:_MOST_PLOTTED]}
    with atomic_file(path, overwrite=force) as file:
        draw(chosen, files, file, Path(path).suffix[1:].lower())
