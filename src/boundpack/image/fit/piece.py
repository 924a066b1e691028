"""Some of a picture, and which of its pixels matter."""

from typing import NamedTuple, Self

import numpy as np

from ..model import Mask, Pixels


class Piece(NamedTuple):
    pixels: Pixels  # of shape (height, width, channels)
    counted: Mask  # elsewhere any colour will do

    @classmethod
    def whole(cls, pixels: Pixels) -> Self:
        return cls(pixels, np.broadcast_to(True, pixels.shape[:2]))

    @property
    def samples(self) -> int:
        """That are counted."""
        return int(np.count_nonzero(self.counted) * self.pixels.shape[2])
