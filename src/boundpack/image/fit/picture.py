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
from .goal import LEAST_WEIGHT, USUAL_SLOPE, Goal, weight_of_quality
from .groups import mosaics, shares
from .tiles import TileFit

_GROUP_PIXELS = {"cpu": 1 << 20, "cuda": 1 << 22}  # fitted together, which bounds memory
_SECONDS_PER_MEGAPIXEL, _LEAST_SECONDS = {"cpu": 300, "cuda": 75}, 15
_LEAST_STEPS = 30  # for each of several groups; fewer would leave its tiles a blur
_BEYOND = ", but noise in colour may be beyond this codec, and boundpack.compress meets any PSNR"
_BORROWED = 0.25  # of the later groups' share of the bound, at most, by any one group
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


def fit(pixels: Pixels, profile: bytes | None, request: Request, progress: Progress) -> bytes:
    """`pixels` has one channel or three."""
    start = time.monotonic()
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
    groups = [list(range(first, len(corners), count)) for first in range(count)]
    seconds = request.seconds or max(_SECONDS_PER_MEGAPIXEL[kind] * area / 1e6, _LEAST_SECONDS)

    bytes_left = None if request.max_bytes is None else request.max_bytes - header - _FRAME_BYTES
    allowed_error = (
        None if request.psnr is None else pixels.size * 255**2 * 10 ** (-request.psnr / 10)
    )
    members = [[pictures[it] for it in group] for group in groups]
    parts = shares(members, allowed_error, bytes_left) if count > 1 else np.ones(1)
    tiles, squared_error, model, stages = dict[int, Tile](), 0, None, count + (count > 1)

    def goal_for(own: list[Pixels], part: float) -> Goal:
        """`part` is their share of what is left of the bound."""
        goal = Goal(weight)
        if allowed_error is not None:
            samples = sum(it.size for it in own)
            goal.most_mse = (allowed_error - squared_error) * part / samples / 255**2 * (1 - 1e-9)
        if bytes_left is not None:
            # Whoever fits the networks stores them, at about a byte a weight, on behalf of all.
            weights = sum(rows * (columns + 1) for rows, columns in architecture.shapes().values())
            common = 0 if model else min(weights, bytes_left // 2)
            goal.most_bytes = common + int((bytes_left - common) * part)
        return goal

    def begin(stage: int, own: list[Pixels], goal: Goal) -> tuple[TileFit, Budget]:
        stretch = progress.between(stage / stages, (stage + 1) / stages)
        left = start + seconds - time.monotonic()
        budget = Budget(left / (stages - stage), request.steps, stretch)
        options = request.device, request.seed, workers
        return TileFit(own, tile, architecture, striping, goal, *options), budget

    def require_enough(budget: Budget) -> None:
        if count > 1 and request.steps is None and budget.taken < _LEAST_STEPS:
            needed = math.ceil(2 * seconds * _LEAST_STEPS / max(budget.taken, 1))
            raise ValueError(
                f"{seconds:g} seconds are too few for this picture here: give it {needed}"
            )

    with Workers(request.threads) as workers, torch.enable_grad(), own_stream(device):
        if count > 1:
            own = mosaics(pixels, tile, len(groups[0]))
            goal = goal_for(own, len(own) * own[0].size / pixels.size)
            fitting, budget = begin(0, own, goal)
            model, weight = fitting.anneal(budget, None), goal.weight
            require_enough(budget)
            bytes_left = None if bytes_left is None else bytes_left - fitting.model_bytes
        # The hardest come last, where they can best make up for the others' misses.
        order = np.argsort(parts, kind="stable")
        for done, number in enumerate(order):
            goal = goal_for(members[number], float(parts[number] / parts[order[done:]].sum()))
            goal.spare = math.log(1 + _BORROWED * parts[order[done + 1 :]].sum() / parts[number])
            fitting, budget = begin(stages - count + done, members[number], goal)
            result = fitting.finish(budget, model := fitting.anneal(budget, model))
            require_enough(budget)
            tiles |= zip(groups[number], result.tiles)
            squared_error += result.squared_error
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
            + (_BEYOND if goal.weight < 100 * LEAST_WEIGHT else "")
        )
    if request.max_bytes is not None and len(blob) > request.max_bytes:
        of_it = f", of which the colour profile takes {len(packed)}" * bool(packed)
        raise ValueError(
            f"max_bytes={request.max_bytes} cannot be met: the least is about "
            f"{len(blob) + _FRAME_BYTES}{of_it}"
        )
    return blob
