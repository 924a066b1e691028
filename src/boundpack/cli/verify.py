"""`boundpack verify`."""

from pathlib import Path
from typing import Any

import click

from .. import remote
from .._util.progress import Progress
from ..archive.trees import open_tree
from ..archive.verifying import is_archive, verify_tree
from ..datasets.folders import size_on_disk
from ..datasets.verifying import verify_file
from . import arguments
from .decompress import model_option
from .messages import one_line, progress_line
from .tables import print_json
from .tree_watcher import TreeWatcher


@click.command(short_help="Check an archive, a store or a stream for damage.")
@click.argument("location", metavar="DST")
@model_option
@click.option("--jobs", "--threads", "-j", type=click.IntRange(1), help="By default, one a core.")
@arguments.json_option
@arguments.quiet_option
def verify(
    location: str, models: tuple[Path, ...], jobs: int | None, as_json: bool, quiet: bool
) -> int:
    """Reads every byte, and needs no original. The exit status is 1 if anything is damaged.

    It finds flipped bits, and files or chunks that are lost, cut, swapped or surplus.
    """
    notes: list[dict[str, str]] = []
    with TreeWatcher("verifying", quiet) as watcher:
        if is_archive(tree := open_tree(location)):
            totals: dict[str, Any] = vars(verify_tree(tree, watcher, jobs))
        else:
            totals = {"files": 1, "nbytes": size_on_disk([location])}
            with progress_line(f"verifying {location}", quiet, totals["nbytes"]) as show:
                for kind, where, what in verify_file(location, models, jobs, Progress(show)):
                    if kind == "damaged":
                        watcher.fail(where or remote.shown(location), what)
                    else:
                        notes.append({"kind": kind, "path": where, "note": what})
    if as_json:
        print_json(watcher.said() | totals | {"notes": notes})
    elif not quiet:
        for it in notes:
            click.echo(one_line(": ".join(filter(None, it.values()))))
        verdict = (
            f"DAMAGED, with {watcher.failed:,} fault{'s' * (watcher.failed > 1)}"
            if watcher.failed
            else "no damage"
        )
        within = f"{totals['files']:,} files, " * (totals["files"] != 1)
        click.echo(one_line(f"{location}: {verdict} ({within}{totals['nbytes']:,} bytes)"))
    return int(bool(watcher.failed))
