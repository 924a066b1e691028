"""Lattices whose points carry their own bit patterns, for data with few distinct values."""

from itertools import pairwise

import numpy as np

from ... import _native
from ...workers import Workers
from ..boxes import Box, split, whole
from ..dtypes import Array, patterns
from ..grid import Grid
from ..part import MOST_NUDGES, nudge_geometries
from .layers import BandInput, CodedLayer, code_layer
from .options import Effort
from .source_grid import SourceGrid
from .survey import Survey

_MOST_DISTINCT = 1 << 16
_SPARSE = 16  # points of a lattice for each value that occurs


def _shown(survey: Survey, piece: Box) -> Array | slice:
    return slice(None) if survey.classes is None else survey.classes[piece] == 0


def ranks(survey: Survey, bound: float, source: SourceGrid | None) -> Array | None:
    """Each cell's place among the distinct values, if those are few and no grid does as well."""
    sample, values = survey.sample, survey.values
    distinct = 1 + int(np.count_nonzero(rises := sample[1:] != sample[:-1]))
    step = max(2 * bound, float(source.step) if source else 0)
    if 5 * distinct > 3 * len(sample):
        return None
    if survey.highest - survey.lowest < _SPARSE * distinct * step:
        # Even a full lattice gains nothing if it merges no two values.
        gaps = (
            high - low for low, high in pairwise([sample[0].item(), *sample[1:][rises].tolist()])
        )
        if distinct == 1 or any(gap <= step for gap in gaps):
            return None
    known = np.empty(0, patterns(values).dtype)
    for piece in (pieces := split(whole(values.shape))):
        known = np.union1d(known, patterns(values)[piece][_shown(survey, piece)])
        if len(known) > min(_MOST_DISTINCT, values.size // 4):
            return None
    rank_of = np.argsort(np.argsort(known.view(values.dtype), kind="stable")).astype(np.int32)
    points = np.empty(values.shape, np.int32)
    for piece in pieces:
        points[piece] = rank_of.take(np.searchsorted(known, patterns(values)[piece]), mode="clip")
    return points


def code_nudges(
    grid: Grid, points: Array, survey: Survey, effort: Effort, workers: Workers
) -> CodedLayer | None:
    """What makes each point its cells' exact value.

    None if the cells of some point differ among themselves.
    """
    if grid.words > 1 or grid.last >= MOST_NUDGES:
        return None
    count, values = grid.last + 1, patterns(survey.values)
    exact, used = np.zeros(count, values.dtype), np.zeros(count, bool)
    for piece in split(whole(points.shape)):
        shown = _shown(survey, piece)
        places, found = points[piece][shown], values[piece][shown]
        agrees = not (used[places] & (exact[places] != found)).any()
        exact[places], used[places] = found, True
        if not agrees or (exact[places] != found).any():
            return None
    places, decoded = np.arange(count, dtype=np.int32), np.empty((1, 1, 1, count), values.dtype)
    _native.reconstruct(grid.native(), [places.reshape(decoded.shape)], None, None, (), decoded)
    nudges = (exact - decoded.ravel()).view(f"i{values.itemsize}").astype(np.int64)
    # Nudges drift slowly, so unused points cost least on a line between their neighbours.
    before = np.maximum.accumulate(np.where(used, places, used.argmax()))
    after = np.minimum.accumulate(np.where(used, places, before[-1])[::-1])[::-1]
    rise = (nudges[after] - nudges[before]) * (places - before) // np.maximum(after - before, 1)
    nudges = nudges[before] + rise
    inputs = [
        BandInput.of(geometry, word.astype(np.int32).reshape(geometry.shape))
        for geometry, word in zip(nudge_geometries(grid), (nudges, nudges + 2**31 >> 32))
    ]
    return code_layer(inputs, effort, workers)
