"""Reads the values of one HDF5 dataset, in whichever process is asked to."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._util.boxes import Box, Shape, cut, shape_of, start_of, whole, within
from ..._util.dtypes import Array
from ...adapters.chunks import Settings, first_write
from ...errors import CorruptStreamError
from . import hdf5_cells, hdf5_chunks
from .dataset import TEXT, Attributes, Piece
from .files import Files, reading
from .hdf5_opening import OpenFile, open_file
from .hdf5_record import Entry
from .hdf5_sources import filters, sources
from .hdf5_types import is_text, row_dtype

_FLETCHER32_BYTES = 4


def declared_encoding(attrs: Attributes) -> str:
    """By netCDF's convention."""
    with suppress(LookupError, TypeError, ValueError):
        "".encode(name := attrs["_Encoding"])
        return codecs.lookup(name).name
    return "utf-8"


@dataclass(frozen=True)
class Source:
    location: str
    path: bytes
    in_place: bool
    entry: Entry | None = None  # in the inventory of a store
    encoding: str = "utf-8"
    padding: Any = None  # for cells beyond the dataset's end

    def piece(self, box: Box) -> Piece:
        return partial(self._read, box)

    def cells(self, box: Box, files: Files) -> Array:
        """Those that the dataset has of a box, with strings still as bytes."""
        opened, array = self.open(files)
        held = tuple(slice(min(it.start, n), min(it.stop, n)) for it, n in zip(box, array.shape))
        if self.entry and self.entry.chunks:
            cells = self._checked_cells(opened, array, box[: len(held)], held)
        else:
            cells = hdf5_cells.read(array.id, held)
        within_cells: Any = (..., *box[len(held) :])  # of an array type
        return hdf5_cells.as_plain(cells[within_cells], opened.paths.text)

    def stream(self, corner: Shape, files: Files) -> bytes | None:
        with reading(self.location):
            opened, array = self.open(files)
            if (chunk := self._checked_chunk(opened, array, corner)) is None:
                return None
            data = chunk.data[:-_FLETCHER32_BYTES] if len(filters(array)) > 1 else chunk.data
            if not chunk.skipped:
                return data
            # The filter has failed on these values, so HDF5 has stored them as they were.
            cells = np.frombuffer(data, array.dtype).reshape(array.chunks)
            return first_write(Settings(), cells)

    def open(self, files: Files) -> tuple[OpenFile, Any]:
        opened = files.open(open_file, self.location)
        if self.path not in opened.checked:
            sources(opened.file[self.path], self.in_place)
            opened.checked[self.path] = None
        array = opened.checked[self.path]
        return opened, opened.file[self.path] if array is None else array

    def _checked_cells(self, opened: OpenFile, array: Any, box: Box, held: Box) -> Array:
        """A chunk at a time, so that a remote one is still at hand when HDF5 reads it again."""
        assert self.entry and self.entry.chunks
        chunks = self.entry.chunks
        # netCDF gives fill values for the records that a variable lacks.
        if any(
            now < min(it.stop, then) for it, now, then in zip(box, array.shape, self.entry.shape)
        ):
            raise CorruptStreamError(f"{self.entry.path} has lost records at its end")
        parts, cells = cut(held, chunks) if 0 not in shape_of(held) else [], None
        for part in parts:
            corner = tuple(at - at % size for at, size in zip(start_of(part), chunks))
            self._checked_chunk(opened, array, corner)
            values = hdf5_cells.read(array.id, part)
            if len(parts) == 1:
                return values
            if cells is None:
                cells = np.empty(shape_of(held) + values.shape[len(held) :], values.dtype)
            cells[within(part, held)] = values
        return hdf5_cells.read(array.id, held) if cells is None else cells

    def _checked_chunk(
        self, opened: OpenFile, array: Any, corner: Shape
    ) -> hdf5_chunks.Chunk | None:
        chunk = hdf5_chunks.stored(array, corner)
        if self.entry:
            with opened.raw() as raw:
                same = hdf5_chunks.is_recorded(chunk, self.entry.recorded(raw, corner))
            if not same and (fault := hdf5_chunks.fault(opened, array, chunk)):
                raise CorruptStreamError(f"{hdf5_chunks.name(self.entry.path, corner)}: {fault}")
        return chunk

    def decodes(self, encoding: str, boxes: Iterable[Box], files: Files) -> bool:
        try:
            for box in boxes:
                b"\n".join(self.cells(box, files).ravel().tolist()).decode(encoding)
        except UnicodeError:
            return False
        return True

    def _read(self, box: Box, files: Files) -> Array:
        with reading(self.location):
            values = self.cells(box, files)
            if values.shape != shape_of(box):
                values = self._padded(values, box)
            return hdf5_cells.recast(values, TEXT, self._text) if is_text(values.dtype) else values

    def _text(self, cell: Any, dtype: Any) -> Any:
        return cell.decode(self.encoding) if isinstance(cell, bytes) else cell

    def _padded(self, values: Array, box: Box) -> Array:
        padded = np.zeros(shape_of(box), values.dtype)
        if self.padding is not None:
            padded[...] = self.padding
        elif (row := row_dtype(values.dtype)) is not None:
            padded.fill(np.empty(0, row))
        padded[whole(values.shape)] = values
        return padded


def stored_size(source: Source, files: Files) -> int:
    return int(source.open(files)[1].id.get_storage_size())
