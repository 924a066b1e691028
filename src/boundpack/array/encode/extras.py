"""Codes what goes beside a part's values: its classes, corrections and patches."""

from math import prod

import numpy as np

from ...workers import Workers
from ..band import Geometry
from ..boxes import BATCH, Shape, Z, tile_counts
from ..dtypes import Array
from ..part import Classes
from ..sparse import Sparse, list_geometries
from .arithmetic import log2
from .front_end import Cells, Findings
from .layers import BandInput, code_layer, estimate_layer
from .layout import choose_block
from .options import Effort

_LARGE_PART = 1 << 23  # cells; beside their bytes, a few more blocks cost nothing
_SHORT_BLOCK = (1, 1, 32, 192)  # any smaller, and it would get a single state


def _shared(classes: Array) -> Array:
    """With length one along the batch and z axes, where they repeat."""
    for axis in (BATCH, Z):
        first, last = (classes[(slice(None),) * axis + (s,)] for s in (slice(1), slice(-1, None)))
        if classes.shape[axis] > 1 and (first == last).all() and (classes == first).all():
            classes = first
    return classes


def estimate_classes(classes: Array, effort: Effort, scale: float) -> float:
    """In bits, for a part that is `scale` times as large as this sample."""
    classes = _shared(classes)
    geometry = Geometry(classes.shape, choose_block(classes.shape), True)
    return estimate_layer([BandInput.of(geometry, classes.astype(np.int32))], effort, scale)


def code_classes(
    part: Cells, first_is_mask: bool, effort: Effort, workers: Workers
) -> tuple[Classes | None, list[bytes]]:
    if part.holes is None:
        return None, []
    cells, classes, block_limit = part.holes.size, _shared(part.holes), part.block_limit
    block = choose_block(classes.shape, block_limit)
    if block[Z] == 1 and cells >= max(_LARGE_PART, 16 * classes.size):
        # A GPU cannot start on the values until these few blocks are done, so they should be short.
        block = choose_block(classes.shape, tuple(map(min, block, _SHORT_BLOCK)))
    geometry = Geometry(classes.shape, block, True)
    coded = code_layer([BandInput.of(geometry, classes.astype(np.int32))], effort, workers)
    return Classes(part.palette, first_is_mask, coded.layer), coded.payload


def code_fixes(
    findings: Findings, shape: Shape, effort: Effort, workers: Workers
) -> tuple[Sparse | None, Sparse | None, list[bytes]]:
    """The corrections, the patches, and their blocks."""
    lists = (findings.corrections >> 8, findings.corrections.astype(np.int8)), findings.patches.T
    (corrections, first), (patches, second) = (
        _code_sparse(places, amounts, shape, findings.tile, effort, workers)
        for places, amounts in lists
    )
    return corrections, patches, first + second


def _code_sparse(
    places: Array, amounts: Array, shape: Shape, tile: Shape, effort: Effort, workers: Workers
) -> tuple[Sparse | None, list[bytes]]:
    if not len(places):
        return None, []
    tile_starts = np.arange(prod(tile_counts(shape, tile)) + 1) * prod(tile)
    bounds = np.searchsorted(places, tile_starts)
    gaps = np.diff(places, prepend=0)
    filled = bounds[:-1] < bounds[1:]
    firsts = bounds[:-1][filled]
    gaps[firsts] = places[firsts] - tile_starts[:-1][filled] + 1
    sizes = np.abs(amounts).astype(np.int64) - 1
    lists = [gaps * np.sign(amounts), sizes, sizes >> 32]
    inputs = [
        BandInput.of(geometry, words.astype(np.int32).reshape(geometry.shape))
        for geometry, words in zip(list_geometries(len(places)), lists)
    ]
    coded = code_layer(inputs, effort._replace(taps=0), workers)
    return Sparse(shape, tile, bounds, coded.layer), coded.payload


def estimate_fixes(findings: Findings, cells: int) -> float:
    """In bits."""
    bits = float(np.frexp(np.abs(findings.patches[:, 1].astype(np.float64)))[1].sum())
    if count := len(findings.patches):
        bits += count * (log2(cells / count) + 2.5)
    if len(places := findings.corrections >> 8):
        # Gaps adapt to their neighbours, so they cost about their own length and a sign.
        bits += int(np.frexp(np.diff(places, prepend=-1))[1].sum()) + 2.9 * len(places)
    return bits
