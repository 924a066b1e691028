"""What is settled before a fit: its networks, tiles, groups and time."""

import math
from typing import NamedTuple

import numpy as np

from ..model import LEAST, STRIP_ROWS, Architecture, Size, Striping
from ..stream import MIN_TILE, tile_corners
from .devices import kind_of
from .forecast import Forecast
from .goal import USUAL_SLOPE, weight_of_quality
from .piece import Piece

_GROUP_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 22}  # fitted together, which bounds memory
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
    pieces: list[Piece]  # of the tiles
    groups: list[list[int]]  # the numbers of tiles that are fitted together; none is all hidden
    weight: float  # of the rate, to start from
    seconds: float


def plan_for(whole: Piece, request: Request) -> Plan:
    pixels, visible = whole
    size, kind = (pixels.shape[0], pixels.shape[1]), kind_of(request.device)
    tile, (weight, expected) = tile_size(size, request.tile_size), _first_guess(request, whole)
    boxes = [np.s_[y : y + tile[0], x : x + tile[1]] for y, x in tile_corners(size, tile)]
    pieces = [Piece(pixels[it], visible[it]) for it in boxes]
    fitted = [number for number, it in enumerate(pieces) if it.samples]
    # A lane costs under three bytes: together, at most two parts in a hundred.
    affordable = int(expected / 150 / len(pieces) / -(-tile[0] // STRIP_ROWS))
    count = -(-len(fitted) // max(_GROUP_PIXELS[kind] // math.prod(tile), 1))
    usual_seconds = _SECONDS_PER_MEGAPIXEL[kind] * math.prod(size) / 1e6
    return Plan(
        tile,
        _architecture(expected, pixels.shape[2]),
        Striping(STRIP_ROWS, request.lanes or min(max(affordable, 1), STRIP_ROWS, tile[0])),
        pieces,
        [fitted[first::count] for first in range(count)],
        weight,
        request.seconds or max(usual_seconds, _MIN_SECONDS),
    )


def tile_size(size: Size, most: int) -> Size:
    """The fewest and evenest."""
    height, width = (max(-(-n // -(-n // most)), min(n, MIN_TILE)) for n in size)
    return height, width


def _first_guess(request: Request, whole: Piece) -> tuple[float, float]:
    """Of the rate's weight, and of the bytes."""
    if not whole.samples:
        return 0, 0
    forecast, area = Forecast(whole), whole.samples / whole.pixels.shape[2]
    if request.max_bytes is not None:
        rate, mse = 8 * max(request.max_bytes, 1) / area, forecast.mse_for(request.max_bytes)
        # A fit that starts too fine sheds its bytes badly, so this takes the higher of two guesses.
        weight = max(4e-4 * rate**-1.3, 0.7 * USUAL_SLOPE * mse / rate)
        return min(max(weight, 1e-6), 0.1), max(request.max_bytes, 1)
    if request.psnr is not None:
        size = forecast.bytes_for(mse := 10 ** (-request.psnr / 10))
        return min(USUAL_SLOPE * mse * area / (8 * size), 0.1), size
    assert request.quality is not None
    weight = weight_of_quality(request.quality)
    return weight, forecast.bytes_for(weight / 3)


def _architecture(expected_bytes: float, channels: int) -> Architecture:
    """Weights cost bytes too, so a small stream gets small networks."""
    if not expected_bytes:
        return LEAST._replace(channels=channels)
    if expected_bytes < 1500:
        return Architecture(4, 0, 0, 0, 4, 0, channels)
    if expected_bytes < 12_000:
        return Architecture(8, 2, 3, 1, 12, 1, channels)
    return Architecture(12, 4, 3, 2, 24, 2, channels)
