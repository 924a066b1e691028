"""`boundpack compress`."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import click

from .._util.progress import Progress
from ..array.info import Info, info
from ..datasets.compressing import by_recipe, with_recipe, write_store
from ..datasets.convert import Outcome
from ..datasets.folders import list_inputs, size_on_disk
from ..datasets.formats import catalogue
from ..datasets.formats.dataset import Dataset
from ..datasets.formats.files import Files
from ..datasets.formats.loss import Loss
from ..datasets.formats.stream import total_loss
from ..datasets.inputs import load
from ..datasets.outputs import check_output, exists, is_compressed
from ..datasets.plan import Request
from ..datasets.recipes import Recipe
from ..datasets.single import save_variable
from ..remote import name_of
from . import arguments
from .info import error_reached
from .messages import one_line, progress_line
from .tables import bound_text, print_bound_details, print_json, print_table, sizes_text


@click.command(short_help="Compress a dataset or an array.")
@click.argument("sources", metavar="IN...", nargs=-1)
@click.argument("target", metavar="OUT")
@arguments.variable_error_options
@click.option("--max-bytes", type=arguments.size, help="The most that a .bpk may take.")
@arguments.recipe_option
@arguments.encoder_options
@click.option("--overviews", is_flag=True, help="Make zoomed-out reads cheap, for 5% more.")
@arguments.mapping_option("--chunks", int, "DIM=N", "A dataset's chunk length; repeatable.")
@arguments.mapping_option("--shards", int, "DIM=N", "In Zarr, the length of a file of chunks.")
@click.option("--model", metavar="PATH", help="A file from `boundpack train`.")
@click.option("--embed-decoder", is_flag=True, help="Put the model in OUT, as a program.")
@arguments.input_options
@click.option(
    "--format",
    "kind",
    type=click.Choice([*catalogue.STORES, "bpk"]),
    help="If the name of OUT does not say.",
)
@arguments.device_option
@arguments.scheduler_option
@arguments.json_option
@arguments.output_options
def compress(
    sources: tuple[str, ...],
    target: str,
    kind: str | None,
    recipe_file: str | None,
    as_json: bool,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Compresses netCDF, HDF5, Zarr, GRIB, FITS, NIfTI, TIFF, PNG, npy or raw binary.

    OUT is a whole dataset if it ends in .zarr, .nc or .h5, and otherwise one array, by custom
    with .bpk. Several inputs, or a folder of them, are joined.

    Name one bound, and others for single variables: --abs-error 0.1 --abs-error sst=0.01.
    With none, the result is lossless. In a dataset, a bound without a name passes by coordinates,
    integers, weights and any variable that it would wipe out.

    With both --abs-error and --pointwise-error, each value is within the larger.
    """
    if not sources:
        raise click.UsageError("Name both IN and OUT.")
    recipe = Recipe.load(recipe_file) if recipe_file else None
    choice, bounds, file = arguments.take_choice(options), arguments.take_bounds(options), ""
    with Files() as files:
        if recipe:
            choice, file = with_recipe(recipe, sources, choice, files)
        said = recipe.of_file(file) if recipe else {}
        kind = kind or catalogue.named_format(target) or said.get("format") or "bpk"
        locations = list_inputs(sources, choice.exclude, raw=choice.dtype is not None).files
        _check_target(sources, [*locations, options["model"], recipe_file], target, kind, force)
        options["part_size"] = options["part_size"] or said.get("part_size")
        keywords = _take_keywords(options, kind)
        request = Request(**vars(bounds), **{k: it for k, it in options.items() if it is not None})
        dataset, source_kind = load(sources, files, choice)
        if recipe:
            request = by_recipe(recipe, dataset, file, request)
        check_output([*dataset.companions, *request.files], target, force)
        raw = sum(it.nbytes for it in dataset.variables.values())
        before = size_on_disk([*locations, *dataset.companions])
        with progress_line(f"compressing {target}", quiet, raw) as show:
            if kind != "bpk":
                progress = Progress(show)
                outcome = write_store(
                    dataset, target, kind, force, request, files, progress, **keywords
                )
                report = _dataset_report(dataset, outcome)
            elif source_kind == "boundpack":
                raise ValueError(f"{sources[0]} is compressed already")
            else:
                keywords["progress"] = show
                name, variable = save_variable(
                    dataset, source_kind, choice, target, force, request, keywords, files
                )
                name = name_of(sources[0]) if len(dataset.variables) == 1 else name
                report = _array_report(
                    name, info(target), variable.meaning.scale, total_loss(target)
                )
    after = size_on_disk([target])
    if as_json:
        print_json({"output": target, "source_nbytes": before, "nbytes": after} | report.fields)
    elif not quiet:
        report.print(target, after)
        click.echo(f"on disk: {sizes_text(before, after)}")


