"""Alpha is stored as it is, and the colours that it hides are not fitted."""

import numpy as np

from ...array.api import compress
from ..model import Mask, Pixels, Size
from ..stream import Alpha, AlphaKind, size_of
from ..tile_coder import coded_entries


def coded_alpha(alpha: Pixels, tile: Size, threads: int) -> Alpha:
    """The array codec suits soft shadows, and entries suit outlines and glyphs."""
    array = Alpha(AlphaKind.ARRAY, [compress(alpha, threads=threads)])
    return min(
        array, Alpha(AlphaKind.ENTRIES, coded_entries(alpha, 255, tile, threads)), key=size_of
    )


def filled(pixels: Pixels, visible: Mask) -> Pixels:
    """Hidden pixels get the mean of the nearest visible ones, so that no plan sees detail there."""
    if visible.all():
        return pixels
    if not visible.any():
        return np.zeros_like(pixels)
    height, width, channels = pixels.shape
    sums = np.zeros((-(-height // 2), -(-width // 2), channels), np.uint16)
    counts = np.zeros_like(sums[..., :1])
    for y, x in np.ndindex(2, 2):
        seen = visible[y::2, x::2, None]
        sums[: seen.shape[0], : seen.shape[1]] += pixels[y::2, x::2] * seen
        counts[: seen.shape[0], : seen.shape[1]] += seen
    coarse = filled((sums // counts.clip(1)).astype(np.uint8), counts[..., 0] > 0)
    return np.where(visible[..., None], pixels, coarse.repeat(2, 0).repeat(2, 1)[:height, :width])
