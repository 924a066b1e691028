"""For a picture too large to fit at once: what each group of its tiles needs of the bound."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..model import Pixels
from .piece import Piece

_BLOCK = 8
_MAX_BLOCKS = 1 << 10  # of each tile, to judge it by
_EVEN_SHARE = 0.3  # that goes by area, as the estimates are rough


def _cosines(size: int) -> NDArray[np.float64]:
    basis = np.cos(np.pi * np.arange(size)[:, None] * (np.arange(size) + 0.5) / size)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))


def _energies(tile: Pixels) -> NDArray[np.float64]:
    """Of the DCT coefficients of some blocks, over colour too."""
    padded = np.pad(tile, [*((0, -n % _BLOCK) for n in tile.shape[:2]), (0, 0)], "edge")
    blocks = padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BLOCK, tile.shape[2])
    blocks = blocks.transpose(0, 2, 4, 1, 3).reshape(-1, tile.shape[2], _BLOCK, _BLOCK)
    chosen = blocks[:: len(blocks) // _MAX_BLOCKS | 1] - tile.mean((0, 1))[:, None, None]
    spectra = _cosines(_BLOCK) @ chosen @ _cosines(_BLOCK).T
    spectra = _cosines(tile.shape[2]) @ spectra.reshape(len(chosen), -1, _BLOCK**2)
    return np.asarray(spectra.ravel() ** 2)


def shares(
    groups: Sequence[Sequence[Piece]],
    sample: Sequence[Piece],
    squared_error: float | None,
    size: int | None,
) -> NDArray[np.float64]:
    """Each group's share of the error if that is the bound, or else of the bytes.

    The last is what the sample would need, on the same scale.
    By reverse water-filling: a coefficient above a common level costs bits, and errs by the level.
    """
    groups = [*groups, sample]
    samples = np.array([sum(it.pixels.size for it in group) for group in groups])
    counted = np.array([sum(it.samples for it in group) for group in groups])
    even = counted / counted[:-1].sum()
    if (total := squared_error or size) is None:
        return np.asarray(even)
    spectra = [np.concatenate([_energies(it.pixels) for it in group]) for group in groups]
    low, high = 0.1, 1e5
    for _ in range(8):
        level = (low * high) ** 0.5
        if squared_error:
            needs = samples * [np.minimum(it, level).mean() for it in spectra]
        else:
            needs = samples * [np.log2(np.maximum(it / level, 1)).mean() / 16 for it in spectra]
        over = needs[:-1].sum() > total
        low, high = (low, level) if over == bool(squared_error) else (level, high)
    needs += 1e-9 * even
    return np.asarray(_EVEN_SHARE * even + (1 - _EVEN_SHARE) * needs / needs[:-1].sum())
