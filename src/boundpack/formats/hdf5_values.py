"""Reads the values of one HDF5 dataset, in whichever process is asked to."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..array.boxes import Box, Shape, shape_of, whole
from ..array.dtypes import Array
from ..sources import is_url
from . import hdf5_cells
from .dataset import TEXT, Attributes, Piece
from .files import Files, open_binary, reading
from .hdf5_references import Paths
from .hdf5_sources import sources
from .hdf5_types import is_text, row_dtype


class OpenFile(NamedTuple):
    file: Any
    paths: Paths
    checked: set[bytes]  # the datasets whose sources and filters are known to be there


@contextmanager
def open_file(location: str) -> Iterator[OpenFile]:
    with ExitStack() as stack:
        source = stack.enter_context(open_binary(location)) if is_url(location) else location
        # Boxes are made of whole chunks where they can be, so a cache would only hold memory.
        file = stack.enter_context(h5py.File(source, "r", rdcc_nbytes=0))
        yield OpenFile(file, Paths(file), set())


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
    encoding: str = "utf-8"
    padding: Any = None  # for cells beyond the dataset's end

    def piece(self, box: Box) -> Piece:
        return partial(self._read, box)

    def cells(self, box: Box, files: Files) -> Array:
        """Those that the dataset has of a box, with strings still as bytes."""
        file, paths, checked = files.open(open_file, self.location)
        array = file[self.path]
        if self.path not in checked:
            sources(array, self.in_place)
            checked.add(self.path)
        held = tuple(slice(min(it.start, n), min(it.stop, n)) for it, n in zip(box, array.shape))
        within_cells: Any = (..., *box[array.ndim :])  # of an array type
        return hdf5_cells.as_plain(hdf5_cells.read(array.id, held)[within_cells], paths.text)

    def stream(self, corner: Shape, files: Files) -> bytes | None:
        with reading(self.location):
            array = files.open(open_file, self.location).file[self.path].id
            if array.get_chunk_info_by_coord(corner).byte_offset is None:
                return None
            return bytes(array.read_direct_chunk(corner)[1])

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
        if (row := row_dtype(values.dtype)) is not None:
            padded.fill(np.empty(0, row))
        elif self.padding is not None:
            padded.fill(self.padding)
        padded[whole(values.shape)] = values
        return padded


def stored_size(source: Source, files: Files) -> int:
    return int(files.open(open_file, source.location).file[source.path].id.get_storage_size())
