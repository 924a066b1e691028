"""Writes a compressed array out as npy or raw binary, a part at a time."""

import itertools
from math import prod
from typing import BinaryIO

import numpy as np

from ..array.reader import CompressedArray
from ..progress import Progress


def write_array(array: CompressedArray, file: BinaryIO, raw: bool, progress: Progress) -> None:
    """Neither format has a mask, so masked cells get the array's fill value."""
    if not raw:
        descriptor = np.lib.format.dtype_to_descr(array.dtype)
        header = {"descr": descriptor, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
    start, shape = file.tell(), array.shape
    # A part's cells follow one another in the file only from its last cut axis on.
    cut = [axis for axis, (size, n) in enumerate(zip(array.part_shape, shape)) if size < n]
    run_axis = cut[-1] if cut else 0
    corners = list(itertools.product(*map(range, [0] * len(shape), shape, array.part_shape)))
    for done, corner in enumerate(corners):
        box = [slice(at, at + size) for at, size in zip(corner, array.part_shape)]
        stretch = progress.between(done / len(corners), (done + 1) / len(corners))
        part = np.asarray(array.read((*box, ...), progress=stretch.report))
        for inner in np.ndindex(part.shape[:run_axis]):
            first = [
                at + offset for at, offset in itertools.zip_longest(corner, inner, fillvalue=0)
            ]
            cells_before = sum(at * prod(shape[axis + 1 :]) for axis, at in enumerate(first))
            file.seek(start + cells_before * array.dtype.itemsize)
            file.write(part[(*inner, ...)].reshape(-1).view(np.uint8).data)
