"""Checks an HDF5 or netCDF-4 store without its original."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import h5py

from ..._util.boxes import Shape
from ..._util.progress import Progress
from ..._util.sources import is_url
from ...errors import CorruptStreamError, UnsupportedStreamError
from . import hdf5_cells, hdf5_chunks, hdf5_digests
from .files import Files
from .hdf5_opening import OpenFile, open_file
from .hdf5_record import Entry
from .hdf5_seal import seal
from .hdf5_sources import sources
from .inventory import Finding

_NO_INVENTORY = (
    "it has no inventory, so all that it holds has been read, but lost and misplaced chunks "
    "cannot be told, nor changes to what has no checksum"
)
_EDITED = (
    "another program has written to it, so its unused space is not checked, a changed attribute is "
    "taken for an edit, and what has been added is only read"
)
_UNCHECKED = "with no checksum of their own, an edit cannot be told from damage"
_FROM_HDF5 = (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError)


def verify(
    location: str, files: Files, progress: Progress, threads: int | None
) -> Iterator[Finding]:
    """HDF5 reads on one thread, whatever `threads` is."""
    check = _Check(files.open(open_file, location), not is_url(location), progress)
    yield from _finding_damage("", check.findings)
    progress.report(1.0)


def _finding_damage(where: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """HDF5 raises almost anything on a damaged file."""
    try:
        yield from check()
    except UnsupportedStreamError:
        raise
    except (CorruptStreamError, MemoryError, *_FROM_HDF5) as error:
        if getattr(error, "filename", None) or isinstance(error, ConnectionError | TimeoutError):
            raise  # which says nothing of the file's bytes
        yield Finding("damaged", where, str(error) or type(error).__name__)


class _Check:
    def __init__(self, opened: OpenFile, in_place: bool, progress: Progress) -> None:
        self._in_place = in_place
        self._opened, self._progress, self._read = opened, progress, 0

    def findings(self) -> Iterator[Finding]:
        opened, ends = self._opened, self._opened.ends
        if ends.size < ends.end and ends.seal is None:
            yield Finding("damaged", "", f"it is cut short, to {ends.size:,} of {ends.end:,} bytes")
            return
        intact = False  # whether all but the chunks is as it was written
        if not (inventory := opened.inventory):
            yield Finding("unknown", "", _NO_INVENTORY)
        else:
            if ends.seal is None and ends.size > ends.end:
                yield Finding("damaged", "", "the seal at its end is damaged or cut short")
            if ends.seal is not None and (extra := ends.size - ends.end - len(seal(0))):
                yield Finding("damaged", "", f"{extra:,} bytes have been added at its end")
            with opened.raw() as raw:
                intact = opened.sealed or (ends.end == inventory.end and inventory.fits(raw))
            if not intact:
                yield Finding("unknown", "", _EDITED)
                for path, held in opened.deleted():
                    yield Finding("damaged" if held else "changed", path, "it has been deleted")
            elif ends.size == ends.end:
                yield Finding("changed", "", "it has been opened for writing")
        for path, node in opened.paths.nodes.items():
            entry = opened.entries.get(path)
            if not intact:
                yield from _finding_damage(path, partial(self._of_object, path, node, entry))
            if entry and entry.chunks:
                yield from _finding_damage(path, partial(self._of_chunks, path, node, entry))

    def _of_object(self, path: str, node: Any, entry: Entry | None) -> Iterator[Finding]:
        """Of all but the chunks that have digests."""
        opened = self._opened
        attributes = hdf5_digests.of_attributes(node, opened.paths)
        if not entry and opened.inventory:
            yield Finding("changed", path, "it has been added, or defined anew")
        if entry and entry.path != path:
            yield Finding("changed", path, f"it has been renamed from {entry.path}")
        if entry and entry.attributes != attributes:
            yield Finding("changed", path, "its attributes have been edited")
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return
        if entry and node.shape != entry.shape:
            cut = any(now < then for now, then in zip(node.shape, entry.shape))
            what = f"it has {'been cut' if cut else 'grown'} from {entry.shape} to {node.shape}"
            yield Finding("damaged" if cut else "changed", path, what)
            if cut and not entry.chunks:
                entry = None
        if entry and not entry.chunks:
            with opened.raw() as raw:
                recorded = entry.recorded(raw)
            if hdf5_digests.of_values(node, entry.shape, opened.paths) != recorded:
                yield Finding("unknown", path, f"its values have changed: {_UNCHECKED}")
        if not entry or node.shape != entry.shape:
            yield from self._of_unrecorded(path, node, entry)

    def _of_unrecorded(self, path: str, array: Any, entry: Entry | None) -> Iterator[Finding]:
        try:
            sources(array, self._in_place)
        except LookupError as error:
            yield Finding("unknown", path, str(error))
            return
        if not array.chunks:
            if array.is_virtual or array.id.get_storage_size():
                for cells in hdf5_digests.read_all(array, array.shape):
                    self._advance(cells.nbytes)
            return
        corners: list[Shape] = []
        array.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
        for corner in corners:
            if not (entry and entry.chunks) or entry.number(corner) is None:
                yield from self._of_other_chunk(path, array, corner, bool(entry and entry.chunks))

    def _of_chunks(self, path: str, array: Any, entry: Entry) -> Iterator[Finding]:
        assert entry.chunks
        starts = (range(0, min(n, m), c) for n, m, c in zip(entry.shape, array.shape, entry.chunks))
        rewritten = 0
        with self._opened.raw() as raw:
            for corner in itertools.product(*starts):
                chunk = hdf5_chunks.stored(array, corner)
                if hdf5_chunks.is_recorded(chunk, entry.recorded(raw, corner)):
                    self._advance(len(chunk.data) if chunk else 0)
                else:
                    yield from (faults := [*self._of_other_chunk(path, array, corner, True)])
                    rewritten += not faults
        if rewritten:
            yield Finding("changed", path, f"{rewritten:,} of its chunks have been rewritten")

    def _of_other_chunk(
        self, path: str, array: Any, corner: Shape, listed: bool
    ) -> Iterator[Finding]:
        """In a dataset that is not `listed`, the converter's chunks may be rightful copies."""
        where = hdf5_chunks.name(path, corner)

        def check() -> Iterator[Finding]:
            chunk = hdf5_chunks.stored(array, corner)
            self._advance(len(chunk.data) if chunk else 0)
            if listed and (fault := hdf5_chunks.fault(self._opened, array, chunk)):
                yield Finding("damaged", where, fault)
            else:
                sides = zip(corner, array.chunks, array.shape)
                hdf5_cells.read(array.id, tuple(slice(at, min(at + c, n)) for at, c, n in sides))

        return _finding_damage(where, check)

    def _advance(self, nbytes: int) -> None:
        self._read += nbytes
        self._progress.report(min(self._read / self._opened.ends.size, 0.999))
