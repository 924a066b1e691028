"""Cells that can be decoded only in their own order go to a scratch file once."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._util.boxes import Box, Shape
from ..._util.dtypes import DType
from .dataset import Piece, Variable, given
from .files import Files
from .raw import Flat

_ZEROS = 1 << 24  # bytes to write at a time


def spooled(
    pieces: Iterable[tuple[Any, Any]], shape: Shape, dtype: DType, files: Files, final: Shape
) -> Variable:
    """Each piece is an index into `shape`, and its values. The result has the `final` shape."""
    flat = Flat(files.scratch(), 0, dtype, final)
    with open(flat.path, "wb") as file:  # a full disk must not show as a fault in a mapping
        file.writelines(bytes(min(_ZEROS, flat.end - at)) for at in range(0, flat.end, _ZEROS))
    with open(flat.path, "r+b") as cells:
        for key, values in pieces:  # a mapping each, so that its pages do not pile up in memory
            np.memmap(cells, dtype, "r+", shape=shape)[key] = values

    def piece(box: Box) -> Piece:
        """No other machine has the file, so the piece carries its values."""
        return given(flat.piece(box)(files))

    return Variable((), final, dtype, piece)
