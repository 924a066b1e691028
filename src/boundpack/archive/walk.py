"""Lists what a tree holds, in memory that does not grow with it."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from posixpath import basename, join

from .. import remote
from ..datasets.recipes import file_matches
from .trees import Item, LocalTree, Tree, open_tree

_ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")

OnError = Callable[[Item, Exception], None]


def walk(
    tree: Tree,
    is_store: Callable[[str], bool],
    skip: Callable[[str], bool],
    on_error: OnError | None = None,
    folder: str = "",
) -> Iterator[Item]:
    """A folder comes before what is in it. Links are not followed."""
    for item in tree.entries(folder):
        if skip(item.path):
            continue
        if item.kind != "folder":
            yield item
            continue
        try:
            marked = is_store(item.path)
            yield (found := as_store(tree, item) if marked else item)
            if found.kind == "folder":
                yield from walk(tree, _never if marked else is_store, skip, on_error, item.path)
        except (OSError, RecursionError) as error:
            if on_error is None:
                raise
            on_error(item, error)


def _never(path: str) -> bool:
    """Within a store, an array is no store of its own."""
    return False


def as_store(tree: Tree, folder: Item) -> Item:
    """One that holds links or special files stays a folder, since no store could keep them."""
    size = newest = stamp = 0
    for it in tree.files(folder.path):
        if it.kind != "file":
            return folder
        seen = ascii((it.path, it.size, it.mtime_ns, it.stamp)).encode()
        size, stamp = size + it.size, stamp ^ int.from_bytes(hashlib.sha256(seen).digest()[:8])
        newest = max(newest, it.mtime_ns or 0)
    return replace(folder, kind="store", size=size, stamp=f"{newest:020d}-{stamp:016x}")


def has_only_lost_files(store: Item, before: Item) -> bool:
    """Whether it is smaller, though none of its files is newer."""
    now, then = ((it.stamp or "").partition("-")[0] for it in (store, before))
    return store.size < before.size and now <= then


def current(tree: Tree, path: str, is_store: bool) -> Item | None:
    found = tree.item(path)
    return as_store(tree, found) if found and is_store and found.kind == "folder" else found


def is_zarr(tree: Tree, folder: str) -> bool:
    if isinstance(tree, LocalTree):
        return any(tree.item(join(folder, name)) for name in _ZARR_ROOTS)
    return any(basename(it.path) in _ZARR_ROOTS for it in tree.entries(folder))  # in one request


class Sources:
    """The files, Zarr stores, links and folders below a root. A file or a store stands alone."""

    def __init__(self, root: str, exclude: Sequence[str] = ()) -> None:
        self.tree = self.named = open_tree(root)
        self._exclude, self.idle = exclude, set(exclude)
        if not (top := self.tree.item("")):
            raise FileNotFoundError(f"{root} does not exist")
        self.top = top
        if top.kind != "folder" or is_zarr(self.tree, ""):
            name, location = remote.name_of(self.tree.root), self.tree.root
            parent = (
                remote.parent(location) if remote.is_url(location) else os.path.dirname(location)
            )
            self.tree = open_tree(parent or location)
            self.top = current(self.tree, name if parent else "", is_store=True) or top

    def items(self, on_error: OnError | None = None) -> Iterator[Item]:
        yield self.top
        if self.top.kind == "folder":
            is_store = partial(is_zarr, self.tree) if self.tree is self.named else _never
            yield from walk(self.tree, is_store, self._skip, on_error, self.top.path)

    def _skip(self, path: str) -> bool:
        matching = {it for it in self._exclude if file_matches(path, it.rstrip("/"))}
        self.idle -= matching
        return bool(matching)
