"""Refuses an output that would cost the user a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from .. import remote
from ..errors import Error
from .formats import catalogue
from .formats.destinations import refuse_other_folder
from .formats.files import Files
from .formats.signatures import identify


@remote.hiding_credentials()
def check_output(
    sources: Iterable[str | Path | None],
    target: str | Path,
    force: bool,
    remedy: str = "pass --force",
) -> None:
    if is_url := remote.is_url(target := remote.as_path(str(target))):
        remote.require_writable(target)
    outer = remote.canonical(target)
    for source in (remote.canonical(remote.container(str(it))) for it in sources if it):
        if os.path.exists(source) and os.path.exists(outer):
            is_same = os.path.samefile(source, outer)
        else:
            is_same = is_url and source == outer
        if is_same:
            raise ValueError(f"{target} is the input itself")
        if _is_below(source, outer) and _is_store(outer):
            raise ValueError(f"{target} holds the input {source}")
        if _is_below(outer, source) and _is_store(source):
            raise ValueError(f"{target} lies inside the input {source}")
    if not is_url:
        refuse_other_folder(target)
    elif remote.state_of(target) == "other":
        raise ValueError(f"{target} is a directory that holds something other than a Zarr store")
    if not force and exists(target):
        raise ValueError(f"{target} exists; {remedy} to overwrite it")


def _is_below(inner: str, outer: str) -> bool:
    return inner.startswith(remote.child(outer, ""))


def _is_store(location: str) -> bool:
    if remote.is_url(location):
        return remote.marked_state(location) == "store"
    return os.path.isdir(location) and identify(location) == "Zarr"


def exists(target: str) -> bool:
    """An empty folder is free for an output, and so are the remains of a killed job."""
    if remote.is_url(target := remote.as_path(target)):
        return remote.state_of(target) not in ("absent", "unfinished")
    return os.path.isfile(target) or (os.path.isdir(target) and bool(os.listdir(target)))


def is_file(target: str) -> bool:
    target = remote.as_path(target)
    return remote.is_file(target) if remote.is_url(target) else os.path.isfile(target)


def is_compressed(path: str) -> bool:
    """Whether it is a store that boundpack has written, or boundpack has coded any of it."""
    with Files() as files:
        try:
            dataset, kind = catalogue.read(path := remote.as_path(path), files)
            is_coded = any(it.stored for it in dataset.variables.values())
            return is_coded or _has_inventory(path, kind, files)
        except (ValueError, OSError, Error):
            return False


def _has_inventory(location: str, kind: str, files: Files) -> bool:
    if kind == "HDF5":
        from .formats.hdf5_opening import open_file

        return bool(files.open(open_file, location).inventory)
    if kind == "Zarr":
        from .formats.zarr_listing import open_store
        from .formats.zarr_notes import INVENTORY, NOTES

        notes = files.open(open_store, location).attrs.get(NOTES)
        return isinstance(notes, dict) and INVENTORY in notes
    return False
