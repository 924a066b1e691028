"""Tells the chunks in a Zarr store's folders from the files that belong to no array."""

import re
from collections.abc import Iterator
from posixpath import basename, dirname, join
from typing import Any

import zarr

from ..._util.atomic import is_draft
from ..._util.boxes import Shape
from ..._util.sources import is_url
from .zarr_listing import NODE_FILES, Listing

_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|[dD]esktop\.ini|\.directory|\.nfs[0-9a-f]+")
_OURS = re.compile(r"boundpack-\d+\.(json|inventory|digests)")
_CHUNK_FOLDER = re.compile(r"(c|\d+)(/\d+)*")


def _names(listing: Listing, folder: str) -> list[str]:
    names = listing.names(folder) or ()
    return sorted(it for it in names if not (_LITTER.fullmatch(it) or is_draft(it)))


def _files(listing: Listing, path: str) -> Iterator[str]:
    """It, or all below it."""
    if is_metadata(dirname(path), path) or not listing.is_folder(path):
        yield path
        return
    for name in _names(listing, path):
        yield from _files(listing, join(path, name))


def beside_members(listing: Listing, group: str) -> Iterator[str]:
    """With the group's own metadata."""
    members = listing.members(group)
    for name in _names(listing, group):
        if name not in members and (path := join(group, name)) not in listing.obstacles:
            yield from _files(listing, path)


def in_array(
    listing: Listing, path: str, array: Any, deep: bool = True, folder: str = ""
) -> Iterator[tuple[str, Shape | None]]:
    """Each file's path, and its place if it is named as a chunk or a shard."""
    key_of = array.metadata.encode_chunk_key
    depth = key_of((0,) * array.ndim).count("/")
    for name in _names(listing, join(path, folder).rstrip("/")):
        key = join(folder, name)
        place = tuple(map(int, re.findall("[0-9]+", key)))[: array.ndim]
        if len(place) == array.ndim and key_of(place) == key:
            yield join(path, key), place
        elif key.count("/") >= depth or not _CHUNK_FOLDER.fullmatch(key):
            yield from ((it, None) for it in _files(listing, join(path, key)))
        elif deep:
            yield from in_array(listing, path, array, deep, key)


def strays(listing: Listing, path: str, node: Any) -> Iterator[str]:
    """In the folder of a group or an array. Notes and inventories are none."""
    if isinstance(node, zarr.Group):
        found = beside_members(listing, path)
    else:  # behind a URL, each folder of chunks would cost a request
        files = in_array(listing, path, node, deep=not is_url(listing.location))
        found = (it for it, place in files if place is None)
    return (it for it in found if not is_metadata(path, it))


def is_metadata(node: str, file: str) -> bool:
    name = basename(file)
    return file == join(node, name) and bool(name in NODE_FILES or _OURS.fullmatch(name))
