"""Sections "Tiles" and "Pixels"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundpack.errors import expect
from boundpack.image.model import GRIDS, LEVELS, MAIN, NEIGHBOURS, Layer, Model, Size, size_at
from boundpack.image.stream import AlphaKind, Stream, Tile, tile_corners

from .. import array
from .entries import decode_entries
from .stream import parse
from .tables import tables

Wide = NDArray[np.int64]


def decode(blob: bytes) -> NDArray[np.uint8]:
    """Of shape (height, width, 3), or 4 if it has alpha."""
    stream = parse(blob)
    pixels = np.empty((*stream.size, 3), np.uint8)
    for (y, x), tile in zip(tile_corners(stream.size, stream.tile_size), stream.tiles):
        grids = decode_latents(stream, tile)
        colors = _synthesize(stream.model, _upsample(stream.model, grids))
        shown = pixels[y : y + stream.tile_size[0], x : x + stream.tile_size[1]]
        shown[...] = np.moveaxis(colors, 0, 2)[: shown.shape[0], : shown.shape[1]]
    if count := len(stream.palette.colors):
        entries = _entries(stream, stream.palette.tiles, count)
        pixels[entries > 0] = stream.palette.colors[entries[entries > 0] - 1]
    kind, pieces = stream.alpha
    if kind == AlphaKind.OPAQUE:
        return pixels
    alpha = array.decode(pieces[0]) if kind == AlphaKind.ARRAY else _entries(stream, pieces, 255)
    return np.dstack([pixels, alpha])


def _entries(stream: Stream, tiles: list[bytes], most: int) -> NDArray[np.uint8]:
    entries = np.zeros(stream.size, np.uint8)
    for (y, x), coded in zip(tile_corners(stream.size, stream.tile_size), tiles):
        own = entries[y : y + stream.tile_size[0], x : x + stream.tile_size[1]]
        if coded:
            own[...] = decode_entries(coded, own.shape, most)
    return entries


def _saturated(values: Any, lowest: int = -32767) -> Wide:
    return np.asarray(np.clip(values, lowest, 32767))


def _numbered(model: Model, stem: str) -> list[Layer]:
    return [layer for name, layer in model.layers.items() if name[:-1] == stem]


def _apply(layer: Layer, inputs: Any) -> Wide:
    """The channels are the first axis."""
    sums = np.tensordot(layer.weights.astype(np.int64), inputs, 1)
    return np.asarray((sums.T + layer.offsets).T >> layer.shift)


class _Lane:
    def __init__(self, words: list[int]) -> None:
        self.words, self.state = words[::-1], 0
        self._refill()
        self._refill()

    def _refill(self) -> None:
        if self.state < 1 << 16 and self.words:
            self.state = self.state << 16 | self.words.pop()

    def _take(self, start: int, end: int) -> None:
        self.state = (self.state >> 15) * (end - start) + (self.state & 32767) - start
        self._refill()

    def latent(self, mean: int, scale: int) -> int:
        mean = min(max(mean + 2 >> 2, -8160), 8160)
        centre = mean + 16 >> 5
        lean = mean - 32 * centre
        first = tables().starts[17 * min(max(scale + 8 >> 4, 0), 63) + abs(lean)]
        ends, rank = tables().ends[first:], 0
        while ends[rank] <= self.state & 32767:
            rank += 1
        self._take(int(ends[rank - 1]) if rank else 0, int(ends[rank]))
        if ends[rank] == 32768:
            raw = (self.state & 32767) >> 6
            self._take(raw << 6, raw + 1 << 6)
            value = raw - 255
        else:
            distance = (rank + 1) // 2 * (1 if rank % 2 else -1)
            value = centre + (distance if lean >= 0 else -distance)
        return min(max(value, -255), 255)


def decode_latents(stream: Stream, tile: Tile) -> list[Wide]:
    lanes = [_Lane(it.tolist()) for it in np.split(tile.words, tile.counts.cumsum()[:-1])]
    (rows, count), grids = stream.striping, list[Wide]()
    for number, (level, _) in enumerate(GRIDS):
        grid = np.zeros(size := size_at(stream.tile_size, level), np.int64)
        features = _features(stream.model, grids, level, size)
        for strip, top in enumerate(range(0, size[0] if tile.coded >> number & 1 else 0, rows)):
            own = lanes[strip * count : strip * count + count]
            grid[top : top + rows] = _strip(stream.model, features[:, top : top + rows], own)
        grids.append(grid)
    expect(not any(lane.state or lane.words for lane in lanes), "a lane does not end as it should")
    return grids


def _strip(model: Model, features: Wide, lanes: list[_Lane]) -> Wide:
    (_, height, width), layers = features.shape, model.layers
    padded = np.zeros((height + 3, width + 6), np.int64)
    for step in range(width + 2 * (height - 1)):
        y = np.array([row for row in range(height) if 0 <= step - 2 * row < width], int)
        x, near = step - 2 * y, NEIGHBOURS[: model.architecture.contexts]
        contexts = [padded[y + 3 - up, x + 3 + right] << 7 for up, right in near]
        hidden = inputs = np.array([*contexts, *features[:, y, x]])
        for layer in _numbered(model, "arm"):
            hidden = _saturated(_apply(layer, hidden) + hidden, 0)
        outputs = _apply(layers["arm_out"], hidden) + _apply(layers["arm_bypass"], inputs)
        for row, column, (mean, scale) in zip(y, x, outputs.T.tolist()):
            padded[row + 3, column + 3] = lanes[row % len(lanes)].latent(mean, scale)
    return padded[3:, 3:-3]


def _features(model: Model, grids: list[Wide], level: int, size: Size) -> Wide:
    if (layer := model.layers.get(f"features{level}")) is None:
        return np.zeros((model.architecture.features, *size), np.int64)
    y, x = np.indices(size)
    coarser = [
        it[y >> grid.level - level, x >> grid.level - level] for it, grid in zip(grids, GRIDS)
    ]
    return _saturated(_apply(layer, np.array(coarser) << 7))


def _filter_rows(planes: Wide, terms: list[tuple[Any, Any]], shift: int) -> Wide:
    """Each term is a weight, and the column that it takes for each output."""
    last = planes.shape[-1] - 1
    sums = sum(int(weight) * planes[..., np.clip(columns, 0, last)] for weight, columns in terms)
    return _saturated(sums + (1 << shift >> 1) >> shift)


def _upsample(model: Model, grids: list[Wide]) -> Wide:
    planes = grids[MAIN[LEVELS - 1]][np.newaxis] << 7
    up, pre = model.layers["upsampling"], model.layers["prefilter"]
    for level in reversed(range(LEVELS - 1)):
        own = grids[MAIN[level]][np.newaxis] << 7
        for _ in ("along rows", "along columns"):
            at = np.arange(own.shape[2])
            taken = [at // 2 + (2 * (at % 2) - 1) * reach for reach in (0, 1, -1, 2)]
            planes = _filter_rows(planes, list(zip(up.weights[level], taken)), up.shift)
            terms = [(pre.weights[level, abs(reach)], at + reach) for reach in range(-3, 4)]
            own = _filter_rows(own, terms, pre.shift)
            planes, own = planes.swapaxes(1, 2), own.swapaxes(1, 2)
        planes = np.concatenate([own, planes])
    return planes


def _synthesize(model: Model, planes: Wide) -> Wide:
    layers, (_, height, width) = model.layers, planes.shape
    hidden = _saturated(_apply(layers["hidden"], planes), 0)
    colors = _saturated(_apply(layers["color"], hidden) + _apply(layers["color_bypass"], planes))
    for layer in _numbered(model, "refine"):
        padded = np.pad(colors, ((0, 0), (1, 1), (1, 1)), "edge")
        window = [it[y : y + height, x : x + width] for it in padded for y, x in np.ndindex(3, 3)]
        colors = _saturated(colors + _apply(layer, np.array(window)), 0)
    return np.asarray(np.clip(colors * 255 + 2048 >> 12, 0, 255))
