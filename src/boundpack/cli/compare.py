"""`boundpack compare`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from ..atomic import atomic_file
from ..datasets import compare as measuring
from ..datasets.checking import Pairs, check
from ..datasets.outputs import check_output
from ..datasets.runners import open_runner
from ..extras import needing
from ..formats import references
from ..formats.dataset import Dataset
from ..formats.files import Files
from ..formats.obstacles import listed
from ..progress import Progress
from . import arguments
from .decompress import model_option
from .messages import one_line, progress_line, warn
from .tables import bound_text, print_json, print_table

_MOST_PLOTTED = 8
_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg")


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
        with progress_line("comparing", as_json) as show:
            report = check(sources, compressed, choice, bounds, models, files, run, Progress(show))
        _report(report.rows, report.faults, as_json)
        if not as_json and (others := report.not_compared):
            click.echo(one_line(f"not compared: {listed(others)} ({compressed} holds one array)"))
        if plot:
            _plot(plot, force, report.original, report.pairs, report.rows, files)
    return int(not report.held)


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
