"""Palettes of every size for a picture's colours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import Pixels

Floats = NDArray[np.float64]

_TRAINED = 1 << 13  # colours that the palette is fitted to, at most
_ROUNDS = 4  # of k-means
_STRETCH = 1 << 12  # colours that are matched at a time
_DOMINANT = 0.6  # of an entry's pixels: a colour with more is kept exactly, as backgrounds are


class Quantized(NamedTuple):
    palette: Pixels
    entries: Pixels  # for each pixel, from 1 on
    squared_error: int
    shift: float  # the RMS error of the pixels that change, in levels


class Histogram:
    def __init__(self, colors: Pixels) -> None:
        """`colors` has a row for each pixel."""
        channels = colors.shape[1]
        keys = np.zeros((len(colors), 4), np.uint8)
        keys[:, :channels] = colors
        self._keys = keys.view("<u4")[:, 0]
        self._distinct, counts = np.unique(self._keys, return_counts=True)
        self._colors = self._distinct.view(np.uint8).reshape(-1, 4)[:, :channels].astype(float)
        self._counts = counts.astype(float)
        # Of the rarer colours, a sample stands for the rest.
        order, half = np.argsort(-counts, kind="stable"), _TRAINED // 2
        every = max(-(-(len(order) - half) // half), 1)
        chosen = np.concatenate([order[:half], order[half::every]])
        self._trained, self._weights = self._colors[chosen], self._counts[chosen]
        self._weights[half:] *= every

    def __len__(self) -> int:
        return len(self._distinct)

    def quantized(self, size: int) -> Quantized:
        """To at most that many colours."""
        palette = self._colors if size >= len(self) else self._palette(size)
        palette = palette[np.argsort(palette.sum(1), kind="stable")]
        nearest = _nearest(self._colors, palette)
        errors = np.square(self._colors - palette[nearest]).sum(1)
        error, changed = errors @ self._counts, (errors > 0) @ self._counts * palette.shape[1]
        entries = np.zeros(int(self._distinct[-1]) + 1, np.uint8)
        entries[self._distinct] = nearest + 1
        shift = (error / max(changed, 1)) ** 0.5
        return Quantized(palette.astype(np.uint8), entries[self._keys], int(error), shift)

    def _palette(self, size: int) -> Floats:
        colors, weights = self._trained, self._weights
        labels = _split(colors, weights, size)
        for _ in range(_ROUNDS):
            labels = np.unique(labels, return_inverse=True)[1]
            totals = np.bincount(labels, weights)
            palette = np.stack([np.bincount(labels, it * weights) / totals for it in colors.T], 1)
            dominant = weights > _DOMINANT * totals[labels]
            palette[labels[dominant]] = colors[dominant]
            labels = _nearest(colors, palette)
        return np.asarray(palette.round())


def _nearest(colors: Floats, palette: Floats) -> NDArray[np.intp]:
    norms = np.square(palette).sum(1) / 2
    stretches = (colors[at : at + _STRETCH] for at in range(0, len(colors), _STRETCH))
    return np.concatenate([(norms - it @ palette.T).argmin(1) for it in stretches])


def _split(colors: Floats, weights: Floats, size: int) -> NDArray[np.intp]:
    """Labels, from cutting the cluster that is most spread out across its longest axis."""

    def cut(members: NDArray[np.intp]) -> tuple[float, NDArray[np.intp], NDArray[np.bool_]]:
        offsets = colors[members] - np.average(colors[members], 0, weights[members])
        spreads, axes = np.linalg.eigh(offsets.T * weights[members] @ offsets)
        return spreads[-1] * (len(members) > 1), members, offsets @ axes[:, -1] > 0

    clusters, labels = [cut(np.arange(len(colors)))], np.zeros(len(colors), np.intp)
    for label in range(1, size):
        widest = max(range(label), key=lambda it: clusters[it][0])
        _, members, beyond = clusters[widest]
        labels[members[beyond]], clusters[widest] = label, cut(members[~beyond])
        clusters.append(cut(members[beyond]))
    return labels
