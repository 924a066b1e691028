"""Divides a picture between the palette layer and the fit.

A fit has no way to repeat a glyph, and only one grid of full resolution for all colours, so text
costs it several times what it costs a palette.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._util.progress import Progress
from ..model import MAX_COLORS, Mask, Pixels
from ..stream import NO_PALETTE, PaletteLayer, size_of, tile_corners
from ..tile_coder import coded_entries
from .forecast import Curve, Forecast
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
_BANDING = 1.3  # what a palette must gain to take over shaded parts too, where it shows bands
_CAUTION = 1.5  # times the bytes forecast for a fit, which loses much if it gets too few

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
    best = Division(NO_PALETTE, 0, 0, whole)
    if not (choices := graphics_in(whole)):
        return best
    judge = _Judge(whole, request)
    least = judge.cost(best, Forecast(whole).curve())
    for number, covered in enumerate(choices):
        others = whole.counted & ~covered
        rest = Piece(filled(whole.pixels, others), others)
        curve = Forecast(rest).curve() if rest.samples else Curve(np.zeros(1), np.zeros(1))
        stretch = progress.between(number / len(choices), (number + 1) / len(choices))
        division = judge.best_palette(covered, rest, curve, stretch)
        miss, cost = judge.cost(division, curve)
        cost *= _DOUBT if rest.samples else 1
        if not miss and (miss, cost) <= least:
            best, least = division, (miss, cost / _BANDING)
    return best


class _Judge:
    def __init__(self, whole: Piece, request: Request) -> None:
        size = whole.pixels.shape[0], whole.pixels.shape[1]
        self._whole, self._request, self._samples = whole, request, whole.samples
        self._tile = tile_size(size, request.tile_size)
        # A tile that has no latents still lists its lanes.
        blanks = len(tile_corners(size, self._tile)) * (5 + 4 * (request.lanes or 1))
        self._fixed_bytes = _HEADER_BYTES + blanks

    def cost(self, division: Division, fit: Curve) -> Cost:
        request, sizes = self._request, fit.sizes + division.size + self._fixed_bytes
        errors = fit.squared_errors + division.squared_error
        if request.psnr is not None:
            most = self._samples * 255**2 * 10 ** (-request.psnr / 10) * (1 - 1e-9)
            misses, values = errors - most, sizes
        elif request.max_bytes is not None:
            misses, values = sizes - request.max_bytes, errors
        else:
            assert request.quality is not None
            weight = 8 * weight_of_quality(request.quality) * 255**2 * self._whole.pixels.shape[2]
            misses, values = np.zeros_like(sizes), errors + weight * sizes
        return max(misses.min(), 0), values[misses <= 0].min(initial=math.inf)

    def best_palette(self, covered: Mask, rest: Piece, fit: Curve, progress: Progress) -> Division:
        histogram, trials = Histogram(self._whole.pixels[covered]), dict[int, _Trial]()
        fit = fit._replace(sizes=_CAUTION * fit.sizes)

        def tried(count: int) -> _Trial:
            colors, chosen, error, shift = histogram.quantized(count)
            entries, threads = _entries(chosen, covered, self._whole), self._request.threads
            layer = PaletteLayer(colors, coded_entries(entries, len(colors), self._tile, threads))
            miss, cost = self.cost(division := Division(layer, error, size_of(layer), rest), fit)
            excess = max(shift - _MOST_SHIFT, 0) if self._request.max_bytes is None else 0
            return _Trial(miss, excess, cost, count, division)

        def best_with(*counts: float) -> _Trial:
            for count in {min(max(round(it), 1), MAX_COLORS, len(histogram)) for it in counts}:
                trials[count] = trials.get(count) or tried(count)
                progress.report(len(trials) / 12)
            return min(trials.values())

        best = best_with(*_FIRST_SIZES)
        for ratio in _RATIOS:
            best = best_with(best.colors / ratio, best.colors * ratio)
        return best.division


def _entries(chosen: Pixels, covered: Mask, whole: Piece) -> Pixels:
    entries = np.zeros(covered.shape, np.uint8)
    entries[covered] = chosen
    if whole.counted.all():
        return entries
    # A hidden pixel costs least if it repeats its left neighbour.
    starts = np.flatnonzero(whole.counted)
    runs = np.diff(starts[1:], prepend=0, append=entries.size)
    return entries[whole.counted].repeat(runs).reshape(entries.shape)
