"""`boundpack archive` and `boundpack restore`."""

from typing import Any

import click

from ..archive import archiving, restoring
from ..datasets.recipes import Recipe
from . import arguments
from .messages import one_line
from .tables import counts_text, print_json, sizes_text
from .tree_watcher import TreeWatcher


def _refuse_both(options: dict[str, Any]) -> None:
    if options["jobs"] and options["scheduler"]:
        raise click.UsageError("--jobs is for this machine, so it cannot go with --scheduler.")


@click.command(short_help="Compress a whole tree, and check each file.")
@click.argument("source", metavar="SRC")
@click.argument("target", metavar="DST")
@arguments.recipe_option
@click.option("--exclude", multiple=True, metavar="GLOB", help="Not these files; repeatable.")
@arguments.jobs_option
@click.option("--threads", type=click.IntRange(1), help="For each job; by default its share.")
@arguments.device_option
@arguments.scheduler_option
@click.option("--quick", is_flag=True, help="Trust earlier outputs that have the right size.")
@click.option("-f", "--force", is_flag=True, help="Replace outputs that may be the only copies.")
@arguments.json_option
@arguments.quiet_option
def archive(
    source: str, target: str, recipe_file: str | None, as_json: bool, quiet: bool, **options: Any
) -> int:
    """Mirrors SRC in DST. Files of arrays are compressed, and any others copied.

    Each output is read back and compared before it enters the manifest. Run it again, and it does
    only what is missing, damaged or changed. Without a recipe it is lossless. SRC is only read.

    The exit status is 1 if any file had a fault.
    """
    _refuse_both(options)
    recipe = Recipe.load(recipe_file) if recipe_file else Recipe()
    with TreeWatcher("archiving", quiet) as watcher:
        totals = archiving.archive(source, target, recipe, watcher, **options)
    actions = {it: totals.actions[it] for it in ("compressed", "copied", "unchanged", "failed")}
    if as_json:
        print_json(watcher.said() | vars(totals) | {"actions": actions})
    elif not quiet:
        click.echo(f"files: {counts_text(actions)}")
        for reason, count in totals.reasons.most_common():
            click.echo(f"kept as they are: {count:,} ({reason})")
        if totals.source_gone:
            click.echo(f"only in the archive: {totals.source_gone:,}")
        click.echo(f"{one_line(target)}: {sizes_text(totals.source_nbytes, totals.nbytes)} on disk")
    return int(bool(watcher.failed))


@click.command(short_help="Give back an archived tree.")
@click.argument("source", metavar="DST")
@click.argument("target", metavar="PLAIN")
@click.option("--only", multiple=True, metavar="GLOB", help="Only these files; repeatable.")
@arguments.jobs_option
@arguments.scheduler_option
@click.option("-f", "--force", "--overwrite", "force", is_flag=True, help="Overwrite in PLAIN.")
@arguments.json_option
@arguments.quiet_option
def restore(source: str, target: str, as_json: bool, quiet: bool, **options: Any) -> int:
    """Writes each file of an archive in its own format and name, for which no boundpack is needed.

    GRIB comes back as netCDF. The exit status is 1 if any file could not be restored.
    """
    _refuse_both(options)
    with TreeWatcher("restoring", quiet) as watcher:
        totals = restoring.restore(source, target, watcher, **options)
        if totals.as_netcdf and quiet:
            watcher.warn(f"{totals.as_netcdf:,} GRIB files have come back as netCDF")
    actions = {it: totals.actions[it] for it in ("restored", "kept", "failed")}
    if as_json:
        print_json(watcher.said() | vars(totals) | {"actions": actions})
    elif not quiet:
        click.echo(f"files: {counts_text(actions)}")
        if totals.as_netcdf:
            click.echo(f"from GRIB to netCDF, with .nc after the name: {totals.as_netcdf:,}")
        sizes = f"{totals.source_nbytes:,} -> {totals.nbytes:,} bytes"
        click.echo(f"{one_line(target)}: {sizes} on disk")
    return int(bool(watcher.failed))
