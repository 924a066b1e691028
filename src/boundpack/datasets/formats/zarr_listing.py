"""Finds what a Zarr store holds at present, on a disk or behind a URL.

Consolidated metadata is a snapshot. It serves only for names, since a server may list none.
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from json import JSONDecodeError
from pathlib import Path
from posixpath import basename, dirname, join
from typing import Any

import zarr
from zarr.core.common import concurrent_map
from zarr.core.sync import sync

from ... import remote
from ..._util.sources import is_url
from ...errors import Error
from .zarr_remote import RemoteStore

_ARRAY_FILES = {"zarr.json", ".zarray"}
NODE_FILES = {*_ARRAY_FILES, ".zgroup", ".zattrs", ".zmetadata"}
_REQUESTS = 16  # at a time
# What Zarr raises on metadata that is damaged.
MISREADINGS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError),
    *(RuntimeError, SyntaxError, Error, zarr.errors.ZarrUserWarning),
)


@contextmanager
def quietly() -> Iterator[None]:
    """Zarr warns of each feature outside its specification, even those that xarray relies on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|The data type|Object at|Numcodecs")
        yield


@contextmanager
def open_store(location: str) -> Iterator[Any]:
    # Zarr takes text with :: in it for a chain of URLs.
    store = RemoteStore(location) if is_url(location) else Path(location)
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


def fetch_all(parts: Sequence[tuple[Any, Any]]) -> list[bytes | None]:
    """Each part is a path in a store, and a range of its bytes or None. A file may be absent."""
    found = sync(concurrent_map(parts, lambda file, span: file.get(byte_range=span), _REQUESTS))
    return [None if it is None else it.to_bytes() for it in found]


def fetch(file: Any, span: Any = None) -> bytes | None:
    return fetch_all([(file, span)])[0]


def axis_names(array: Any) -> list[str | None]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return list(names) if names and len(names) == array.ndim else [None] * array.ndim


class Listing:
    def __init__(self, location: str, root: Any, tolerant: bool = False) -> None:
        """If `tolerant`, damaged metadata is an obstacle and no error."""
        self.location = location
        self._root, self._tolerant = root, tolerant
        self._noted = defaultdict[str, set[str]](set)  # names, by group
        for path in self.consolidated or () if is_url(location) else ():
            self._noted[dirname(path)].add(basename(path))
        self._members: dict[str, dict[str, Any]] = {}
        self.obstacles: dict[str, str] = {}  # folders with arrays that cannot be read, and why

    @cached_property
    def consolidated(self) -> set[str] | None:
        """The paths that the consolidated metadata has, if there is any."""
        if not isinstance(root := self._root, zarr.Group):
            return None
        with quietly():
            noted = zarr.open_group(
                root.store_path, mode="r", zarr_format=root.metadata.zarr_format
            )
        listing = noted.metadata.consolidated_metadata
        return None if listing is None else set(listing.flattened_metadata)

    def note_damage(self, path: str, reason: str) -> None:
        if not self._tolerant:
            raise ValueError(f"{path}: {reason}")
        self.obstacles[path] = reason

    def is_folder(self, path: str) -> bool:
        if is_url(self.location):
            entry = remote.stat(remote.child(self.location, path))
            return bool(entry and entry.is_folder)
        return os.path.isdir(os.path.join(self.location, path))

    def members(self, group: str) -> dict[str, Any]:
        """Its arrays and groups, by name."""
        if group not in self._members:
            names, noted = self.names(group), self._noted.get(group, set())
            if (
                names is None
                and group
                and basename(group) not in self._noted.get(dirname(group), ())
            ):
                raise ValueError(
                    f"the server does not list the group {group}: consolidate the store"
                )
            found = self._members[group] = {}
            for name in sorted((names or set()) - NODE_FILES | noted):
                path = join(group, name)
                reason = "Zarr does not list it as a member"
                try:
                    with suppress(KeyError):
                        if "\\" not in name:  # which Zarr takes for a slash
                            found[name] = node_at(self._root, path)
                except MISREADINGS as error:
                    if isinstance(error, JSONDecodeError | UnicodeError) and not self._tolerant:
                        raise ValueError(f"the metadata of {path} is damaged ({error})") from error
                    if not (isinstance(error, ValueError) or self._tolerant):
                        raise
                    reason = f"Zarr cannot open it ({error})"
                    self.obstacles[path] = reason
                unasked = name in noted and "\\" in name
                if name not in found and (unasked or self._holds_an_array(path)):
                    self.obstacles[path] = reason
            if remote.is_web(self.location) and not (group or found):
                raise ValueError(
                    "the server lists nothing in it: name a group with consolidated metadata"
                )
        return self._members[group]

    def _holds_an_array(self, folder: str) -> bool:
        names = self.names(folder) or set()
        return bool(names & _ARRAY_FILES) or any(
            self._holds_an_array(join(folder, name)) for name in sorted(names)
        )

    def names(self, folder: str) -> set[str] | None:
        """A file has no names in it. None if a server does not tell."""
        if folder.count("/") >= remote.DEEPEST:
            raise ValueError(f"its folders link back to themselves, as in {folder[:60]}...")
        if not is_url(self.location):
            path = os.path.join(self.location, folder)
            return set(os.listdir(path)) if os.path.isdir(path) else set()
        names = remote.names(remote.child(self.location, folder))
        return None if names is None else {*names} - {"", ".", ".."}
