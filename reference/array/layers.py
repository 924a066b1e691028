"""Sections "Layers" and "Sparse lists"."""

import itertools
from functools import cache

import numpy as np

from boundpack.errors import expect

from . import programs
from .blocks import STENCILS, Band, decode_block, unpack_block
from .fields import Fields, Ints
from .models import Model
from .tables import build_table


def tiles(shape: tuple[int, ...], tile: tuple[int, ...]) -> list[tuple[slice, ...]]:
    sides = [
        [slice(at, min(at + size, n)) for at in range(0, n, size)] for n, size in zip(shape, tile)
    ]
    return list(itertools.product(*sides))


class Layer:
    def __init__(self, fields: Fields, bands: list[Band], model: Model | None = None) -> None:
        self.bands, self._codings = bands, model.read_use(fields, bands) if model else {}
        self._boxes = [
            tiles(band.shape, (self._codings[n].batches if n in self._codings else 1, *band.block))
            for n, band in enumerate(bands)
        ]
        self.sizes: list[int] = []  # of the blocks, in bytes
        lows, spans = fields.signed_numbers(len(bands)), fields.numbers(len(bands))
        for band, low, span in zip(bands, lows, spans):
            band.low, band.high = low, low + span
        varying = [band for band in bands if band.low < band.high]
        if not varying:
            return

        for band, precision in zip(varying, fields.numbers(len(varying))):
            band.precision = precision
        counts = [len(STENCILS[band.layout]) if band.precision else 0 for band in varying]
        weights = iter(fields.signed_numbers(sum(counts)))
        for band, count in zip(varying, counts):
            band.weights = [next(weights) for _ in range(count)]

        counts = fields.numbers(80)
        resolutions = iter(fields.numbers(80 - counts.count(0)))
        changes = iter(fields.signed_numbers(sum(counts)))
        listed = [
            (next(resolutions) if n else 0, [next(changes) for _ in range(n)]) for n in counts
        ]
        self._table = cache(lambda context: build_table(context, *listed[context]))

        blocks = [len(boxes) for band, boxes in zip(bands, self._boxes) if band.low < band.high]
        self.sizes = [2 * words for words in fields.numbers(sum(blocks))]
        codes = iter(fields.numbers(len(self.sizes) - self.sizes.count(0)))
        self._states = [(32, 8, 1, 16, 0)[next(codes)] if size else 0 for size in self.sizes]
        self._seeds = []
        for band, count in zip(varying, blocks):
            if band.anchored:
                self._seeds += [band.low + height for height in fields.numbers(count)]
            else:
                self._seeds += [min(max(0, band.low), band.high)] * count

    def decode(self, payload: Fields, holes: Ints | None = None) -> list[Ints]:
        decoded, numbers = [], itertools.count()
        for place, (band, boxes) in enumerate(zip(self.bands, self._boxes)):
            values = np.full(band.shape, band.low, np.int64)
            skipped = np.zeros(band.shape, bool) if holes is None else holes
            for box in boxes if band.low < band.high else ():
                number = next(numbers)
                data, states = payload.take(self.sizes[number]), self._states[number]
                if not data:
                    values[box] = self._seeds[number]
                elif coding := self._codings.get(place):
                    values[box] = programs.decode_block(
                        band, coding, data, states, self._seeds[number], skipped[box]
                    )
                elif not states:
                    values[box] = unpack_block(band, data, values[box].shape)
                else:
                    values[box] = decode_block(
                        band, self._table, data, states, self._seeds[number], skipped[box][0]
                    )
            expect(
                band.low <= values.min() and values.max() <= band.high, "a value is out of range"
            )
            decoded.append(values)
        return decoded


class SparseList:
    def __init__(self, fields: Fields, shape: tuple[int, ...]) -> None:
        self._shape, self._tile = shape, (1, *fields.block())
        self._counts = fields.numbers(len(tiles(shape, self._tile)))
        line = (1, 1, 1, sum(self._counts))
        self.layer = Layer(fields, [Band(line, (1, 1, 8192), False) for _ in range(3)])

    def decode(self, payload: Fields) -> Ints:
        """Each cell's amount, wrapped to 64 bits."""
        gaps, low, high = (band.ravel() for band in self.layer.decode(payload))
        amounts = np.sign(gaps) * ((high << 32) + low % 2**32 + 1)
        result, ends = np.zeros(self._shape, np.int64), np.cumsum(self._counts)
        for box, end, count in zip(tiles(self._shape, self._tile), ends, self._counts):
            tile, entries = np.zeros(self._tile, np.int64), slice(end - count, end)
            tile.ravel()[np.abs(gaps[entries]).cumsum() - 1] = amounts[entries]
            result[box] = tile[tuple(map(slice, result[box].shape))]
        return result
