"""Tells text and flat graphics from photographs, by how pixels differ from their neighbours."""

import numpy as np
from numpy.typing import NDArray

from ..model import Mask, Pixels
from .piece import Piece

_BLOCK = 8
_GENTLE, _SHARP = 16, 48  # levels between neighbours: at most in shading, and at least at an edge
# Shares of a block's pixels that repeat neither neighbour: gently, or in any way.
_SHADED, _NOISY = 0.2, 0.75
_REPEATING = 0.5  # the least share of graphics' pixels that repeat a neighbour
_EDGES = 0.05  # the least share of a picture's sharp edges that is worth a layer


def graphics_in(whole: Piece) -> Mask | None:
    """The visible pixels that a palette may suit, if there are any of note."""
    pixels, visible = whole
    across, down = _steps(pixels), _steps(pixels.swapaxes(0, 1)).T
    fresh, steps = (across > 0) & (down > 0) & visible, np.maximum(across, down)
    seen = _sums(visible)
    natural = (_sums(fresh & (steps <= _GENTLE)) > _SHADED * seen) | (_sums(fresh) > _NOISY * seen)
    if not natural.all():
        natural = _grown(~_grown(~natural))  # without specks, which are icons or dense glyphs
        natural = ~_grown(~_grown(_grown(natural)))  # without holes, and with a rim
    height, width = visible.shape
    covered = ~natural.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[:height, :width] & visible
    count, sharp = np.count_nonzero(covered), (steps >= _SHARP) & visible
    if np.count_nonzero(fresh & covered) >= (1 - _REPEATING) * count:
        return None
    has_edges = np.count_nonzero(sharp & covered) > _EDGES * np.count_nonzero(sharp)
    return covered if has_edges or count == seen.sum() else None


def _steps(pixels: Pixels) -> Pixels:
    """From each pixel's left neighbour, in the channel that differs most."""
    steps = np.zeros_like(pixels[..., 0])
    for plane in np.moveaxis(pixels, 2, 0):
        own, left = plane[:, 1:], plane[:, :-1]
        np.maximum(steps[:, 1:], np.maximum(own, left) - np.minimum(own, left), out=steps[:, 1:])
    return steps


def _sums(marked: Mask) -> NDArray[np.uint8]:
    padded = np.pad(marked, [(0, -n % _BLOCK) for n in marked.shape])
    rows = padded.reshape(-1, _BLOCK, padded.shape[1]).sum(1, dtype=np.uint8)
    return np.asarray(rows.reshape(len(rows), -1, _BLOCK).sum(2, dtype=np.uint8))


def _grown(blocks: Mask) -> Mask:
    padded = np.pad(blocks, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return np.asarray(rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:])
