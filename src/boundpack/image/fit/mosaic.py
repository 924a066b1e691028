"""A sample of a picture that is too large to fit at once.

The networks learn from this alone, and cannot code a kind of detail that it lacks.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..model import Pixels, Size

_LONGEST_PATCH = 128
_MARGIN = 4  # about the reach of the coarse grids that carry colour
_ODD_SHARE = 0.125  # of the patches, that are chosen for being unlike the rest
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [-0.25, 0.5, -0.25]], np.float32)


class Mosaic(NamedTuple):
    tiles: list[Pixels]
    cells: list[Pixels]  # the patches less their margins
    counted: NDArray[np.bool_]  # where a tile has cells: its seams are no part of the picture


def mosaic_of(pixels: Pixels, tile: Size, count: int) -> Mosaic:
    """Of that many tiles."""
    down, across = (_Axis.of(*it) for it in zip(pixels.shape, tile))
    boxes = [(rows, columns) for rows in down.cells() for columns in across.cells()]
    traits = np.array([traits_of(pixels[it]) for it in boxes])
    chosen = [boxes[it] for it in _chosen(traits, count * down.patches * across.patches)]
    patches = np.array([pixels[np.ix_(down.around(y), across.around(x))] for y, x in chosen])
    grid = patches.reshape(count, down.patches, across.patches, *patches.shape[1:]).swapaxes(2, 3)
    tiles = grid.reshape(count, down.patches * down.patch, -1, pixels.shape[2])
    return Mosaic(
        list(tiles[:, : tile[0], : tile[1]]),
        [pixels[it] for it in chosen],
        np.outer(down.counted()[: tile[0]], across.counted()[: tile[1]]),
    )


class _Axis(NamedTuple):
    length: int  # of the picture
    patches: int  # in a tile
    patch: int
    margin: int

    @classmethod
    def of(cls, length: int, tile: int) -> Self:
        patch = -(-tile // (patches := -(-tile // _LONGEST_PATCH)))
        return cls(length, patches, patch, _MARGIN * (patches > 1))

    def cells(self) -> list[slice]:
        side = self.patch - 2 * self.margin
        return [slice(it, it + side) for it in starts(self.length, side)]

    def around(self, cell: slice) -> NDArray[np.int64]:
        return (np.arange(self.patch) + int(cell.start) - self.margin).clip(0, self.length - 1)

    def counted(self) -> NDArray[np.bool_]:
        return np.tile(
            np.pad(np.ones(self.patch - 2 * self.margin, bool), self.margin), self.patches
        )


def starts(length: int, side: int) -> list[int]:
    """Of whole pieces that cover the length; the last may overlap the one before."""
    return [min(it, length - side) for it in range(0, length, side)]


def traits_of(patch: Pixels) -> NDArray[np.float32]:
    """The roughness, the least and the most of brightness and of each colour difference."""
    planes = patch.reshape(-1, patch.shape[2]).T.astype(np.float32)
    planes = _OPPONENTS @ planes if len(planes) == 3 else planes
    squares = planes.reshape(-1, *patch.shape[:2])
    slopes = sum(np.square(np.diff(squares, axis=it)).sum((1, 2)) for it in (1, 2))
    return np.concatenate([np.sqrt(slopes / planes.shape[1]), planes.min(1), planes.max(1)])


def _chosen(traits: NDArray[np.float32], count: int) -> list[int]:
    """Most go half by area and half by roughness; the others are the least like any so far."""
    order, usual = np.argsort(traits[:, 0], kind="stable"), count - int(_ODD_SHARE * count)
    roughness = traits[order, 0].astype(float) + 1e-6
    ends = np.cumsum(1 / len(order) + roughness / roughness.sum()) / 2
    chosen = order[np.searchsorted(ends, (np.arange(usual) + 0.5) / usual)].tolist()
    distances = np.full(len(traits), np.inf)
    for number in range(count):
        if number >= usual:
            chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.square(traits - traits[chosen[number]]).sum(1))
    return sorted(chosen)
