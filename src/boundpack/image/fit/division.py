"""Divides a picture between the palette layer and the fit.

A fit has no way to repeat a glyph, and only one grid of full resolution for all colours, so text
costs it several times what it costs a palette.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._util.progress import Progress
from ..model import MAX_COLORS, Mask, Pixels
from ..stream import NO_PALETTE, PaletteLayer, size_of, tile_corners
from ..tile_coder import coded_entries
from .forecast import Forecast
from .goal import weight_of_quality
from .graphics import graphics_in
from .palette import Histogram
from .piece import Piece
from .plan import Request, tile_size
from .transparency import filled

_FIRST_SIZES, _RATIOS = (4, 16, 64, MAX_COLORS), (2, 1.4, 1.2, 1.1)  # of the palettes to try
_HEADER_BYTES = 80  # with the least networks
# A palette with a larger error merges hues, which shows far more than its PSNR says.
_MOST_SHIFT = 7
_DOUBT = 1.1  # times the cost of two layers, as the forecast for a fit is rough

Cost = tuple[float, float]  # how far the bound is missed, and then what is to be least


class Division(NamedTuple):
    palette: PaletteLayer
    squared_error: int  # of the palette's pixels
    size: int  # of the palette layer
    rest: Piece  # for the fit


class _Trial(NamedTuple):
    """The least is the best."""

    miss: float
    excess_shift: float
    cost: float
    colors: int
    division: Division


def divide(whole: Piece, request: Request, progress: Progress) -> Division:
    """The palette layer is left out unless it promises a gain."""
    undivided = Division(NO_PALETTE, 0, 0, whole)
    if (covered := graphics_in(whole)) is None:
        return undivided
    size, others = (covered.shape[0], covered.shape[1]), whole.counted & ~covered
    tile, histogram = tile_size(size, request.tile_size), Histogram(whole.pixels[covered])
    rest = Piece(filled(whole.pixels, others), others)
    # A tile that has no latents still lists its lanes.
    fixed = _HEADER_BYTES + len(tile_corners(size, tile)) * (5 + 4 * (request.lanes or 1))
    cost_with = _costs(whole, rest, request)

    def tried(count: int) -> _Trial:
        colors, chosen, error, shift = histogram.quantized(count)
        entries = _entries(chosen, covered, whole)
        layer = PaletteLayer(colors, coded_entries(entries, len(colors), tile, request.threads))
        miss, cost = cost_with((taken := size_of(layer)) + fixed, error)
        excess = max(shift - _MOST_SHIFT, 0) if request.max_bytes is None else 0
        return _Trial(miss, excess, cost, count, Division(layer, error, taken, rest))

    trials = dict[int, _Trial]()

    def best_with(*counts: float) -> _Trial:
        for count in {min(max(round(it), 1), MAX_COLORS, len(histogram)) for it in counts}:
            trials[count] = trials.get(count) or tried(count)
            progress.report(len(trials) / 12)
        return min(trials.values())

    best = best_with(*_FIRST_SIZES)
    for ratio in _RATIOS:
        best = best_with(best.colors / ratio, best.colors * ratio)
    cost = best.cost * (_DOUBT if rest.samples else 1)
    gains = not best.miss and (0, cost) <= _costs(whole, whole, request)(fixed, 0)
    return best.division if gains else undivided


def _entries(chosen: Pixels, covered: Mask, whole: Piece) -> Pixels:
    entries = np.zeros(covered.shape, np.uint8)
    entries[covered] = chosen
    if whole.counted.all():
        return entries
    # A hidden pixel costs least if it repeats its left neighbour.
    starts = np.flatnonzero(whole.counted)
    runs = np.diff(starts[1:], prepend=0, append=entries.size)
    return entries[whole.counted].repeat(runs).reshape(entries.shape)


def _costs(whole: Piece, rest: Piece, request: Request) -> Callable[[int, int], Cost]:
    """Of the picture, given the bytes and the squared error of all but the fit of `rest`."""
    sizes, errors = Forecast(rest).curve() if rest.samples else (np.zeros(1), np.zeros(1))

    def cost(size: int, squared_error: int) -> Cost:
        size_sums, error_sums = sizes + size, errors + squared_error
        if request.psnr is not None:
            most = whole.samples * 255**2 * 10 ** (-request.psnr / 10) * (1 - 1e-9)
            misses, values = error_sums - most, size_sums
        elif request.max_bytes is not None:
            misses, values = size_sums - request.max_bytes, error_sums
        else:
            assert request.quality is not None
            weight = 8 * weight_of_quality(request.quality) * 255**2 * whole.pixels.shape[2]
            misses, values = np.zeros_like(sizes), error_sums + weight * size_sums
        return max(misses.min(), 0), values[misses <= 0].min(initial=math.inf)

    return cost