def _check_target(
    sources: Sequence[str], read: list[Any], target: str, kind: str, force: bool
) -> None:
    # `compress --force *.nc` with OUT forgotten must not cost the last file.
    if len(sources) > 1 and exists(target) and not is_compressed(target):
        raise ValueError(f"{target} is not boundpack's work, so it is kept: name a new OUT last")
    alike = os.path.splitext(sources[0])[1] == os.path.splitext(target)[1]
    remedy = "if it is an input, name OUT after it, or else " * alike + "pass --force"
    check_output(read, target, force, remedy)
    if kind not in (*catalogue.STORES, "bpk"):
        raise ValueError(f"{kind} files cannot hold compressed data: end OUT in .bpk, .zarr or .nc")


def _take_keywords(options: dict[str, Any], kind: str) -> dict[str, Any]:
    """Removes the options that are no part of a `Request`, and refuses the other output's."""
    of_array, of_dataset = ("max_bytes", "part_size"), ("scheduler",)
    for name in ("chunks", "shards", *of_dataset) if kind == "bpk" else of_array:
        if options.pop(name) is not None:
            use = "a dataset: end OUT in .zarr or .nc" if kind == "bpk" else "one array in a .bpk"
            raise ValueError(f"--{name.replace('_', '-')} is for {use}")
    return {it: options.pop(it) for it in ("threads", *(of_array if kind == "bpk" else of_dataset))}


class _Report(NamedTuple):
    fields: dict[str, Any]
    print: Callable[[str, int], None]  # takes OUT and its size


def _array_report(name: str, stream: Info, scale: float, total: Loss | None) -> _Report:
    def show(target: str, size: int) -> None:
        reached = error_reached(stream, scale, total)
        click.echo(f"{one_line(name)}: {sizes_text(stream.raw_nbytes, size)}, {reached}")

    fields = {it: getattr(stream, it) for it in ("raw_nbytes", "nbytes", "ratio", "mode", "bound")}
    if stream.mode in ("abs_error", "rmse"):
        fields["bound"] *= scale
    if total:
        fields["mode"], fields["bound"] = total.bound
    fields["max_error"] = stream.max_error * scale
    return _Report({"raw_nbytes": stream.raw_nbytes, "variables": {name: fields}}, show)


def _dataset_report(dataset: Dataset, outcome: Outcome) -> _Report:
    coded, raw = outcome.summaries, sum(it.nbytes for it in dataset.variables.values())

    def show(target: str, size: int) -> None:
        if coded:
            print_table(
                ("variable", "bytes", "compressed", "ratio", "bound", "max error"),
                [
                    (
                        k,
                        it.raw_nbytes,
                        it.nbytes,
                        it.ratio,
                        bound_text(it.mode, it.bound),
                        it.max_error,
                    )
                    for k, it in coded.items()
                ],
            )
        print_bound_details({name: it.detail for name, it in coded.items()})
        names = defaultdict[str, list[str]](list)
        for name, reason in outcome.reasons.items():
            names[reason].append(name)
        for reason, its in names.items():
            click.echo(one_line(f"exact: {', '.join(its)} ({reason})"))
        exact = len(dataset.variables) - sum(bool(it.bound) for it in coded.values())
        click.echo(
            f"{one_line(target)}: {sizes_text(raw, size)}, "
            f"with {exact} of {len(dataset.variables)} variables exact"
        )

    variables = {name: asdict(it) | {"ratio": it.ratio} for name, it in coded.items()}
    return _Report({"raw_nbytes": raw, "variables": variables, "exact": outcome.reasons}, show)
