"""Chooses the chunks of a variable, and the slabs of them to read at a time."""

from collections.abc import Mapping
from math import prod
from posixpath import basename

from .._util.boxes import BATCH, Box, Shape, Z, ceil_div
from ..array.header import MAX_PART_CELLS
from ..array.job import axis_roles
from .formats.dataset import Variable

_CHUNK_CELLS = 1 << 21  # HDF5 decodes a whole chunk for any read
_DEPTH = 32  # planes that a chunk keeps before its planes are cut, to predict from
_SLAB_BYTES = 1 << 27


def choose_chunks(variable: Variable, asked: Mapping[str, int], exact: bool = False) -> Shape:
    """`asked` gives lengths by the dimension's name or path. `exact` is for no bound."""
    shape = tuple(max(length, 1) for length in variable.shape)
    fixed = [asked.get(path, asked.get(basename(path))) for path in variable.dims]
    for axis, length in enumerate(variable.exact_chunks * exact):
        fixed[axis] = fixed[axis] or length
    counts, roles = [1] * len(shape), axis_roles(shape)
    most = _CHUNK_CELLS if variable.numeric else _CHUNK_CELLS // 8

    def chunks() -> Shape:
        return tuple(given or ceil_div(n, count) for given, n, count in zip(fixed, shape, counts))

    free = [axis for axis, given in enumerate(fixed) if not given]
    for role, least in ((BATCH, 1), (Z, _DEPTH)):
        for axis in (axis for axis in free if roles[axis] == role):
            counts[axis] = ceil_div(shape[axis], max(most * shape[axis] // prod(chunks()), least))
    while prod(lengths := chunks()) > most and any(lengths[axis] > 1 for axis in free):
        longest = max(free, key=lengths.__getitem__)
        counts[longest] += 1 + counts[longest] // 64
    if prod(lengths) > MAX_PART_CELLS:
        raise ValueError(f"chunks of shape {lengths} are too large: at most 2^27 cells")
    return lengths


def slabs(variable: Variable, chunks: Shape, most: int = _SLAB_BYTES) -> list[Box]:
    """Of whole chunks, and covering the source's, which would otherwise be decoded many times."""
    rows = (*chunks[:-1], *variable.shape[-1:]) if len(chunks) > 1 else chunks
    return variable.boxes(chunks, variable.grain or rows, most)
