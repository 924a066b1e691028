"""The four stages in which a latent is coded."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

STAGES = 4
Shape = tuple[int, int, int]  # channels, rows and columns

_GROUP_FLIPS = 0, 3, 2, 1


@cache
def stage_places(shape: Shape) -> NDArray[np.intp]:
    """For each stage, in the stream's order, the places in the flattened latent that it codes.

    At each pixel a stage takes one quarter of the channels, chosen by the pixel's parity.
    """
    quarter = shape[0] // STAGES
    channels, rows, columns = np.indices((quarter, *shape[1:])).reshape(3, -1)
    groups = (2 * (rows % 2) + columns % 2) ^ np.array(_GROUP_FLIPS)[:, np.newaxis]
    places: NDArray[np.intp] = ((groups * quarter + channels) * shape[1] + rows) * shape[
        2
    ] + columns
    return places


def stage_masks(shape: Shape) -> NDArray[np.bool_]:
    masks = np.zeros((STAGES, np.prod(shape)), bool)
    np.put_along_axis(masks, stage_places(shape), True, axis=1)
    return masks.reshape(STAGES, *shape)
