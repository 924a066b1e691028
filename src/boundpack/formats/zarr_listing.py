"""Finds what a Zarr store holds at present, on a disk or behind a URL.

Consolidated metadata is a snapshot. It serves only for names, since a server may list none.
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import JSONDecodeError
from posixpath import basename, dirname, join
from typing import Any

import zarr

from .. import remote
from ..sources import is_url
from .zarr_remote import RemoteStore

_ARRAY_FILES = {"zarr.json", ".zarray"}
_NODE_FILES = {*_ARRAY_FILES, ".zgroup", ".zattrs", ".zmetadata"}


@contextmanager
def quietly() -> Iterator[None]:
    """Zarr warns of each feature outside its specification, even those that xarray relies on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|The data type|Object at")
        yield


@contextmanager
def open_store(location: str) -> Iterator[Any]:
    store = RemoteStore(location) if is_url(location) else location
    with quietly():
        root = _unconsolidated(zarr.open(store, mode="r"))
    yield root


def _unconsolidated(node: Any) -> Any:
    if not isinstance(node, zarr.Group):
        return node
    version = node.metadata.zarr_format
    return zarr.open_group(node.store_path, mode="r", zarr_format=version, use_consolidated=False)


def node_at(root: Any, path: str) -> Any:
    with quietly():
        return _unconsolidated(root[path]) if path else root


class Listing:
    def __init__(self, location: str, root: Any) -> None:
        self._location, self._root = location, root
        self._noted = defaultdict[str, set[str]](set)  # names, by group
        for path in _consolidated_paths(root) if is_url(location) else ():
            self._noted[dirname(path)].add(basename(path))
        self._members: dict[str, dict[str, Any]] = {}
        self.obstacles: dict[str, str] = {}  # folders with arrays that cannot be read, and why

    def members(self, group: str) -> dict[str, Any]:
        """Its arrays and groups, by name."""
        if group not in self._members:
            names, noted = self._names(group), self._noted.get(group, set())
            if (
                names is None
                and group
                and basename(group) not in self._noted.get(dirname(group), ())
            ):
                raise ValueError(
                    f"the server does not list the group {group}: consolidate the store"
                )
            found = self._members[group] = {}
            for name in sorted((names or set()) - _NODE_FILES | noted):
                path = join(group, name)
                reason = "Zarr does not list it as a member"
                try:
                    with suppress(KeyError):
                        if "\\" not in name:  # which Zarr takes for a slash
                            found[name] = node_at(self._root, path)
                except JSONDecodeError as error:
                    raise ValueError(f"the metadata of {path} is damaged ({error})") from error
                except ValueError as error:
                    reason = f"Zarr cannot open it ({error})"
                    self.obstacles[path] = reason
                unasked = name in noted and "\\" in name
                if name not in found and (unasked or self._holds_an_array(path)):
                    self.obstacles[path] = reason
            if is_url(self._location) and not (group or found):
                raise ValueError(
                    "the server lists nothing in it: name a group with consolidated metadata"
                )
        return self._members[group]

    def _holds_an_array(self, folder: str) -> bool:
        names = self._names(folder) or set()
        return bool(names & _ARRAY_FILES) or any(
            self._holds_an_array(join(folder, name)) for name in sorted(names)
        )

    def _names(self, folder: str) -> set[str] | None:
        """A file has no names in it. None if a server does not tell."""
        if folder.count("/") >= remote.DEEPEST:
            raise ValueError(f"its folders link back to themselves, as in {folder[:60]}...")
        if not is_url(self._location):
            path = os.path.join(self._location, folder)
            return set(os.listdir(path)) if os.path.isdir(path) else set()
        names = remote.names(remote.child(self._location, folder))
        return None if names is None else {*names} - {"", ".", ".."}


def _consolidated_paths(root: Any) -> set[str]:
    if not isinstance(root, zarr.Group):
        return set()
    with quietly():
        noted = zarr.open_group(root.store_path, mode="r", zarr_format=root.metadata.zarr_format)
    return set(
        listing.flattened_metadata if (listing := noted.metadata.consolidated_metadata) else ()
    )
