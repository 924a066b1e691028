"""Parts that do not compress, kept as they are."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from ..binary import Reader, Writer
from ..sources import Source
from .boxes import Shape, X
from .dtypes import Array, DType, patterns
from .header import Header
from .part import STORED
from .payload import Payload, group_checksums
from .view import View, as_array

BLOCK_CELLS = 1 << 14
_GATHERED_CELLS = 1 << 18  # at a time, since each takes several indices


def _cell_type(header: Header) -> DType:
    mask = [] if header.fill is None else [("mask", "u1")]
    return np.dtype([("value", f"<u{header.dtype.itemsize}"), *mask])


def _block_sizes(cells: int, cell_type: DType) -> NDArray[np.int64]:
    """The last block is padded to an even size."""
    counts = np.minimum(cells - np.arange(0, cells, BLOCK_CELLS), BLOCK_CELLS)
    sizes: NDArray[np.int64] = (counts * cell_type.itemsize + 1) // 2 * 2
    return sizes


def stored_size(header: Header, cells: int) -> int:
    """No less than such a part takes."""
    sizes = _block_sizes(cells, _cell_type(header))
    return int(sizes.sum()) + 4 * len(sizes) + 10


def store(header: Header, values: Array, mask: Array | None) -> tuple[Writer, Array]:
    """A part's descriptor and payload."""
    cell_type = _cell_type(header)
    sizes = _block_sizes(values.size, cell_type)
    payload = np.zeros(sizes.sum(), np.uint8)
    cells = payload[: values.size * cell_type.itemsize].view(cell_type).reshape(values.shape)
    cells["value"] = patterns(values)
    if mask is not None:
        cells["mask"] = mask
        cells["value"][mask] = header.fill
    writer = Writer()
    writer.unsigned(STORED)
    writer.words(group_checksums(payload, sizes))
    return writer, payload


class StoredPart:
    def __init__(
        self, reader: Reader, header: Header, shape: Shape, source: Source, start: int, stop: int
    ) -> None:
        self.view, self.cell_type = View(shape, (X,) * len(shape)), _cell_type(header)
        sizes = _block_sizes(prod(shape), self.cell_type)
        self.payload = Payload(reader, sizes, source, start, stop)
        self.reach = (1, 1, 1, BLOCK_CELLS)

    def verify(self) -> None:
        self.payload.fetch()

    def read(self, selection: list[range], out: Array, mask: Array | None) -> None:
        size, is_whole = self.cell_type.itemsize, out.shape == self.view.part_shape
        if not is_whole and out.size > _GATHERED_CELLS:
            axis = next(axis for axis, length in enumerate(out.shape) if length > 1)
            step = max(_GATHERED_CELLS * out.shape[axis] // out.size, 1)
            for start in range(0, out.shape[axis], step):
                key = (*[slice(None)] * axis, slice(start, start + step))
                taken = [*selection[:axis], selection[axis][key[-1]], *selection[axis + 1 :]]
                self.read(taken, out[key], None if mask is None else mask[key])
            return
        if is_whole:
            cells = self.payload.fetch()[0][: out.size * size].view(self.cell_type)
        else:
            blocks, places = np.divmod(as_array(self.view.indices(selection)[X]), BLOCK_CELLS)
            wanted = np.zeros(len(self.payload.sizes), bool)
            wanted[blocks] = True
            data, starts = self.payload.fetch(wanted)
            cells = data[: len(data) // size * size].view(self.cell_type)
            cells = cells[starts[blocks] // size + places]
        patterns(out)[...] = cells["value"].reshape(out.shape)
        if mask is not None:
            mask[...] = cells["mask"].reshape(out.shape)
