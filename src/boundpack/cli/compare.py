"""`boundpack compare`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from .._util.atomic import atomic_file
from .._util.extras import needing
from .._util.progress import Progress
from ..datasets.checking import Report, check
from ..datasets.compare import Comparison
from ..datasets.details import Details
from ..datasets.folders import list_inputs, size_on_disk
from ..datasets.formats import references
from ..datasets.formats.files import Files
from ..datasets.formats.obstacles import listed
from ..datasets.inputs import load
from ..datasets.outputs import check_output
from ..datasets.runners import open_runner
from ..remote import canonical
from . import arguments
from .decompress import model_option
from .messages import one_line, progress_line, warn
from .narrow import print_narrow
from .tables import bound_text, print_bound_details, print_json

_MAX_PLOTTED = 8
_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg")


@click.command(short_help="Check a compressed file against its original.")
@click.argument("sources", metavar="ORIGINAL...", nargs=-1)
@click.argument("compressed", metavar="COMPRESSED")
@arguments.variable_error_options
@arguments.input_options
@model_option
@arguments.json_option
@click.option("--plot", metavar="FILE", help="Draw the worst planes: .png, .pdf or .svg.")
@click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite the plot.")
@arguments.threads_option
def compare(
    sources: tuple[str, ...],
    compressed: str,
    models: tuple[str, ...],
    as_json: bool,
    plot: str | None,
    force: bool,
    threads: int | None,
    **options: Any,
) -> int:
    """Decodes every value and measures its error, and checks attributes and dimensions.

    It also shows what became of the mean, the extremes, zeros and gradients.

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
    inputs = list_inputs(sources, choice.exclude, raw=choice.dtype is not None).files
    inputs = [it for it in inputs if it in sources or canonical(it) != canonical(compressed)]
    with Files() as files, open_runner(files, threads) as run:
        with progress_line("comparing", as_json, size_on_disk(inputs)) as show:
            how = choice, bounds, models, files, run, Progress(show)
            original, kind = load(sources, files, choice, compressed)
            report = check(original, kind, compressed, *how, detailed=True)
        sizes = size_on_disk([*inputs, *report.original.companions]), size_on_disk([compressed])
        if as_json:
            print_json(_as_json(report, *sizes))
        else:
            _print(report, compressed, *sizes, part=bool(choice.variables or choice.exclude))
        if plot:
            _plot(plot, force, report, files)
    return int(not report.held)


def _as_json(report: Report, before: int, after: int) -> dict[str, Any]:
    variables = {}
    for row in report.rows:
        fields: dict[str, Any] = dataclasses.asdict(row) | {"ratio": row.ratio}
        unknown = dict.fromkeys(it.name for it in dataclasses.fields(Details))
        details = fields.pop("details") or unknown
        variables[row.variable] = fields | details
    return {
        "held": report.held,
        "variables": variables,
        "faults": report.faults,
        "not_compared": report.not_compared,
        "source_nbytes": before,
        "nbytes": after,
    }


def _print(report: Report, compressed: str, before: int, after: int, part: bool) -> None:
    print_narrow(
        ("variable", "ratio", "bound", "max error", "RMSE", "bias", "held"),
        [
            (
                *(it.variable, it.ratio, bound_text(it.mode, it.bound)),
                *(it.max_error, it.rmse, it.bias, "yes" if it.held else "NO"),
            )
            for it in report.rows
        ],
    )
    print_bound_details({it.variable: it.detail for it in report.rows})
    _print_details(report.rows)
    click.echo()
    for row in report.rows:
        if not row.held:
            click.echo(one_line(f"{row.variable}: NO: {row.fault}"))
    for fault in report.faults:
        click.echo(one_line(f"NO: {fault}"))
    if others := report.not_compared:
        click.echo(one_line(f"not compared: {listed(others)} ({compressed} holds one array)"))
    if not (before and after):  # as a web server may leave them
        click.echo("on disk: unknown")
    elif part or others:
        click.echo(f"on disk: {before:,} bytes, of which a part is in {after:,}")
    else:
        click.echo(f"on disk: {before:,} -> {after:,} bytes, ratio {before / after:.2f}")


def _print_details(rows: Sequence[Comparison]) -> None:
    """Of the variables that have changed."""
    changed = {it.variable: it.details for it in rows if it.details and it.max_error}
    if not changed:
        return
    click.echo()
    print_narrow(
        ("variable", "minimum", "after", "maximum", "after", "zeros", "moved", "made"),
        [
            (
                *(name, it.minimum_before, it.minimum_after, it.maximum_before, it.maximum_after),
                *(it.zeros, it.zeros_moved, it.zeros_made),
            )
            for name, it in changed.items()
        ],
        digits=6,
    )
    click.echo()
    titles = ["variable", "relative bias", "gradient error", "worst along"]
    titles += ["max relative error"] * any(it.max_relative_error for it in changed.values())
    lines = []
    for name, it in changed.items():
        along = max(it.gradient_errors, key=it.gradient_errors.__getitem__, default=None)
        lines.append((name, it.relative_bias, it.gradient_error, along, it.max_relative_error))
    print_narrow(titles, [it[: len(titles)] for it in lines])


def _plot(path: str, force: bool, report: Report, files: Files) -> None:
    with needing("plot", "--plot"):
        from ..datasets.plot import Subject, draw
    measured = [it for it in report.rows if it.details and it.raw_nbytes]
    data = set(references.data_variables(report.original))
    rows = [it for it in measured if it.max_error or not it.held]
    rows = rows or [it for it in measured if it.variable in data] or measured
    if not rows:
        raise ValueError("there is no variable to plot")
    if len(rows) > _MAX_PLOTTED:
        warn(f"{one_line(path)} shows {_MAX_PLOTTED} of {len(rows)} variables: choose with -v")
    subjects = {}
    for row in sorted(rows, key=lambda it: it.held)[:_MAX_PLOTTED]:
        original, decoded = report.pairs[row.variable]
        assert decoded and row.details
        cell = row.details.worst_cell or (0,) * len(original.shape)
        relative = row.mode == "pointwise_error"
        subjects[row.variable] = Subject(
            original, decoded, report.planes[row.variable], cell, relative
        )
    with atomic_file(path, overwrite=force) as file:
        draw(subjects, report.original, files, file, Path(path).suffix[1:].lower())
