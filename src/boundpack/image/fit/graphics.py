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
_EDGES = 0.2  # the least share of a picture's sharp edges that is worth a layer
# Text has at least this share of its steps' energy in those of so many levels or more.
_TEXT, _STARK = 0.75, 100


def graphics_in(whole: Piece) -> list[Mask]:
    """Sets of visible pixels that may suit a palette, smallest first. Most photos have none."""
    pixels, visible = whole
    across, down = _steps(pixels), _steps(pixels.swapaxes(0, 1)).T
    fresh, steps = (across > 0) & (down > 0) & visible, np.maximum(across, down) * visible
    flat = visible & ~_natural(fresh, fresh & (steps <= _GENTLE), visible)
    repeats = np.count_nonzero(fresh & flat) < (1 - _REPEATING) * np.count_nonzero(flat)
    if repeats and np.array_equal(flat, visible):
        return [flat]
    sharp = steps >= _SHARP
    has_edges = np.count_nonzero(sharp & flat) > _EDGES * np.count_nonzero(sharp)
    # Text that has been through JPEG, or lies on a dithered ground, is nowhere flat.
    energies = sum(np.bincount(row, minlength=256) for row in steps) * np.arange(256) ** 2
    is_text = energies[_STARK:].sum() > _TEXT * energies.sum()
    return [it for it, suits in ((flat, repeats and has_edges), (visible, is_text)) if suits]


def _natural(fresh: Mask, gentle: Mask, visible: Mask) -> Mask:
    seen = _sums(visible)
    blocks = (_sums(gentle) > _SHADED * seen) | (_sums(fresh) > _NOISY * seen)
    if not blocks.all():
        blocks = _grown(~_grown(~blocks))  # without specks, which are icons or dense glyphs
        blocks = ~_grown(~_grown(_grown(blocks)))  # without holes, and with a rim
    return blocks.repeat(_BLOCK, 0).repeat(_BLOCK, 1)[: len(visible), : visible.shape[1]]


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
