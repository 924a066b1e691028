"""Refuses an output that would cost the user a file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..formats import catalogue
from ..formats.files import Files
from ..formats.signatures import identify
from ..sources import is_url


def check_output(
    sources: Iterable[str | Path | None],
    target: str | Path,
    force: bool,
    remedy: str = "pass --force",
) -> None:
    if is_url(str(target)):
        raise ValueError(f"outputs are local files, so {target} cannot be written")
    path = Path(target).resolve()
    for source in (_local(str(it)).resolve() for it in sources if it):
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"{target} is the input itself")
        if path in source.parents and identify(str(path)) == "Zarr":
            raise ValueError(f"{target} holds the input {source}")
        if source in path.parents and identify(str(source)) == "Zarr":
            raise ValueError(f"{target} lies inside the input {source}")
    catalogue.refuse_other_folder(str(target))
    if not force and (path.is_file() or (path.is_dir() and any(path.iterdir()))):
        raise ValueError(f"{target} exists; {remedy} to overwrite it")


def _local(location: str) -> Path:
    """A URL may name a local file too."""
    return Path(
        os.path.expanduser(re.sub(r"^(.*::)?(file|local)://", "", location))
        if is_url(location)
        else location
    )


def is_compressed(path: str) -> bool:
    """Whether boundpack wrote any of it."""
    with Files() as files:
        try:
            return any(it.stored for it in catalogue.read(path, files)[0].variables.values())
        except (ValueError, OSError):
            return False
