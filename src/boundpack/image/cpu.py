"""Codes tiles with the native kernels. The encoder judges its work by these too."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.progress import Progress
from .._util.workers import Workers
from .model import GRIDS, LEVELS, MAIN, NEIGHBOURS, Layer, Model, Size, Striping, size_at
from .stream import Stream, Tile
from .tables import tables

Pixels = NDArray[np.uint8]
Shorts = NDArray[np.int16]

_BAND = 64  # rows that a thread synthesizes at a time


def _loaded(layer: Layer) -> Any:
    return _native.ImageLayer(layer.weights, layer.offsets.astype(np.int32), layer.shift)


class Coder:
    def __init__(self, model: Model, size: Size, striping: Striping) -> None:
        self._model, self._size, self._striping = model, size, striping
        self._layers = layers = {name: _loaded(it) for name, it in model.layers.items()}
        shape = model.architecture
        self._arm = _native.ImageArm(
            NEIGHBOURS[: shape.contexts],
            [layers[f"arm{number}"] for number in range(shape.arm_depth)],
            layers["arm_out"],
            layers["arm_bypass"],
            *tables(),
        )

    def _features(self, grids: Sequence[Shorts], level: int) -> Shorts | None:
        if (layer := self._layers.get(f"features{level}")) is None:
            return None
        height, width = grids[-1].shape
        features = np.empty((height, self._model.architecture.features, width), np.int16)
        _native.image_features(
            layer, grids, [it.level - level - 1 for it in GRIDS[: len(grids)]], features
        )
        return features

    def _strips(
        self, grids: Sequence[Shorts], grid: Shorts
    ) -> list[tuple[Any, Shorts | None, Shorts]]:
        """What a strip's lanes need for the grid that follows `grids`."""
        features, rows = self._features(grids, GRIDS[len(grids)].level), self._striping.rows
        return [
            (
                self._arm,
                None if features is None else features[top // 2 : (top + rows) // 2],
                grid[top : top + rows],
            )
            for top in range(0, len(grid), rows)
        ]

    def decode(self, tile: Tile, workers: Workers) -> list[Shorts]:
        counts = tile.counts.reshape(-1, self._striping.lanes)
        words = np.split(tile.words.astype(np.uint16), counts.sum(axis=1).cumsum()[:-1])
        coders, grids = list(map(_native.ImageLanes, words, counts)), list[Shorts]()
        for number, (level, _) in enumerate(GRIDS):
            grid = np.zeros(size_at(self._size, level), np.int16)
            if tile.coded >> number & 1:
                workers.run(
                    [
                        partial(it.decode, *strip)
                        for it, strip in zip(coders, self._strips(grids, grid))
                    ]
                )
            grids.append(grid)
        for coder in coders:
            coder.finish()
        return grids

    def encode(self, grids: Sequence[Shorts], workers: Workers) -> Tile:
        counts = np.empty((self._striping.strips(self._size[0]), self._striping.lanes), np.int32)
        coders, coded = [_native.ImageSymbols(len(it)) for it in counts], 0
        for number, grid in enumerate(grids):
            if grid.any():
                coded |= 1 << number
                workers.run(
                    [
                        partial(it.add, *strip)
                        for it, strip in zip(coders, self._strips(grids[:number], grid))
                    ]
                )
        words = b"".join(it.encode(its) for it, its in zip(coders, counts))
        return Tile(coded, counts.ravel(), np.frombuffer(words, np.uint16))

    def paint(self, grids: Sequence[Shorts], out: Pixels, workers: Workers) -> None:
        """`out` has three or four channels, and may be smaller than the tile."""
        up, pre = self._layers["upsampling"], self._layers["prefilter"]
        planes = np.empty((LEVELS, *self._size), np.int16)

        def raise_plane(level: int) -> None:
            plane = grids[MAIN[level]]
            target = np.empty_like(plane) if level else planes[0]
            _native.image_prefilter(pre, level if level < LEVELS - 1 else None, plane, target)
            for finer in reversed(range(level)):
                plane = target
                target = np.empty(size_at(self._size, finer), np.int16) if finer else planes[level]
                _native.image_upsample(up, finer, plane, target)

        workers.map(raise_plane, range(LEVELS))
        layers = [self._layers[name] for name in ("hidden", "color", "color_bypass")]
        layers += [it for name, it in self._layers.items() if name.startswith("refine")]
        band = partial(_native.image_synthesize, layers, planes)
        workers.map(lambda y: band(y, out[y : y + _BAND]), range(0, len(out), _BAND))


def decode(stream: Stream, out: Pixels, threads: int, progress: Progress) -> None:
    coder, (down, across) = Coder(stream.model, stream.tile_size, stream.striping), stream.tile_size
    with Workers(threads) as workers:
        # Threads take whole tiles if there are enough.
        outer, inner = (
            (workers, Workers(1)) if len(stream.tiles) >= threads else (Workers(1), workers)
        )

        def decode_tile(job: tuple[Size, Tile]) -> None:
            (y, x), tile = job
            coder.paint(coder.decode(tile, inner), out[y : y + down, x : x + across], inner)

        outer.map(decode_tile, list(zip(stream.corners, stream.tiles)), progress)
