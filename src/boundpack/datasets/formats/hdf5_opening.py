"""An HDF5 file that is open for reading, with its inventory if it is a store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, BinaryIO

import h5py

from ..._util.sources import is_url
from ...errors import expect
from . import garbage, hdf5_comments, hdf5_digests, hdf5_record
from .files import open_binary
from .hdf5_record import ABSENT, Entry, Inventory
from .hdf5_references import Paths
from .hdf5_seal import UNFINISHED, Ends, read_ends

# An attribute of the root while netCDF's library writes it, which cannot be made to hide a draft.
DRAFT = "boundpack_unfinished"


class OpenFile:
    """Each part is read when it is first asked for."""

    def __init__(self, location: str, stack: ExitStack) -> None:
        self._location, self._stack = location, stack
        self._remote = None
        if is_url(location):
            # First, so that a collection that has begun ends before the server's first answer.
            stack.enter_context(garbage.collected_by_readers())
            self._remote = stack.enter_context(open_binary(location))
        self.as_netcdf: bool | None = None  # once its tree has been walked
        # The datasets whose sources and filters are known to be there, and those that are at hand.
        self.checked = dict[bytes, Any]()

    @contextmanager
    def raw(self) -> Iterator[BinaryIO]:
        if self._remote:
            yield self._remote
        else:
            with open_binary(self._location) as file:
                yield file

    @cached_property
    def file(self) -> Any:
        # Boxes are made of whole chunks where they can be, so a cache would only hold memory.
        file = h5py.File(self._remote or self._location, "r", rdcc_nbytes=0)
        return self._stack.enter_context(file)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.file)

    @cached_property
    def ends(self) -> Ends:
        with self.raw() as raw:
            return read_ends(raw)

    @cached_property
    def inventory(self) -> Inventory | None:
        """Raises for a draft or a damaged structure, if it can before HDF5 might crash on that."""
        if (address := self.ends.seal) is None:
            expect(DRAFT not in self.file.attrs, UNFINISHED)
            if (address := hdf5_comments.inventory_address(self.file)) is None:
                return None
        with self.raw() as raw:
            inventory = hdf5_record.read(raw, self.ends, address)
            if self.ends.seal is not None and self.ends.base == inventory.base:
                expect(
                    inventory.fits(raw), "its metadata, or what lies between its chunks, is damaged"
                )
        return inventory

    @property
    def sealed(self) -> bool:
        """Whether no program has written to it since the converter."""
        inventory = self.inventory
        return bool(inventory and self.ends.seal is not None and self.ends.base == inventory.base)

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """By the paths that their objects have now. Those deleted or defined anew are left out."""
        recorded = {it.path: it for it in self.inventory.entries} if self.inventory else {}
        if self.sealed or not recorded:
            return recorded
        nodes, found = self.paths.nodes, {}
        moved = {hdf5_digests.address_of(it): k for k, it in nodes.items() if k not in recorded}
        for entry in recorded.values():
            for path in moved.get(entry.address), entry.path:
                if path is not None and path in nodes and _is_defined_as(nodes[path], entry):
                    found[path] = entry
                    break
        return found

    def deleted(self) -> Iterator[tuple[str, bool]]:
        """The paths of what the inventory has and the file lacks, and whether each held values."""
        for entry in self.inventory.entries if self.inventory and not self.sealed else ():
            if entry.path not in self.recorded_nodes and entry.path not in self.paths.nodes:
                with self.raw() as raw:
                    held = bool(entry.digest_count) and entry.recorded(raw) != ABSENT
                yield entry.path, held

    @cached_property
    def recorded_nodes(self) -> dict[str, Any]:
        """By the paths that they had."""
        return {it.path: self.paths.nodes[path] for path, it in self.entries.items()}


def _is_defined_as(node: Any, entry: Entry) -> bool:
    is_dataset = isinstance(node, h5py.Dataset)
    return entry.definition == (hdf5_digests.of_definition(node) if is_dataset else None)


@contextmanager
def open_file(location: str) -> Iterator[OpenFile]:
    with ExitStack() as stack:
        yield OpenFile(location, stack)
