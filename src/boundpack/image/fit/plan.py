"""What is settled before a fit: its networks, tiles, groups and time."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...array.api import compress
from ..model import STRIP_ROWS, Architecture, Pixels, Size, Striping
from ..stream import MIN_TILE, tile_corners
from .devices import kind_of
from .goal import USUAL_SLOPE, weight_of_quality
from .mosaic import starts, traits_of

_GROUP_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 22}  # fitted together, which bounds memory
_SAMPLED_BLOCK = 32, 256
_SECONDS_PER_MEGAPIXEL, _MIN_SECONDS = {"cpu": 300, "cuda": 75}, 15


class Request(NamedTuple):
    psnr: float | None
    max_bytes: int | None
    quality: float | None
    seconds: float | None
    steps: int | None
    lanes: int | None
    tile_size: int
    device: str
    seed: int
    threads: int


class Plan(NamedTuple):
    tile: Size
    architecture: Architecture
    striping: Striping
    pictures: list[Pixels]  # of the tiles
    groups: list[list[int]]  # the numbers of tiles that are fitted together
    weight: float  # of the rate, to start from
    seconds: float


def plan_for(pixels: Pixels, request: Request) -> Plan:
    size, kind = (pixels.shape[0], pixels.shape[1]), kind_of(request.device)
    tile, (weight, expected) = _tile_size(size, request.tile_size), _first_guess(request, pixels)
    pictures = [pixels[y : y + tile[0], x : x + tile[1]] for y, x in tile_corners(size, tile)]
    # A lane costs under three bytes: together, at most two parts in a hundred.
    affordable = int(expected / 150 / len(pictures) / -(-tile[0] // STRIP_ROWS))
    count = -(-len(pictures) // max(_GROUP_PIXELS[kind] // math.prod(tile), 1))
    usual_seconds = _SECONDS_PER_MEGAPIXEL[kind] * math.prod(size) / 1e6
    return Plan(
        tile,
        _architecture(expected, pixels.shape[2]),
        Striping(STRIP_ROWS, request.lanes or min(max(affordable, 1), STRIP_ROWS, tile[0])),
        pictures,
        [list(range(first, len(pictures), count)) for first in range(count)],
        weight,
        request.seconds or max(usual_seconds, _MIN_SECONDS),
    )


def _tile_size(size: Size, most: int) -> Size:
    """The fewest and evenest."""
    height, width = (max(-(-n // -(-n // most)), min(n, MIN_TILE)) for n in size)
    return height, width


def _luma_sample(pixels: Pixels) -> NDArray[np.float32]:
    """About a group's worth: the roughest block, and others at even steps in order of roughness."""
    height, width, _ = pixels.shape
    if (every := -(-height * width // _GROUP_PIXELS["cpu"])) == 1:
        return np.asarray(pixels.mean(axis=2), np.float32)
    rows, columns = map(min, (height, width), _SAMPLED_BLOCK)
    blocks = [
        pixels[y : y + rows, x : x + columns]
        for x in starts(width, columns)
        for y in starts(height, rows)
    ]
    order = np.argsort([-traits_of(it)[0] for it in blocks], kind="stable")
    return np.vstack([blocks[it].mean(axis=2, dtype=np.float32) for it in sorted(order[::every])])


def _expected_bytes(luma: NDArray[np.float32], area: int, mse: float) -> float:
    """The array codec needs about as many bytes for the luma alone as a fit does for all."""
    return len(compress(luma, rmse=255 * math.sqrt(mse))) * area / luma.size


def _expected_mse(luma: NDArray[np.float32], area: int, size: int) -> float:
    low, high = 1e-6, 0.03
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _expected_bytes(luma, area, middle) > size else (low, middle)
    return math.sqrt(low * high)


def _first_guess(request: Request, pixels: Pixels) -> tuple[float, float]:
    """Of the rate's weight, and of the bytes."""
    luma, area = _luma_sample(pixels), pixels[..., 0].size
    if request.max_bytes is not None:
        rate = 8 * max(request.max_bytes, 1) / area
        mse = _expected_mse(luma, area, request.max_bytes)
        # A fit that starts too fine sheds its bytes badly, so this takes the higher of two guesses.
        weight = max(4e-4 * rate**-1.3, 0.7 * USUAL_SLOPE * mse / rate)
        return min(max(weight, 1e-6), 0.1), request.max_bytes
    if request.psnr is not None:
        size = _expected_bytes(luma, area, mse := 10 ** (-request.psnr / 10))
        return min(USUAL_SLOPE * mse * area / (8 * size), 0.1), size
    assert request.quality is not None
    weight = weight_of_quality(request.quality)
    return weight, _expected_bytes(luma, area, weight / 3)


def _architecture(expected_bytes: float, channels: int) -> Architecture:
    """Weights cost bytes too, so a small stream gets small networks."""
    if expected_bytes < 1500:
        return Architecture(4, 0, 0, 0, 4, 0, channels)
    if expected_bytes < 12_000:
        return Architecture(8, 2, 3, 1, 12, 1, channels)
    return Architecture(12, 4, 3, 2, 24, 2, channels)
