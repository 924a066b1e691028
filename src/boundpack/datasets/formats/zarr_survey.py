"""Finds the notes and the inventory of a Zarr store, and what they say that it should hold."""

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from posixpath import basename, dirname, join, relpath
from typing import Any, NamedTuple

import zarr
from zarr.codecs import Crc32cCodec

from ..._util.boxes import tile_counts
from ..._util.sources import is_url
from ...adapters.chunks import Settings
from ...errors import CorruptStreamError
from .dataset import scopes
from .zarr_checks import Home, Written
from .zarr_chunks import codecs_of
from .zarr_documents import METADATA, document_of, structure
from .zarr_listing import Listing, axis_names, fetch, open_store
from .zarr_notes import INVENTORY, NOTES, Notes, spare_key
from .zarr_records import OUR_START, Inventory, Record, inventory_key


class Found(NamedTuple):
    inventory: Inventory
    home: Home
    nodes: dict[str, Record]  # by their paths in the surveyed store


class Survey:
    """A store of ours may lie inside another, and what is surveyed may be part of one."""

    def __init__(self, location: str, root: Any, listing: Listing) -> None:
        self.location, self.root, self.listing = location, root, listing
        self._notes: dict[str, Notes] = {}
        self._inventories: dict[str, Found | None] = {}

    def notes(self, group: str) -> Notes:
        if group not in self._notes:
            notes = self._node(group).attrs.get(NOTES)
            self._notes[group] = notes if isinstance(notes, dict) else self._spare_notes(group)
        return self._notes[group]

    def _node(self, path: str) -> Any:
        return self.listing.members(dirname(path))[basename(path)] if path else self.root

    def _spare_notes(self, group: str) -> Notes:
        for array in self._hosts(group):
            if (data := fetch(self.root.store_path / spare_key(group, array))) is not None:
                try:
                    return dict(json.loads(data))
                except (ValueError, TypeError):
                    self.listing.note_damage(spare_key(group, array), "the notes are damaged")
        return {}

    def _hosts(self, group: str) -> Iterator[str]:
        """The arrays that may have a file of ours, the nearest first."""
        waiting = deque([group] * isinstance(self._node(group), zarr.Group))
        while waiting:
            for name, node in self.listing.members(inner := waiting.popleft()).items():
                if isinstance(node, zarr.Group):
                    waiting.append(join(inner, name))
                elif _may_be_ours(node):
                    yield join(inner, name)

    def inventory(self, path: str) -> Found | None:
        """Of the nearest store around a group or an array."""
        if path not in self._inventories:
            outer = self.inventory(dirname(path)) if path else None
            known = outer if outer and path in outer.nodes else None
            found = known or self._own_inventory(path) or (outer if path else self._from_outside)
            self._inventories[path] = found
        return self._inventories[path]

    def noted_copies(self, group: str) -> list[str]:
        keys = self.notes(group).get(INVENTORY, ())
        return [join(group, it) for it in keys if not {"", ".", ".."} & {*it.split("/")}]

    def _own_inventory(self, group: str) -> Found | None:
        hosts = islice(self._hosts(group), 1 if self.notes(group) else None)
        for key in chain(self.noted_copies(group), (inventory_key(group, it) for it in hosts)):
            with suppress(CorruptStreamError):
                inventory = Inventory.from_bytes(fetch(self.root.store_path / key) or b"")
                nodes = {join(group, k).rstrip("/"): it for k, it in inventory.nodes.items()}
                return Found(inventory, Home(self.location, group, key), nodes)
        return None

    @cached_property
    def _from_outside(self) -> Found | None:
        ours = self.notes("") if isinstance(self.root, zarr.Group) else _may_be_ours(self.root)
        if not ours or self.noted_copies("") or not (around := _store_around(self.location)):
            return None
        (top, inside), found = around, None
        with suppress(FileNotFoundError, KeyError), open_store(top) as root:  # it may be none
            outer = Survey(top, root, Listing(top, root, tolerant=True))
            found = outer.inventory(dirname(inside))
        if not found or inside not in found.nodes:
            return None
        paths = {it: relpath(it, inside) for it in found.nodes if inside in scopes(it)}
        nodes = {"" if it == inside else new: found.nodes[it] for it, new in paths.items()}
        return found._replace(nodes=nodes)

    def record(self, path: str) -> Record | None:
        return found.nodes.get(path) if (found := self.inventory(path)) else None

    def lost(self, groups: list[str]) -> list[str]:
        """The arrays and groups that the converter wrote in these, and that are not there."""
        present = {"", *(join(it, name) for it in groups for name in self.listing.members(it))}
        wanted, seen = list[str](), set[Home]()
        for group in groups:
            if (found := self.inventory(group)) and found.home not in seen:
                seen.add(found.home)
                wanted += found.nodes
            notes = {} if found else self.notes(group)
            noted = (
                join(group, it) for it in (*notes.get("variables", ()), *notes.get("groups", ()))
            )
            # Without an inventory, what Zarr itself has deleted is not missed.
            wanted += [
                it for it in noted if it not in present and it in (self.listing.consolidated or ())
            ]
        return [it for it in wanted if it not in present]

    def has_damaged_metadata(self, path: str, array: Any) -> bool:
        """Of what says how its cells are stored. Another program may have replaced the array."""
        if not (record := self.record(path)) or structure(document_of(array)) == record.structure:
            return False
        data = fetch(array.store_path / METADATA) or b""
        return data.startswith(OUR_START) and structure(json.loads(data)) != record.structure

    def written(self, path: str, array: Any) -> Written | None:
        if found := self.inventory(path):
            if (record := found.nodes.get(path)) and record.counts_for(document_of(array)):
                return Written(record.grid, record.digests, found.home)
            return None
        # Every converter has written all the chunks that it coded, and noted the dimensions.
        noted = self.notes(dirname(path)).get("variables", {}) if path else {}
        if basename(path) not in noted or not isinstance(codecs_of(array)[-1], Settings):
            return None
        around = [self.notes(it).get("dimensions", {}) for it in scopes(dirname(path))]
        shape = [next((it[n][0] for it in around if n in it), 0) for n in axis_names(array)]
        return Written(tile_counts(shape, array.chunks))


def _may_be_ours(array: Any) -> bool:
    return any(isinstance(it, Settings | Crc32cCodec) for it in codecs_of(array))


def _store_around(location: str) -> tuple[str, str] | None:
    """Its location, and the path in it. Beyond a URL, only one that names a store is followed."""
    if is_url(location):
        top, suffix, inside = location.rstrip("/").rpartition(".zarr/")
        return (f"{top}.zarr", inside) if suffix else None
    top = here = os.path.realpath(location)
    while (outer := os.path.dirname(top)) != top and os.path.isfile(join(outer, METADATA)):
        top = outer
    return None if top == here else (top, os.path.relpath(here, top).replace(os.sep, "/"))
