"""Makes links again of what the reader has followed, where both ends are still the same."""

import os
from collections.abc import Iterator
from contextlib import suppress
from posixpath import basename, dirname, join
from typing import Any

import h5py
import numpy as np

from ..._util.dtypes import Array
from . import hdf5_reader, notes
from .bound import Bound
from .dataset import Attributes, Dataset, Variable, scopes
from .files import Files
from .notes import UNFIT, Notes
from .write_source import Feed

_BYTES = "latin-1"


def _equal(first: Array, second: Array) -> bool:
    if first.dtype.names:
        return all(_equal(first[name], second[name]) for name in first.dtype.names)
    if first.dtype.hasobject:
        return all(_equal(*map(np.asarray, pair)) for pair in zip(first.flat, second.flat))
    return first.shape == second.shape and first.tobytes() == second.tobytes()


def _agree(first: Attributes, second: Attributes) -> bool:
    ours, theirs = (
        {name: repr(np.asarray(it, object).tolist()) for name, it in notes.without(attrs).items()}
        for attrs in (first, second)
    )
    return ours == theirs


def _same(first: Variable, second: Variable | None, files: Files) -> bool:
    if not second or (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    values = (_equal(first.read(files, box), second.read(files, box)) for box in first.boxes())
    return _agree(first.attrs, second.attrs) and (first.piece is second.piece or all(values))


class Links:
    """`links` are by path. What lies `within` one is not written."""

    def __init__(self, dataset: Dataset, feed: Feed, folder: str) -> None:
        self._dataset, self._feed, self._folder = dataset, feed, folder
        self._attrs = dataset.groups | {name: it.attrs for name, it in dataset.variables.items()}
        self._inside: dict[str, list[str]] = {}
        for path in filter(None, self._attrs):
            self._inside.setdefault(dirname(path), []).append(path)
        said = {path: notes.get(attrs, notes.HDF5) for path, attrs in self._attrs.items() if path}
        self._unfollowed = {path for path, it in said.items() if it.get("is") == "link"}
        self._said = {path: link for path, it in said.items() if (link := notes.part(it, "link"))}
        self._others: dict[str, Dataset] = {}
        self.links: dict[str, Notes] = {}
        # Members come before their groups, which are links only if all their members are.
        for path in sorted(self._said, key=lambda it: -it.count("/")):
            with suppress(*UNFIT):
                if self._holds(path, self._said[path]):
                    self.links[path] = self._said[path]

    def within(self, path: str) -> bool:
        return any(it in self.links for it in scopes(path))

    def _holds(self, path: str, link: Notes) -> bool:
        if path in self._unfollowed:
            # In Zarr and netCDF it is a group, to which anything may have been added.
            return path not in self._inside and not notes.without(self._attrs[path])
        if "target" not in link:
            # A compressed file must not depend on another, which the user may delete.
            return not self._feed.compressing and self._is_outside(path, *link["external"])
        target, variables = link["target"], self._dataset.variables
        if "target" in self._said.get(target, {}):
            return False
        if path in variables:
            same = _same(variables[path], variables.get(target), self._feed.files)
            return same and self._share_coding(path, target)
        members = self._inside.get(path, ())
        return _agree(self._attrs[path], self._dataset.groups[target]) and all(
            it in self.links and join(target, basename(it)) in self._attrs for it in members
        )

    def _share_coding(self, path: str, target: str) -> bool:
        """One dataset must meet the bounds of both names."""
        codings = self._feed.codings
        ours, theirs = (codings[it].bound if it in codings else Bound() for it in (path, target))
        kinds = {it._replace(value=0, map=None) for it in (ours, theirs)}
        maps = {it.map and it.map.fingerprint for it in (ours, theirs)}
        if ours.value and theirs.value and len(kinds) + len(maps) > 2:
            return False
        if ours.value < theirs.value:
            codings[target] = codings.get(path) or codings[target]._replace(settings=None)
        return True

    def _below(self, path: str) -> Iterator[str]:
        yield path
        for member in self._inside.get(path, ()):
            yield from self._below(member)

    def _is_outside(self, path: str, name: str, inner: str) -> bool:
        """Whether an external link from the output would lead to the same values."""
        location = os.path.join(self._folder, os.fsdecode(name.encode(_BYTES)))
        if not os.path.isfile(location) or not h5py.is_hdf5(location):
            return False
        files, root = self._feed.files, inner.encode(_BYTES).decode().strip("/")
        if location not in self._others:
            self._others[location] = hdf5_reader.read(location, files)
        other, variables = self._others[location], self._dataset.variables
        return all(
            _same(variables[it], other.variables.get(there), files)
            if it in variables
            else _agree(self._attrs[it], other.groups[there])
            for it in self._below(path)
            for there in [(root + it.removeprefix(path)).strip("/")]
        )

    def write(self, file: Any) -> None:
        made = {path: it for path, it in self.links.items() if not self.within(dirname(path))}
        # A hard link may lead through an external one.
        for path, link in sorted(made.items(), key=lambda item: "target" in item[1]):
            group, name = file[dirname(path) or "/"], basename(path).encode()
            links = group.id.links
            if "soft" in link:
                links.create_soft(name, link["soft"].encode(_BYTES))
            elif "external" in link and ("target" not in link or path in self._unfollowed):
                links.create_external(name, *(it.encode(_BYTES) for it in link["external"]))
            elif any(it in made for it in scopes(link["target"])):
                file[path] = h5py.SoftLink(f"/{link['target']}")
            elif f"/{link['target']}" in file:
                file[path] = file[f"/{link['target']}"]
        for path, link in made.items():
            if "soft" in link and link.get("target") in self._attrs and not _leads_on(file, path):
                del file[path]  # it led through something that has been left out
                file[path] = h5py.SoftLink(f"/{link['target']}")


def _leads_on(file: Any, path: str) -> bool:
    with suppress(KeyError, RuntimeError, OSError):
        return file[path] is not None
    return False
