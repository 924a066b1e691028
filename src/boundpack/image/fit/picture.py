"""Fits a whole picture: chooses its model and tiles, and shares the time and the bound out."""

import math
import time
import zlib
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...array.api import compress
from ...progress import Progress
from ...workers import Workers
from ..cpu import Pixels
from ..model import STRIP_ROWS, Architecture, Model, Size, Striping
from ..stream import LEAST_TILE, Stream, Tile, tile_corners
from .budget import Budget
from .devices import kind_of, own_stream, warm_up
from .goal import USUAL_SLOPE, Goal, weight_of_quality
from .tiles import TileFit

_GROUP_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 22}  # fitted together, which bounds memory
_SECONDS_PER_MEGAPIXEL, _LEAST_SECONDS = {"cpu": 300, "cuda": 75}, 15
_LEAST_STEPS = 30  # for each further group; fewer would leave its tiles a blur
_FRAME_BYTES = 6  # that the length and the padding of a frame may grow by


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


def _tile_size(size: Size, most: int) -> Size:
    """The fewest and evenest."""
    height, width = (max(-(-n // -(-n // most)), min(n, LEAST_TILE)) for n in size)
    return height, width


def _luma_bands(pixels: Pixels) -> NDArray[np.float32]:
    """The array codec needs about as many bytes for the luma alone as a fit does for all."""
    height, width, _ = pixels.shape
    every = -(-height * width // _GROUP_PIXELS["cpu"])
    bands = pixels[np.arange(height) // 32 % every == 0]
    return np.asarray(bands.mean(axis=2), np.float32)


def _expected_bytes(pixels: Pixels, mse: float) -> float:
    luma = _luma_bands(pixels)
    return float(len(compress(luma, rmse=255 * math.sqrt(mse))) * pixels[..., 0].size / luma.size)


def _expected_mse(pixels: Pixels, size: int) -> float:
    low, high = 1e-6, 0.03
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _expected_bytes(pixels, middle) > size else (low, middle)
    return math.sqrt(low * high)


def _first_guess(request: Request, pixels: Pixels) -> tuple[float, float]:
    """Of the rate's weight, and of the bytes."""
    area = pixels[..., 0].size
    if request.max_bytes is not None:
        rate, mse = 8 * max(request.max_bytes, 1) / area, _expected_mse(pixels, request.max_bytes)
        # A fit that starts too fine sheds its bytes badly, so this takes the higher of two guesses.
        weight = max(4e-4 * rate**-1.3, 0.7 * USUAL_SLOPE * mse / rate)
        return min(max(weight, 1e-6), 0.1), request.max_bytes
    if request.psnr is not None:
        size = _expected_bytes(pixels, mse := 10 ** (-request.psnr / 10))
        return min(USUAL_SLOPE * mse * area / (8 * size), 0.1), size
    assert request.quality is not None
    weight = weight_of_quality(request.quality)
    return weight, _expected_bytes(pixels, weight / 3)


def _architecture(expected_bytes: float, channels: int) -> Architecture:
    """Weights cost bytes too, so a small stream gets small networks."""
    if expected_bytes < 1500:
        return Architecture(4, 0, 0, 0, 4, 0, channels)
    if expected_bytes < 12_000:
        return Architecture(8, 2, 3, 1, 12, 1, channels)
    return Architecture(12, 4, 3, 2, 24, 2, channels)


def fit(
    pixels: Pixels, profile: bytes | None, request: Request, progress: Progress, start: float
) -> bytes:
    """`pixels` has one channel or three. `start` is when the time began to count."""
    size, area, kind = (
        (pixels.shape[0], pixels.shape[1]),
        pixels[..., 0].size,
        kind_of(request.device),
    )
    tile, (weight, expected) = _tile_size(size, request.tile_size), _first_guess(request, pixels)
    corners = tile_corners(size, tile)
    pictures = [pixels[y : y + tile[0], x : x + tile[1]] for y, x in corners]
    architecture = _architecture(expected, pixels.shape[2])
    start += warm_up(architecture, device := torch.device(request.device))
    # A lane costs under three bytes: together, at most two parts in a hundred.
    affordable = int(expected / 150 / len(corners) / -(-tile[0] // STRIP_ROWS))
    striping = Striping(STRIP_ROWS, request.lanes or min(max(affordable, 1), STRIP_ROWS, tile[0]))
    packed = zlib.compress(profile, 9) if profile else b""
    header = len(Stream(size, tile, striping, Model(architecture, {}), [], 0, packed).to_bytes())
    count = -(-len(corners) // max(_GROUP_PIXELS[kind] // math.prod(tile), 1))
    # Each group is spread over the picture, so the first shows the networks a fair sample.
    groups = [list(range(first, len(corners), count)) for first in range(count)]
    seconds = request.seconds or max(_SECONDS_PER_MEGAPIXEL[kind] * area / 1e6, _LEAST_SECONDS)

    bytes_left = None if request.max_bytes is None else request.max_bytes - header - _FRAME_BYTES
    allowed_error = (
        None if request.psnr is None else pixels.size * 255**2 * 10 ** (-request.psnr / 10)
    )
    tiles, squared_error, samples_left, model = dict[int, Tile](), 0, pixels.size, None
    with Workers(request.threads) as workers, torch.enable_grad(), own_stream(device):
        for number, group in enumerate(groups):
            samples = sum(pictures[it].size for it in group)
            goal = Goal(weight)
            if allowed_error is not None:
                goal.most_mse = (allowed_error - squared_error) / samples_left / 255**2 * (1 - 1e-9)
            if bytes_left is not None:
                # The first group stores the networks, at about a byte a weight, on behalf of all.
                weights = sum(
                    rows * (columns + 1) for rows, columns in architecture.shapes().values()
                )
                common = 0 if number else min(weights, bytes_left // 2)
                goal.most_bytes = common + (bytes_left - common) * samples // samples_left
            # The first group has the networks to fit as well, so it counts twice.
            share = (1 + (not number)) / (count - number + (not number))
            stretch = progress.between(
                (number + bool(number)) / (count + 1), (number + 2) / (count + 1)
            )
            budget = Budget((start + seconds - time.monotonic()) * share, request.steps, stretch)
            own = [pictures[it] for it in group]
            fitting = TileFit(
                own, tile, architecture, striping, goal, request.device, request.seed, workers
            )
            model, result = fitting.run(budget, model)
            if count > 1 and request.steps is None and budget.taken < _LEAST_STEPS:
                needed = math.ceil(2 * seconds * _LEAST_STEPS / max(budget.taken, 1))
                raise ValueError(
                    f"{seconds:g} seconds are too few for this picture here: give it {needed}"
                )
            tiles |= zip(group, result.tiles)
            squared_error += result.squared_error
            samples_left -= samples
            bytes_left = None if bytes_left is None else bytes_left - result.size
    assert model
    reached = 10 * math.log10(pixels.size * 255**2 / squared_error) if squared_error else math.inf
    blob = Stream(
        size, tile, striping, model, [tiles[n] for n in sorted(tiles)], reached, packed
    ).to_bytes()
    if request.psnr is not None and reached < request.psnr:
        raise ValueError(
            f"psnr={request.psnr:g} was not reached, only {reached:.2f}: give more "
            + ("seconds" if request.steps is None else "steps")
        )
    if request.max_bytes is not None and len(blob) > request.max_bytes:
        of_it = f", of which the colour profile takes {len(packed)}" * bool(packed)
        raise ValueError(
            f"max_bytes={request.max_bytes} cannot be met: the least is about "
            f"{len(blob) + _FRAME_BYTES}{of_it}"
        )
    return blob
