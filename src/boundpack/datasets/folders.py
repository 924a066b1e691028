"""The files that the user's inputs stand for."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from .. import remote
from .._util.atomic import is_draft
from .agreement import FORMAT_NOTES
from .formats import catalogue
from .formats.dataset import Dataset
from .formats.obstacles import listed
from .formats.signatures import identify


class Contents(NamedTuple):
    files: list[str]
    others: list[str]  # in the folders, but in no known format
    hidden: list[str]  # folders that hold arrays
    excluded: set[str]  # the names that meant a file or a folder


def list_inputs(locations: Sequence[str], exclude: Sequence[str], raw: bool = False) -> Contents:
    """A folder stands for all below it, but for what is excluded by its name or path.

    Hidden files belong to the system or to a draft, unless they hold arrays. A hidden folder with
    arrays may be a backup or the trash, so it is neither taken nor passed over.
    """
    contents, seen = Contents([], [], [], set()), set[str]()

    def visit(folder: str, within: str) -> None:
        if (real := remote.canonical(folder)) in seen:  # a link has led back to it
            return
        seen.add(real)
        for name, is_file in _members(folder, within.count(os.sep)):
            path, relative = remote.child(folder, name), os.path.join(within, name)
            spellings = {name, relative, os.path.normpath(path)}
            if meant := {it for it in exclude if os.path.normpath(it) in spellings}:
                contents.excluded.update(meant)
                continue
            if is_draft(name):
                continue
            kind = None if is_file is None else identify(path)
            if kind == "unfinished" or (name.startswith(".") and kind is None):
                continue
            if kind == "folder" and name.startswith("."):
                contents.hidden.extend([path] * _holds_arrays(path))
            elif kind == "folder":
                visit(path, relative)
            else:
                taken = is_file if raw else catalogue.readable(kind)
                (contents.files if taken else contents.others).append(path)

    locations = list(map(remote.as_path, locations))
    for location in locations:
        may_be_folder = remote.is_url(location) or os.path.isdir(location)
        if not may_be_folder or identify(location) != "folder":
            contents.files.append(location)
            continue
        before = len(contents.files)
        visit(location, "")
        if len(contents.files) == before and remote.canonical(location) not in map(
            remote.canonical, locations[: locations.index(location)]
        ):
            raise ValueError(
                f"{remote.shown(location)} is a directory with no file in a known format"
            )
    return contents


def _members(folder: str, depth: int) -> list[tuple[str, bool | None]]:
    """Each name, and whether it is a file. None if it is no folder either."""
    if not remote.is_url(folder):
        paths = {name: os.path.join(folder, name) for name in sorted(os.listdir(folder))}
        return [
            (name, os.path.isfile(it) or (False if os.path.isdir(it) else None))
            for name, it in paths.items()
        ]
    if depth > remote.DEEPEST:
        raise ValueError(f"folders link back to themselves, as in {remote.shown(folder)[:100]}...")
    # Some stores go on listing a folder for a while after its last file has gone.
    return sorted(
        (it.name, not it.is_folder)
        for it in remote.entries(folder)
        if not it.is_folder or remote.stat(remote.child(folder, it.name))
    )


def size_on_disk(locations: Iterable[str | os.PathLike[str]]) -> int:
    """The bytes in these files, folders and URLs. What is named twice counts once."""
    sizes: dict[str, int] = {}
    for location in (remote.as_path(os.fspath(it)) for it in locations):
        sizes |= {remote.canonical(path): size for path, size in _sizes(location)}
    return sum(sizes.values())


def _sizes(location: str) -> Iterator[tuple[str, int]]:
    if not remote.is_url(location):
        inside = (os.path.join(top, it) for top, _, names in os.walk(location) for it in names)
        paths = filter(os.path.isfile, inside) if os.path.isdir(location) else [location]
        yield from ((path, os.path.getsize(path)) for path in paths)
    elif remote.is_web(location) and remote.marked_state(location) and not remote.names(location):
        return  # a store on a server that lists nothing has no size that could be found out
    elif (entry := remote.stat(location)) and not entry.is_folder:
        yield location, max(entry.size, 0)
    else:
        for it in remote.files_below(location):
            yield remote.child(location, it.name), max(it.size, 0)


def partly_taken(hdf5: Mapping[str, Dataset], inputs: Mapping[str, Dataset]) -> dict[str, str]:
    """The HDF5 files that hold more than what the inputs read from them, and what that is."""
    sources = {path: it for path, it in hdf5.items() if path not in inputs}
    if not sources:
        return {}
    from .formats.hdf5_coverage import Coverage

    coverage, reasons = Coverage(), {}
    for path, dataset in hdf5.items():
        if dataset.companions:
            coverage.add(path, dataset.variables)
    kept = {it for dataset in inputs.values() for it in _attributes(dataset)}
    for path, dataset in sources.items():
        cells = {name: prod(it.shape) for name, it in dataset.variables.items()}
        rest = [name for name, count in cells.items() if not coverage.covers(path, name, count)]
        rest += dataset.obstacles
        rest += dict.fromkeys(f"attribute {it[0]}" for it in _attributes(dataset) if it not in kept)
        if rest:
            reasons[path] = f"another file reads from it, but not all of its {listed(rest)}"
    return reasons


def _attributes(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for attrs in (*dataset.groups.values(), *(it.attrs for it in dataset.variables.values())):
        yield from ((k, repr(v)) for k, v in attrs.items() if not k.startswith(FORMAT_NOTES))


def _holds_arrays(folder: str) -> bool:
    if remote.is_url(folder):
        return any(
            remote.name_of(it.name) in remote.ZARR_ROOTS or identify(remote.child(folder, it.name))
            for it in remote.files_below(folder)
        )
    return any(
        identify(inner) == "Zarr"
        or any(os.path.isfile(it := os.path.join(inner, name)) and identify(it) for name in names)
        for inner, _, names in os.walk(folder)
    )
