"""What a fit will need, judged by the array codec, which is far quicker."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...array.api import compress
from ..model import Pixels
from .mosaic import starts, traits_of
from .piece import Piece

_SAMPLED_PIXELS, _SAMPLED_BLOCK = 1 << 20, (32, 256)
_RMSES = 0.5, 1.5, 4, 10, 25, 60  # in levels
_NETWORK_BYTES = 300
_BLANK = 0.4  # of the pixels, that repeat their neighbours


class Curve(NamedTuple):
    sizes: NDArray[np.float64]
    squared_errors: NDArray[np.float64]  # in levels


class Forecast:
    """The array codec needs about as many bytes for the luma alone as a fit does for all."""

    def __init__(self, whole: Piece) -> None:
        luma, self._area = _luma_sample(whole.pixels), whole.counted.size
        self._lumas: list[NDArray[np.floating]] = [luma]
        # Where a level is very common, the array codec may pay much to keep it exact.
        if np.count_nonzero(luma[:, 1:] == luma[:, :-1]) > _BLANK * luma.size:
            self._lumas.append(luma + np.random.default_rng(0).random(luma.shape, np.float32) / 50)
        self._samples = whole.samples
        self._seen = self._samples / whole.pixels.size  # the hidden rest has no error

    def bytes_for(self, mse: float) -> float:
        """`mse` is of the counted colours, from 0 to 1."""
        rmse = 255 * math.sqrt(self._seen * mse)
        return min(len(compress(it, rmse=rmse)) * self._area / it.size for it in self._lumas)

    def mse_for(self, size: int) -> float:
        low, high = 1e-6, 0.03
        for _ in range(7):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.bytes_for(middle) > size else (low, middle)
        return math.sqrt(low * high)

    def curve(self) -> Curve:
        sizes = [self.bytes_for((it / 255) ** 2) + _NETWORK_BYTES for it in _RMSES]
        rmses = np.geomspace(_RMSES[0], _RMSES[-1], 200)
        between = np.interp(np.log(rmses), np.log(_RMSES), np.log(sizes))
        return Curve(np.exp(between), self._samples * rmses**2)


def _luma_sample(pixels: Pixels) -> NDArray[np.float32]:
    """About a megapixel: the roughest block, and others at even steps in order of roughness."""
    height, width, _ = pixels.shape
    if (every := -(-height * width // _SAMPLED_PIXELS)) == 1:
        return np.asarray(pixels.mean(axis=2), np.float32)
    rows, columns = map(min, (height, width), _SAMPLED_BLOCK)
    blocks = [
        pixels[y : y + rows, x : x + columns]
        for x in starts(width, columns)
        for y in starts(height, rows)
    ]
    order = np.argsort([-traits_of(it)[0] for it in blocks], kind="stable")
    return np.vstack([blocks[it].mean(axis=2, dtype=np.float32) for it in sorted(order[::every])])
